"""What the daemon has seen lately, so that an id is enough to explain or correct a message."""

import time
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import structs

from ..config import Config
from ..mail.excerpt import Excerpt
from .connect import connect
from .ids import first_id, time_of
from .records import Packed, Query, Record, Records

FLUSH_SECONDS = 0.25  # how long the daemon collects messages after it has written some
_OVERHEAD = 600  # bytes of a message's record and its index entries, beside its excerpt


class Recent:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "recent")
        self._records = Records(self.db, "received")
        self._limits = config.limits

    def add(self, batch: Sequence[Packed]) -> None:
        with self.db.transaction(write=True, exclusive=False):
            self._records.add(batch)

    def expire(self) -> None:
        """Drop what is too old, and then the oldest until the rest fits."""
        dropped = self._drop(first_id(self._oldest_time()))
        count, size = self._records.usage()
        excess = size + count * _OVERHEAD - self._limits.recent_size
        sql = "SELECT id, size FROM received ORDER BY id LIMIT 5000"
        while excess > 0 and (oldest := self.db.query(sql)):
            for last, size in oldest:  # noqa: B007
                if (excess := excess - size - _OVERHEAD) <= 0:
                    break
            dropped = self._drop(last)
        if dropped:
            self.db.scrub(shrink=True)

    def get(self, message_id: str) -> tuple[Record, Excerpt] | None:
        when = time_of(message_id)
        if when < self._oldest_time():
            return None
        for _ in range(20 if abs(time.time() - when) < 60 else 0):  # it may be on its way
            if self._records.get(message_id, "id"):
                break
            time.sleep(FLUSH_SECONDS / 2)
        found = self._records.get(message_id, "excerpt")
        return (found[0], Excerpt.unpack(found[1])) if found else None

    def settle(self) -> None:
        """Wait for the mail that a daemon has answered and not yet written."""
        newest = self.db.value("SELECT max(id) FROM received")
        if newest and time.time() - time_of(newest) < 4 * FLUSH_SECONDS:  # else it writes at once
            time.sleep(1.2 * FLUSH_SECONDS)

    def find(self, query: Query) -> Iterator[Record]:
        """Newest first."""
        since = max(query.since, self._oldest_time())
        return self._records.find(structs.replace(query, since=since))

    def messages(self, query: Query) -> Iterator[tuple[Record, Excerpt]]:
        """The same, with their excerpts."""
        return self._with_excerpts(self.find(query))

    def recipients(self, start: str) -> list[str]:
        return self._records.recipients(start)

    def everything(self, query: Query) -> Iterator[tuple[Record, Excerpt]]:
        """Also what has expired and is still there."""
        return self._with_excerpts(self._records.find(query))

    def narrow(self, records: Sequence[Record]) -> None:
        """Keep each only for the deliveries that it still has, if any."""
        with self.db.transaction(write=True):
            self._records.delete([x.id for x in records if not x.deliveries])
            for record in (x for x in records if x.deliveries):
                self._records.replace(record)

    def report_position(self, node: str, position: int) -> None:
        self.db.query(
            """INSERT INTO nodes VALUES (?, ?, ?)
            ON CONFLICT (name) DO UPDATE SET position = excluded.position, time = excluded.time""",
            node,
            position,
            time.time(),
        )

    def sign_off(self, node: str) -> None:
        self.db.query("DELETE FROM nodes WHERE name = ?", node)

    def nodes(self) -> list[tuple[str, int, float]]:
        """The name, ledger position and last report of each daemon heard from in the last day."""
        sql = "SELECT name, position, time FROM nodes WHERE time > ? ORDER BY name"
        return self.db.query(sql, time.time() - 86400)

    def _with_excerpts(self, records: Iterator[Record]) -> Iterator[tuple[Record, Excerpt]]:
        while page := {record.id: record for record in islice(records, 500)}:
            rows = self.db.among("SELECT id, excerpt FROM received WHERE id IN (?)", list(page))
            yield from ((page[x], Excerpt.unpack(data)) for x, data in sorted(rows, reverse=True))

    def _oldest_time(self) -> float:
        return time.time() - self._limits.recent_days * 86400

    def _drop(self, last_id: str) -> bool:
        if found := self.db.query("SELECT 1 FROM received WHERE id <= ? LIMIT 1", last_id):
            with self.db.transaction(write=True):
                self._records.delete_through(last_id)
        return bool(found)
