"""What the daemon has seen lately, so that an id is enough to explain or correct a message.

Messages are written in batches, one row each, which makes their cost to the database a small
fraction of a write. An id starts with its time, and that finds its row.
"""

import os
import re
import time
from collections.abc import Iterator, Sequence

from msgspec import Struct, msgpack

from ..config import Config
from ..errors import UserError
from ..mail.excerpt import Excerpt
from .connect import connect

FLUSH_SECONDS = 0.25
_ID = re.compile(r"[0-9A-F]{22}")


class Record(Struct):
    id: str
    client: str
    sender: str
    recipients: list[str]
    subject: str = ""
    size: int = 0
    score: float = 0.0
    verdict: str = "unscored"
    label: str = ""
    action: str = ""  # delivered, tagged, quarantined, rejected, deferred, refused or learned
    reply: int = 0

    @property
    def time(self) -> float:
        return time_of(self.id)


def new_id() -> str:
    """Milliseconds since 1970 and 40 random bits, in hexadecimal."""
    return f"{time.time_ns() // 1_000_000:012X}{os.urandom(5).hex().upper()}"


def clean_id(text: str) -> str:
    """An id as it may be pasted from a header, a log line or a bounce."""
    match = _ID.search(text.upper())
    if not match:
        raise UserError(f"{text[:40]!r} is not an id: it has 22 digits and letters from A to F")
    return match[0]


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text.upper()))


def time_of(message_id: str) -> float:
    return int(message_id[:12], 16) / 1000


class Recent:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "recent")
        self._limits = config.limits
        self._cutoff = time.time() - config.limits.recent_days * 86400

    def add(self, batch: Sequence[tuple[Record, Excerpt]]) -> None:
        ids = [record.id for record, _ in batch]
        records = msgpack.encode([record for record, _ in batch])
        excerpts = msgpack.encode([excerpt for _, excerpt in batch])
        row = ids[0], time_of(min(ids)), time_of(max(ids)), len(records) + len(excerpts)
        sql = "INSERT INTO recent VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
        self.db.query(sql, *row, records, excerpts)

    def expire(self) -> None:
        """Drop what is too old, and then the oldest until the rest fits."""
        cutoff = time.time() - self._limits.recent_days * 86400
        self.db.query("DELETE FROM recent WHERE newest <= ?", cutoff)
        excess = (self.db.value("SELECT sum(size) FROM recent") or 0) - self._limits.recent_size
        while excess > 0:
            oldest = self.db.query("SELECT newest, size FROM recent ORDER BY newest LIMIT 1000")
            for cutoff, size in oldest:  # noqa: B007
                if (excess := excess - size) <= 0:
                    break
            self.db.query("DELETE FROM recent WHERE newest <= ?", cutoff)
            excess = excess if oldest else 0

    def get(self, message_id: str) -> tuple[Record, Excerpt] | None:
        when = time_of(message_id)
        # A batch is written soon after its messages are answered, but a delivery may be slow.
        sql = "SELECT id, records FROM recent WHERE newest BETWEEN ? AND ? AND oldest <= ?"
        for last_try in [False] * 20 + [True]:
            for key, data in self.db.query(sql, max(when, self._cutoff), when + 7200, when):
                # A subject can hold the id too, as that of a bounce does.
                batch = self._open(key, data) if message_id.encode() in data else []
                if found := [pair for pair in batch if pair[0].id == message_id]:
                    return found[0]
            if last_try or abs(time.time() - when) > 60:
                break
            time.sleep(FLUSH_SECONDS / 2)
        return None

    def records(self, since: float = 0) -> Iterator[Record]:
        """Newest first."""
        for _, data in self._rows(since):
            batch = msgpack.decode(data, type=list[Record])
            yield from (record for record in reversed(batch) if record.time >= since)

    def messages(self, since: float = 0) -> Iterator[tuple[Record, Excerpt]]:
        """The same, with their excerpts."""
        for key, data in self._rows(since):
            yield from (pair for pair in reversed(self._open(key, data)) if pair[0].time >= since)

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

    def _rows(self, since: float) -> Iterator[tuple[str, bytes]]:
        sql = """SELECT newest, id, records FROM recent WHERE newest >= ? AND newest <= ?
            AND (newest < ? OR id < ?) ORDER BY newest DESC, id DESC LIMIT 200"""
        newest, last = float(1 << 48), ""
        while rows := self.db.query(sql, max(since, self._cutoff), newest, newest, last):
            yield from (row[1:] for row in rows)
            newest, last, _ = rows[-1]

    def _open(self, key: str, records: bytes) -> list[tuple[Record, Excerpt]]:
        data = self.db.value("SELECT excerpts FROM recent WHERE id = ?", key)
        excerpts = msgpack.decode(data, type=list[Excerpt]) if data else []  # it may have expired
        return list(zip(msgpack.decode(records, type=list[Record]), excerpts, strict=False))
