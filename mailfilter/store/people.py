"""What the site knows of senders. Each change has a serial number, by which workers follow."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..config import Config
from ..judging.contacts import Fact, Topic
from . import files
from .connect import connect

# For how many days a fact is kept after it was last stated, and how many of the newest.
LIMITS: dict[Topic, tuple[float, int]] = {
    "written": (730, 2_000_000),
    "sent": (180, 2_000_000),
    "name": (730, 100_000),
    "taste": (1825, 500_000),
    "report": (30, 500_000),
}
MAX_LISTED = 100_000
_FACT = "topic, subject, owner, value, message"
_PAGE = 20_000


class Stated(NamedTuple):
    fact: Fact
    source: str
    time: float


class People:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "people")
        self._announcement = files.announcement(config.state)

    def state(self, facts: Iterable[Fact], source: str = "", announce: bool = True) -> None:
        """In place of what was known of the same subjects."""
        with self._writing(announce) as serial:
            self.db.many(
                """INSERT INTO contacts VALUES (?, ?, ?, ?, ?, ?, ?, ?)
                ON CONFLICT (topic, subject, owner) DO UPDATE SET value = excluded.value,
                message = excluded.message, source = excluded.source, time = excluded.time,
                serial = excluded.serial""",
                _rows(facts, source, serial),
            )

    def add_new(self, facts: Iterable[Fact], source: str) -> None:
        with self._writing() as serial:
            self.db.insert("contacts", _rows(facts, source, serial))

    def take_back(
        self,
        digests: Sequence[int],
        source: str | None = None,
        since: float | None = None,
        owner: str = "",
    ) -> int:
        """Undo the reports on these messages, or those of a source or from some time on."""
        sql = f"SELECT {_FACT} FROM contacts WHERE topic IN ('taste', 'report') AND value != ''"
        if source is None and since is None:
            rows = self.db.among(f"{sql} AND message IN (?)", digests)
            rows = [row for row in rows if owner in ("", row[2].decode(errors="replace"))]
        else:
            tests = {"time >= ?": since or 0} | ({} if source is None else {"source = ?": source})
            rows = self.db.query(f"{sql} AND {' AND '.join(tests)}", *tests.values())
        if rows:
            self.state(_fact(row)._replace(value="", message=0) for row in rows)
        return sum(row[0] == "taste" for row in rows)

    def owned(self, owners: Sequence[str]) -> dict[str, int]:
        """How many facts they have, by topic."""
        sql = "SELECT topic FROM contacts WHERE value != '' AND owner IN (?)"
        return Counter(topic for (topic,) in self.db.among(sql, [x.encode() for x in owners]))

    def erase(self, owners: Sequence[str]) -> None:
        for table in ("contacts", "tickets", "digests"):
            self.db.among(f"DELETE FROM {table} WHERE owner IN (?)", [x.encode() for x in owners])
        self.have_reloaded()

    def have_reloaded(self) -> None:
        """After a change that facts cannot tell, such as a restore."""
        self.state([Fact("reload", "", "")])

    def latest(self) -> int:
        return int(self.db.value("SELECT max(serial) FROM contacts") or 0)

    def changes(self, after: int, through: int) -> Iterator[Fact]:
        """Oldest first."""
        sql = f"""SELECT {_FACT}, serial FROM contacts WHERE serial > ? AND serial <= ?
            ORDER BY serial LIMIT {_PAGE}"""
        while rows := self.db.query(sql, after, through):
            yield from map(_fact, rows)
            after = rows[-1][-1]

    def about(self, topic: Topic, subjects: Sequence[str]) -> list[Fact]:
        sql = f"SELECT {_FACT} FROM contacts WHERE topic = ? AND value != '' AND subject IN (?)"
        return list(map(_fact, self.db.among(sql, [x.encode() for x in set(subjects)], topic)))

    def of(self, topic: Topic, owners: Sequence[str] | None = None) -> list[Stated]:
        """Oldest first."""
        sql = f"SELECT {_FACT}, source, time FROM contacts WHERE topic = ? AND value != ''"
        if owners is None:
            rows = self.db.query(sql, topic)
        else:
            rows = self.db.among(f"{sql} AND owner IN (?)", [x.encode() for x in owners], topic)
        return sorted((Stated(_fact(row), *row[5:]) for row in rows), key=lambda x: x.time)

    def count(self, topic: Topic) -> int:
        return int(self.db.value("SELECT count(*) FROM contacts WHERE topic = ?", topic))

    def expire(self) -> None:
        now, newest = (
            time.time(),
            "SELECT serial FROM contacts WHERE topic = ? ORDER BY serial DESC",
        )
        for topic, (days, most) in LIMITS.items():
            last = self.db.value(f"{newest} LIMIT 1 OFFSET {most}", topic) or 0
            last = max(last, int((now - days * 86400) * 1e6))
            self.db.query("DELETE FROM contacts WHERE topic = ? AND serial <= ?", topic, last)
        # By now, every worker has seen that these were taken back.
        self.db.query("DELETE FROM contacts WHERE value = '' AND time < ?", now - 7 * 86400)

    @contextmanager
    def _writing(self, announce: bool = True) -> Iterator[int]:
        """Gives the first free serial: microseconds, so that none is used twice."""
        with self.db.transaction(write=True):
            yield max(self.latest() + 1, time.time_ns() // 1000)
        if announce:
            files.announce(self._announcement)


def _rows(facts: Iterable[Fact], source: str, first: int) -> list[tuple[object, ...]]:
    now = time.time()
    return [
        (topic, subject.encode(), owner.encode(), value, message, source, now, serial)
        for serial, (topic, subject, owner, value, message) in enumerate(facts, first)
    ]


def _fact(row: tuple[Any, ...]) -> Fact:
    return Fact(
        row[0], row[1].decode(errors="replace"), row[2].decode(errors="replace"), row[3], row[4]
    )
