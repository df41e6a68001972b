"""The messages of one command. Past a certain number they wait on disk, so any amount will fit."""

import os
from array import array
from collections.abc import Iterator
from typing import IO

from msgspec import msgpack

from ..mail.excerpt import Excerpt
from ..sources.labelled import Item
from ..store.files import state_folder

IN_MEMORY = 10_000


class Batch:
    def __init__(self, state: str) -> None:
        self.labels: set[str] = set()
        self._state = state
        self._items: list[Item] = []
        self._file: IO[bytes] | None = None
        self._ends = array("q", [0])

    def append(self, item: Item) -> None:
        self.labels.add(item.label)
        if len(self._items) < IN_MEMORY:
            self._items.append(item)
            return
        if not self._file:
            from tempfile import TemporaryFile

            self._file = TemporaryFile(dir=state_folder(self._state))  # noqa: SIM115
        data = msgpack.encode((os.fsencode(item.name), item.label, item.excerpt))
        self._ends.append(self._ends[-1] + self._file.write(data))

    def __len__(self) -> int:
        return len(self._items) + len(self._ends) - 1

    def __getitem__(self, at: int) -> Item:
        if at < IN_MEMORY or not self._file:
            return self._items[at]
        start, end = self._ends[at - IN_MEMORY : at - IN_MEMORY + 2]
        self._file.flush()
        name, label, excerpt = _decode(os.pread(self._file.fileno(), end - start, start))
        return Item(os.fsdecode(name), label, excerpt)

    def __iter__(self) -> Iterator[Item]:
        return map(self.__getitem__, range(len(self)))

    def sample(self, most: int) -> list[Item]:
        return [self[at] for at in range(0, len(self), len(self) // most + 1)]


_decode = msgpack.Decoder(tuple[bytes, str, Excerpt]).decode
