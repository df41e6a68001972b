"""Whole messages that wait to be released. Nothing here expires by itself."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec import msgpack, structs

from ..config import Config
from ..errors import GARBLED, StoreError
from ..mail.envelope import Client, Envelope
from .connect import connect
from .records import DAMAGED_SUBJECT, Query, Record, Records, pack, unpack


class Held(NamedTuple):
    record: Record
    envelope: Envelope
    message: bytes
    sound: bool = True  # as it was stored

    def only(self, places: Sequence[int]) -> "Held":
        """For some of its recipients."""
        record = self.record.only(places)
        rcpts = [self.envelope.rcpts[at] for at in places if self.envelope.rcpts]
        envelope = structs.replace(self.envelope, recipients=record.recipients, rcpts=rcpts)
        return Held(record, envelope, self.message, self.sound)


def unpack_held(message_id: str, record: bytes, envelope: bytes, message: bytes) -> Held:
    return _held(unpack(message_id, record), envelope, message)


def _held(record: Record, data: bytes, message: bytes) -> Held:
    try:
        envelope = msgpack.decode(data, type=Envelope)
    except GARBLED:
        envelope = Envelope(Client(), record.sender, b"")
    whole = record.checksum in (0, crc32(data) ^ crc32(message))
    readable = record.subject is not DAMAGED_SUBJECT and bool(envelope.rcpts)
    return Held(record, envelope, message, whole and readable)


class Quarantine:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "quarantine")
        self._records = Records(self.db, "held")
        self._capacity = config.limits.quarantine_size

    def hold(self, held: Held) -> None:
        """Durable on return."""
        envelope = msgpack.encode(held.envelope)
        record = structs.replace(held.record, checksum=crc32(envelope) ^ crc32(held.message))
        with self.db.transaction(write=True):
            if self.usage()[1] + len(held.message) > self._capacity:
                raise StoreError("the quarantine is full: delete some, or raise quarantine_size")
            self._records.add([pack(record, envelope, held.message)])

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
        return _held(*found) if found else None

    def remove(self, message_id: str, recipients: Collection[str]) -> None:
        """Keep a message only for its other recipients, if it has any."""
        with self.db.transaction(write=True):
            if not (found := self._records.get(message_id, "envelope")):
                return
            held = _held(found[0], found[1], b"")
            if left := [at for at, x in enumerate(held.record.recipients) if x not in recipients]:
                rest = held.only(left)
                record, envelope = rest.record, msgpack.encode(rest.envelope)
                if record.checksum:
                    record.checksum ^= crc32(found[1]) ^ crc32(envelope)
                self._records.replace(record)
                sql = "UPDATE held SET envelope = ? WHERE id = ?"
                self.db.query(sql, envelope, message_id)
            else:
                self._records.delete([message_id])
        self.db.scrub(shrink=True)

    def delete(self, ids: Sequence[str]) -> None:
        with self.db.transaction(write=True):
            self._records.delete(ids)
        self.db.scrub(shrink=True)
