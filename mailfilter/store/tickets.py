"""Secrets that stand for a right, for a while. Only their hashes are kept."""

import secrets
import time
from collections.abc import Collection
from hashlib import sha256
from typing import Literal

from ..config import Config
from .connect import connect

Kind = Literal["release", "link", "session", "reserved"]


class Tickets:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "people")

    def issue(self, kind: Kind, owner: str, seconds: float) -> str:
        ticket, now = secrets.token_urlsafe(24), time.time()
        with self.db.transaction(write=True):
            self.db.query("DELETE FROM tickets WHERE expires < ?", now)
            self.db.insert("tickets", [(_hash(ticket), owner.encode(), kind, now + seconds)])
        return ticket

    def reserve(self, names: Collection[str], seconds: float) -> bool:
        """Take all these for that long, unless someone has any of them."""
        hashes, now = list(map(_hash, names)), time.time()
        with self.db.transaction(write=True):
            self.db.query("DELETE FROM tickets WHERE expires < ?", now)
            if free := not self.db.among("SELECT 1 FROM tickets WHERE hash IN (?)", hashes):
                self.db.insert("tickets", [(x, b"", "reserved", now + seconds) for x in hashes])
        return free

    def owner(self, kind: Kind, ticket: str) -> str | None:
        """None unless it is valid."""
        sql = "SELECT owner FROM tickets WHERE hash = ? AND kind = ? AND expires > ?"
        found: bytes | None = self.db.value(sql, _hash(ticket), kind, time.time())
        return None if found is None else found.decode(errors="replace")

    def sessions(self) -> list[tuple[str, int, float]]:
        """Each owner who is signed in, how often, and until when."""
        sql = """SELECT owner, count(*), max(expires) FROM tickets
            WHERE kind = 'session' AND expires > ? GROUP BY owner ORDER BY owner"""
        return [
            (owner.decode(errors="replace"), count, end)
            for owner, count, end in self.db.query(sql, time.time())
        ]

    def revoke_all(self, owner: str) -> int:
        """Their links and sessions. Returns how many were valid."""
        sql = (
            "DELETE FROM tickets WHERE owner = ? AND kind IN ('link', 'session') RETURNING expires"
        )
        return sum(end > time.time() for (end,) in self.db.query(sql, owner.encode()))

    def revoke(self, *tickets: str) -> None:
        self.db.among("DELETE FROM tickets WHERE hash IN (?)", list(map(_hash, tickets)))


def _hash(ticket: str) -> bytes:
    return sha256(ticket.encode(errors="replace")).digest()
