"""Who has been told of which held message. By each message, as they are not held in order."""

from collections.abc import Iterable, Set

from .database import Database


class Digests:
    def __init__(self, db: Database) -> None:
        self._db = db

    def told(self) -> set[tuple[str, str]]:
        """Ids and users."""
        return {
            (x, user.decode(errors="replace"))
            for x, user in self._db.query("SELECT id, owner FROM digests")
        }

    def add(self, user: str, ids: Iterable[str]) -> None:
        self._db.insert("digests", [(x, user.encode()) for x in ids])

    def drop(self, ids: Set[str]) -> None:
        self._db.among("DELETE FROM digests WHERE id IN (?)", list(ids))
