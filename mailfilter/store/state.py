"""The model at one position of the ledger, and the differences between two positions.

The log and the snapshot share one format: a snapshot is the difference from an empty model.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path

import numpy as np
from msgspec import DecodeError, Struct, msgpack
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from ..bayes import tokens
from ..bayes.model import STREAK_LIMIT, Model
from ..bayes.settings import Settings
from ..bayes.training import TRAINED_FROM
from . import files

Marks = NDArray[np.uint64]


class Head(Struct, frozen=True):
    """The ledger's summary. Every change gives it the next position and a new random stamp."""

    position: int = 0
    stamp: bytes = b""
    tokenizer: int = tokens.VERSION
    settings: Settings = Settings()
    sizes: dict[str, int] = {}
    streak: int = 0
    lost: tuple[int, ...] = (0, 0)
    next_key: int = 1
    ham_scored: int = 0  # how many recent ham lessons have a prior score
    ham_highest: tuple[float, ...] = ()


class _Difference(Struct):
    sizes: dict[str, int]
    tables: dict[str, tuple[memoryview, memoryview]]
    marks: memoryview  # those that came or went


class _Snapshot(Struct):
    tokenizer: int
    head: Head
    difference: memoryview


def mark(digest: bytes, spam: bool) -> int:
    """A lesson in 64 bits: most of its digest, and its side."""
    return int.from_bytes(digest[:8]) & ~1 | spam


class State:
    """Once a state is in use it never changes; a copy is brought forward instead."""

    def __init__(self, head: Head, model: Model | None = None, marks: Marks | None = None) -> None:
        self.head = head
        self.model = model or Model(head.settings)
        self.model.streak, self.model.lost = head.streak, head.lost
        self.marks = np.zeros(0, np.uint64) if marks is None else marks  # sorted

    @property
    def trained(self) -> bool:
        return not any(self.needs.values())

    @property
    def needs(self) -> dict[str, int]:
        """How many more lessons of each side it takes to be trained."""
        sizes = {"ham": self.model.lessons(False), "spam": self.model.lessons(True)}
        return {side: max(0, TRAINED_FROM - size) for side, size in sizes.items()}

    @property
    def one_sided(self) -> bool:
        """Whether only spam has been taught lately."""
        return self.model.streak > STREAK_LIMIT

    def taught(self, digests: Sequence[bytes]) -> list[bool | None]:
        """For each message, whether it is in the ledger as spam, as ham, or (None) not at all."""
        if not len(self.marks):
            return [None] * len(digests)
        wanted = [mark(digest, False) for digest in digests]
        places = self.marks.searchsorted(np.array(wanted, np.uint64))
        found = self.marks.take(places, mode="clip").tolist()
        return [bool(f & 1) if f & ~1 == w else None for f, w in zip(found, wanted, strict=True)]

    def toggle(self, marks: Sequence[int] | Marks) -> None:
        self.marks = _toggled(self.marks, np.array(marks, np.uint64))

    def copy(self) -> "State":
        return State(self.head, self.model.copy(), self.marks)

    def difference(self, earlier: "State | None") -> bytes:
        change = self.model.change_since(earlier.model if earlier else None)
        tables = {
            name: (_bytes(places, "<u4"), _bytes(amounts, "<i4"))
            for name, (places, amounts) in change.items()
        }
        marks = _toggled(self.marks, earlier.marks) if earlier else self.marks
        return msgpack.encode(_Difference(self.model.sizes, tables, _bytes(marks, "<u8")))

    def advance(self, head: Head, differences: Sequence[bytes | memoryview]) -> None:
        marks = []
        for data in differences:
            difference = msgpack.decode(data, type=_Difference)
            self.model.resize(difference.sizes)
            self.model.apply(
                {
                    name: (np.frombuffer(places, "<u4"), np.frombuffer(amounts, "<i4"))
                    for name, (places, amounts) in difference.tables.items()
                }
            )
            marks.append(np.frombuffer(difference.marks, "<u8"))
        if marks:
            self.toggle(reduce(_toggled, marks))
        self.head, self.model.streak, self.model.lost = head, head.streak, head.lost


def _toggled(marks: Marks, others: Marks) -> Marks:
    return np.setxor1d(marks, others, assume_unique=True)


def _bytes(array: NDArray[np.integer], layout: str) -> memoryview:
    return array.astype(layout, copy=False).view(np.uint8).data


def save_snapshot(path: Path, state: State) -> None:
    """The snapshot is only a cache, so a failure to write it is no failure."""
    data = msgpack.encode(_Snapshot(tokens.VERSION, state.head, memoryview(state.difference(None))))
    with suppress(OSError), files.replacing(path) as draft, draft.open("r+b") as file:
        file.write(xxh3_64_digest(data))
        file.write(data)


def load_snapshot(path: Path) -> State | None:
    """None if it is missing, damaged or from another tokenizer."""
    with suppress(OSError, DecodeError):
        data = np.fromfile(path, np.uint8).data
        if data[:8] == xxh3_64_digest(data[8:]):
            snapshot = msgpack.decode(data[8:], type=_Snapshot)
            if snapshot.tokenizer == tokens.VERSION:
                state = State(snapshot.head)
                state.advance(snapshot.head, [snapshot.difference])
                return state
    return None
