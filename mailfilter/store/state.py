"""The model at one revision of the ledger, and the differences between two revisions.

The log of changes and the snapshot share one format: a snapshot is the difference from nothing.
"""

from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec import DecodeError, Struct, msgpack
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from ..bayes import version
from ..bayes.lessons import ROW, LessonTable, Numbers, Rows
from ..bayes.methods import new_model
from ..bayes.model import Model
from ..bayes.settings import Settings
from . import files
from .sealing import Sealed


class Revision(Struct, frozen=True):
    """Every change to the model gives it the next position and a new random id."""

    position: int = 0
    id: bytes = b""
    version: int = 0  # of the code that fitted it
    settings: Settings = Settings()


class State(NamedTuple):
    """Once a state is in use it never changes; a copy is brought forward instead."""

    revision: Revision
    model: Model


class Difference(Sealed):
    sizes: dict[str, int]
    fingerprint: int
    notes: dict[str, float]
    counts: dict[str, tuple[memoryview, memoryview]]  # places and amounts
    lessons: list[tuple[memoryview, memoryview]]  # by table: numbers that go, and rows that come

    @classmethod
    def between(cls, earlier: Model | None, model: Model) -> "Difference":
        counts = {
            name: (
                _bytes(places.astype("<u4", copy=False)),
                _bytes(amounts.astype("<i4", copy=False)),
            )
            for name, (places, amounts) in model.change_since(earlier).items()
        }
        tables = zip(
            model.tables, earlier.tables if earlier else repeat(LessonTable()), strict=False
        )
        changes = (table.change_since(old) for table, old in tables)
        lessons = [(_bytes(gone.astype("<i8")), _bytes(rows)) for gone, rows in changes]
        return cls(model.sizes, model.fingerprint, model.notes, counts, lessons)

    def rows(self) -> list[tuple[Numbers, Rows]]:
        return [(np.frombuffer(gone, "<i8"), np.frombuffer(new, ROW)) for gone, new in self.lessons]

    def apply(self, model: Model) -> None:
        model.resize(self.sizes)
        model.fingerprint, model.notes = self.fingerprint, self.notes
        model.apply(
            {
                name: (np.frombuffer(places, "<u4"), np.frombuffer(amounts, "<i4"))
                for name, (places, amounts) in self.counts.items()
            }
        )
        for table, (gone, new) in zip(model.tables, self.rows(), strict=True):
            table.replace(gone, new)


class _Snapshot(Struct):
    version: int
    revision: Revision
    difference: Difference


def empty_state() -> State:
    return State(Revision(), new_model(Settings()))


def save_snapshot(path: Path, state: State) -> None:
    """The snapshot is only a cache, so a failure to write it is no failure."""
    difference = Difference.between(None, state.model)
    data = msgpack.encode(_Snapshot(version.current(), state.revision, difference))
    with suppress(OSError), files.replacing(path) as draft, draft.open("r+b") as file:
        file.write(xxh3_64_digest(data))
        file.write(data)


def load_snapshot(path: Path) -> State | None:
    """None if it is missing, damaged or from another version."""
    with suppress(OSError, DecodeError):
        data = np.fromfile(path, np.uint8).data
        if data[:8] == xxh3_64_digest(data[8:]):
            snapshot = msgpack.decode(data[8:], type=_Snapshot)
            if snapshot.version == version.current():
                state = State(snapshot.revision, new_model(snapshot.revision.settings))
                snapshot.difference.apply(state.model)
                return state
    return None


def _bytes(array: NDArray[np.generic]) -> memoryview:
    return np.ascontiguousarray(array).view(np.uint8).data
