"""Whole messages that wait to be released. Nothing here expires by itself."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import msgpack, structs

from ..config import Config
from ..errors import StoreError
from ..mail.envelope import Envelope
from .connect import connect
from .records import Query, Record, Records, pack


class Held(NamedTuple):
    record: Record
    envelope: Envelope
    message: bytes

    def only(self, places: Sequence[int]) -> "Held":
        """For some of its recipients."""
        record = self.record.only(places)
        rcpts = [self.envelope.rcpts[at] for at in places]
        envelope = structs.replace(self.envelope, recipients=record.recipients, rcpts=rcpts)
        return Held(record, envelope, self.message)


class Quarantine:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "quarantine")
        self._records = Records(self.db, "held")
        self._capacity = config.limits.quarantine_size

    def hold(self, held: Held) -> None:
        """Durable on return."""
        with self.db.transaction(write=True):
            if self.usage()[1] + len(held.message) > self._capacity:
                raise StoreError("the quarantine is full: delete some, or raise quarantine_size")
            self._records.add([pack(held.record, msgpack.encode(held.envelope), held.message)])

    def usage(self) -> tuple[int, int]:
        """Messages and bytes."""
        return self._records.usage()

    def find(self, query: Query) -> Iterator[Record]:
        """Newest first."""
        return self._records.find(query)

    def recipients(self, start: str) -> list[str]:
        return self._records.recipients(start)

    def record(self, message_id: str) -> Record | None:
        found = self._records.get(message_id, "id")
        return found[0] if found else None

    def get(self, message_id: str) -> Held | None:
        found = self._records.get(message_id, "envelope, message")
        return Held(found[0], msgpack.decode(found[1], type=Envelope), found[2]) if found else None

    def narrow(self, held: Held, places: Sequence[int]) -> None:
        """Keep a message only for these of its recipients, if any."""
        if not places:
            self.delete([held.record.id])
            return
        record, envelope, _ = held.only(places)
        with self.db.transaction(write=True):
            self._records.replace(record)
            sql = "UPDATE held SET envelope = ? WHERE id = ?"
            self.db.query(sql, msgpack.encode(envelope), record.id)

    def delete(self, ids: Sequence[str]) -> None:
        with self.db.transaction(write=True):
            self._records.delete(ids)
        self.db.scrub()
