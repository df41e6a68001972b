"""Who changed what in the console."""

import time
from typing import NamedTuple

from .database import Database
from .ids import first_id, new_id, time_of

KEPT_DAYS = 365


class Change(NamedTuple):
    id: str
    who: str  # empty for the administrator
    action: str
    target: str

    @property
    def time(self) -> float:
        return time_of(self.id)


class Audit:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, who: str, action: str, target: str) -> None:
        with self._db.transaction(write=True):
            oldest = first_id(time.time() - KEPT_DAYS * 86400)
            self._db.query("DELETE FROM audit WHERE id < ?", oldest)
            self._db.insert("audit", [(new_id(), who.encode(), action, target.encode())])

    def newest(self, below: str, limit: int) -> list[Change]:
        sql = "SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?"
        rows = self._db.query(sql, below, limit)
        return [
            Change(x, who.decode(errors="replace"), action, what.decode(errors="replace"))
            for x, who, action, what in rows
        ]

    def erase(self, user: str) -> None:
        """What they did, and what was done for them, which has their address in <>."""
        sql = f"DELETE FROM audit WHERE who = ? OR {self._db.contains.format('target')}"
        self._db.query(sql, user.encode(), f"<{user}>".encode())
