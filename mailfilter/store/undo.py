"""The trainer's undo log, in the store."""

from msgspec.structs import astuple

from ..bayes.training import Step
from ..errors import GARBLED
from .database import Database
from .sealing import Sealed, seal, unseal

# How far back undo is exact, and how far a reader may lag and still follow.
ENTRIES, BYTES = 5000, 32 * 2**20


class _Stored(Sealed):
    fingerprint: int
    notes: dict[str, float]
    rows: bytes


class StoredUndoLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def push(self, step: Step) -> None:
        position = (self._db.value("SELECT max(position) FROM undo") or 0) + 1
        data = seal(_Stored(*astuple(step)))
        if len(data) > BYTES // 100 or position % 100 == 0:
            prune(self._db, "undo")
        self._db.insert("undo", [(position, step.fingerprint, len(data), data)])

    def rewind(self, fingerprint: int) -> list[Step]:
        first = self._db.value("SELECT position FROM undo WHERE fingerprint = ?", fingerprint)
        if first is None:
            return []
        rows = self._db.query("SELECT data FROM undo WHERE position >= ? ORDER BY position", first)
        self._db.query("DELETE FROM undo WHERE position >= ?", first)
        try:
            return [Step(*astuple(unseal(data, _Stored))[:-1]) for (data,) in rows]
        except GARBLED:  # damaged, so this undo is not exact
            return []


def prune(db: Database, table: str) -> None:
    """Drop the oldest entries of `undo` or `changes`."""
    total = 0
    rows = db.query(f"SELECT position, size FROM {table} ORDER BY position DESC")
    for kept, (position, size) in enumerate(rows):
        total += size
        if total > BYTES or kept >= ENTRIES:
            db.query(f"DELETE FROM {table} WHERE position <= ?", position)
            return
