"""What became of a message, for each recipient, and how such records are found.

Recent mail and the quarantine each have a table of messages, and beside it one of deliveries,
which repeats what a search may ask for.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import product
from math import inf
from typing import Literal

from msgspec import Struct, msgpack, structs

from ..errors import GARBLED
from ..judging.decision import UNSCORED, Action, Decision
from ..mail.addresses import address_in, normal
from .database import Database, Row
from .ids import first_id, time_of

# The decision's action, unless the upstream or we could not carry it out.
Outcome = Literal[Action, "deferred", "refused", "learned", "sent"]

DAMAGED_SUBJECT = "(its record is damaged)"
_KEY_BYTES = 400  # more than any real address, and few enough for PostgreSQL to index


class Delivery(Struct, array_like=True):
    recipient: str
    decision: Decision = UNSCORED
    outcome: Outcome = "deferred"
    reply: int = 0


class Record(Struct, array_like=True):
    """Stored by position, as are its parts: a new field goes last, with a default."""

    id: str
    client: str
    sender: str
    deliveries: list[Delivery]
    size: int = 0
    from_field: str = ""
    subject: str = ""
    others_say_spam: bool | None = None  # known only while we watch
    checksum: int = 0  # of a held message and its envelope

    @property
    def time(self) -> float:
        return time_of(self.id)

    @property
    def recipients(self) -> list[str]:
        return [delivery.recipient for delivery in self.deliveries]

    def only(self, places: Sequence[int]) -> "Record":
        """For some of its recipients."""
        return structs.replace(self, deliveries=[self.deliveries[at] for at in places])

    @property
    def main(self) -> Delivery:
        """The one that stands for the message: with the best reply, and the mildest decision."""
        if len(self.deliveries) == 1:
            return self.deliveries[0]
        return min(
            self.deliveries, key=lambda x: (x.reply, x.outcome == "learned", x.decision.harshness)
        )


class Query(Struct, kw_only=True):
    """A text is looked for anywhere in its field, and an address in <> through an index."""

    since: float = 0
    before: float = inf
    verdict: str | None = None
    outcome: str | None = None
    sender: str | None = None  # on the envelope, or in From
    recipient: str | None = None
    subject: str | None = None
    among: Sequence[str] | None = None  # it is for one of exactly these recipients
    below: str = "G"  # an id, above all others by default
    batch: int = 500  # how many to look for at a time


_encode, _decode = msgpack.Encoder().encode, msgpack.Decoder(Record).decode


def unpack(message_id: str, data: bytes) -> Record:
    with suppress(*GARBLED):
        if (record := _decode(data)).id == message_id:
            return record
    return Record(message_id, "", "", [Delivery("")], subject=DAMAGED_SUBJECT)


class Packed(Struct, gc=False):
    """A message's rows."""

    row: Row
    deliveries: list[Row]


def pack(record: Record, *data: bytes) -> Packed:
    """`data` fills the table's other columns, and the last of it gives the size."""
    return Packed((record.id, len(data[-1]), _encode(record), *data), _deliveries(record))


class Records:
    """A table whose rows start with the id, a size and the record."""

    def __init__(self, db: Database, table: str) -> None:
        self._db, self._table, self._deliveries = db, table, f"{table}_for"

    def add(self, messages: Sequence[Packed]) -> None:
        self._db.insert(self._table, [message.row for message in messages])
        self._db.insert(self._deliveries, [row for x in messages for row in x.deliveries])

    def get(self, message_id: str, columns: str) -> Row | None:
        """The record and these columns."""
        sql = f"SELECT record, {columns} FROM {self._table} WHERE id = ?"
        rows = self._db.query(sql, message_id)
        return (unpack(message_id, rows[0][0]), *rows[0][1:]) if rows else None

    def find(self, query: Query) -> Iterator[Record]:
        """Newest first."""
        last = min(first_id(query.before), query.below)
        while ids := self._page(query, last):
            rows = self._db.among(f"SELECT id, record FROM {self._table} WHERE id IN (?)", ids)
            yield from (unpack(*row) for row in sorted(rows, reverse=True))
            if len(ids) < query.batch:
                return
            last = ids[-1]

    def recipients(self, start: str) -> list[str]:
        """All that begin so, as they are indexed."""
        sql = f"SELECT DISTINCT recipient FROM {self._deliveries} WHERE recipient BETWEEN ? AND ?"
        rows = self._db.query(sql, _key(start), _key(start) + b"\xff")
        return [name.decode(errors="replace") for (name,) in rows]

    def replace(self, record: Record) -> None:
        sql = f"UPDATE {self._table} SET record = ? WHERE id = ?"
        self._db.query(sql, _encode(record), record.id)
        self._db.query(f"DELETE FROM {self._deliveries} WHERE id = ?", record.id)
        self._db.insert(self._deliveries, _deliveries(record))

    def reindex(self) -> None:
        """Make the deliveries anew from the records."""
        self._db.query(f"DELETE FROM {self._deliveries}")
        for rows in self._db.pages(self._table, 20):
            found = [x for row in rows for x in _deliveries(unpack(row[0], row[2]))]
            self._db.insert(self._deliveries, found)

    def delete(self, ids: Sequence[str]) -> None:
        for table in (self._table, self._deliveries):
            self._db.among(f"DELETE FROM {table} WHERE id IN (?)", ids)

    def delete_through(self, last_id: str) -> None:
        for table in (self._table, self._deliveries):
            self._db.query(f"DELETE FROM {table} WHERE id <= ?", last_id)

    def usage(self) -> tuple[int, int]:
        """Messages and bytes."""
        count, size = self._db.query(f"SELECT count(*), sum(size) FROM {self._table}")[0]
        return count, int(size or 0)

    def _page(self, query: Query, last: str) -> list[str]:
        tests = [("id < ?", last), ("id >= ?", first_id(query.since))]
        named = {"verdict = ?": query.verdict, "outcome = ?": query.outcome}
        common: list[Row] = [*tests, *(test for test in named.items() if test[1])]
        if query.subject:
            common.append(self._holds(query.subject, "subject"))
        if query.recipient and _exact(query.recipient) is not None:
            common.append(("recipient = ?", _recipient_key(query.recipient[1:-1])))
        elif query.recipient:
            common.append(self._holds(query.recipient, "recipient"))
        # Each choice is a search of its own, so that it can use its own index.
        choices: list[list[Row]] = []
        if (sender := _exact(query.sender)) is not None:
            choices.append([(f"{x} = ?", sender) for x in ["sender", "author"][: 1 + bool(sender)]])
        elif query.sender:
            common.append(self._holds(query.sender, "sender", "from_field"))
        if query.among is not None:
            choices.append([("recipient = ?", _key(name)) for name in query.among])
        ids = set()
        for chosen in product(*choices):
            given = [*common, *chosen]
            where = " AND ".join(test[0] for test in given)
            sql = f"""SELECT DISTINCT id FROM {self._deliveries} WHERE {where}
                ORDER BY id DESC LIMIT {query.batch}"""
            rows = self._db.query(sql, *(value for test in given for value in test[1:]))
            ids |= {found for (found,) in rows}
        return sorted(ids, reverse=True)[: query.batch]

    def _holds(self, text: str, *columns: str) -> Row:
        """A test, and its values."""
        test = " OR ".join(map(self._db.contains.format, columns))
        return f"({test})", *[_key(text)] * len(columns)


def _deliveries(record: Record) -> list[Row]:
    rows, subject = [], record.subject.casefold().encode()
    shared = _key(record.sender), _key(address_in(record.from_field)), _key(record.from_field)
    for x in record.deliveries:
        outcome = x.decision.verdict, x.outcome, x.decision.score
        rows.append((record.id, _recipient_key(x.recipient), *shared, subject, *outcome))
    return rows


def _key(text: str) -> bytes:
    return text.casefold().encode(errors="replace")[:_KEY_BYTES]


@lru_cache(maxsize=4096)
def _recipient_key(address: str) -> bytes:
    """Its user is spelt one way, to be found by that; its domain stays readable for searches."""
    user, at, domain = address.rpartition("@")
    return _key(normal(user + at) + domain)


def _exact(text: str | None) -> bytes | None:
    return _key(text[1:-1]) if text and text[0] + text[-1] == "<>" else None
