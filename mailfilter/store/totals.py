"""Counts by day, domain and name. They are kept for good, and tell of no person."""

from collections.abc import Mapping
from datetime import date

from .database import Database

SITE = ""  # in place of a domain: there a message counts once, however many domains it is for


class Totals:
    def __init__(self, db: Database) -> None:
        self._db = db

    def add(self, counts: Mapping[tuple[str, str], int], day: date | None = None) -> None:
        """By domain and name."""
        sql = """INSERT INTO totals VALUES (?, ?, ?, ?)
            ON CONFLICT (day, domain, name) DO UPDATE SET count = totals.count + excluded.count"""
        today = str(day or date.today())
        if counts:
            with self._db.transaction(write=True):
                self._db.many(
                    sql, [(today, x.encode(), name, n) for (x, name), n in counts.items()]
                )

    def since(self, day: date, domain: str | None) -> list[tuple[str, str, str, int]]:
        """Day, domain, name and count; of one domain, or of each and of the site."""
        sql = "SELECT day, domain, name, count FROM totals WHERE day >= ?"
        if domain is None:
            rows = self._db.query(sql, str(day))
        else:
            rows = self._db.query(f"{sql} AND domain = ?", str(day), domain.encode())
        return [
            (when, where.decode(errors="replace"), name, count) for when, where, name, count in rows
        ]
