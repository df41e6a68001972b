"""Secrets that stand for a right, for a while. Only their hashes are kept."""

import secrets
import time
from hashlib import sha256
from typing import Literal

from ..config import Config
from .connect import connect

Kind = Literal["release", "link", "session"]


class Tickets:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "people")

    def issue(self, kind: Kind, owner: str, seconds: float) -> str:
        ticket, now = secrets.token_urlsafe(24), time.time()
        with self.db.transaction(write=True):
            self.db.query("DELETE FROM tickets WHERE expires < ?", now)
            self.db.insert("tickets", [(_hash(ticket), owner.encode(), kind, now + seconds)])
        return ticket

    def owner(self, kind: Kind, ticket: str) -> str | None:
        """None unless it is valid."""
        sql = "SELECT owner FROM tickets WHERE hash = ? AND kind = ? AND expires > ?"
        found: bytes | None = self.db.value(sql, _hash(ticket), kind, time.time())
        return None if found is None else found.decode()

    def revoke(self, ticket: str) -> None:
        self.db.query("DELETE FROM tickets WHERE hash = ?", _hash(ticket))


def _hash(ticket: str) -> bytes:
    return sha256(ticket.encode(errors="replace")).digest()
