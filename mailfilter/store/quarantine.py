"""Whole messages that wait to be released. Nothing here expires by itself."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

from msgspec import DecodeError, msgpack, structs

from ..config import Config
from ..errors import StoreError
from ..mail.envelope import Client, Envelope
from .connect import connect
from .records import Query, Record, Records, pack, unpack


class Held(NamedTuple):
    record: Record
    envelope: Envelope
    message: bytes

    @property
    def sound(self) -> bool:
        whole = self.record.checksum in (0, crc32(self.message))
        return whole and self.envelope.recipients == self.record.recipients

    def only(self, places: Sequence[int]) -> "Held":
        """For some of its recipients."""
        record = self.record.only(places)
        rcpts = [self.envelope.rcpts[at] for at in places if self.envelope.rcpts]
        envelope = structs.replace(self.envelope, recipients=record.recipients, rcpts=rcpts)
        return Held(record, envelope, self.message)


def unpack_held(message_id: str, record: bytes, envelope: bytes, message: bytes) -> Held:
    found = unpack(message_id, record)
    return Held(found, _envelope(found, envelope), message)


def _envelope(record: Record, data: bytes) -> Envelope:
    with suppress(DecodeError, UnicodeDecodeError, TypeError):
        return msgpack.decode(data, type=Envelope)
    return Envelope(Client(), record.sender, b"")


class Quarantine:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "quarantine")
        self._records = Records(self.db, "held")
        self._capacity = config.limits.quarantine_size

    def hold(self, held: Held) -> None:
        """Durable on return."""
        record = structs.replace(held.record, checksum=crc32(held.message))
        with self.db.transaction(write=True):
            if self.usage()[1] + len(held.message) > self._capacity:
                raise StoreError("the quarantine is full: delete some, or raise quarantine_size")
            self._records.add([pack(record, msgpack.encode(held.envelope), held.message)])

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
        return Held(found[0], _envelope(*found[:2]), found[2]) if found else None

    def remove(self, message_id: str, recipients: Collection[str]) -> None:
        """Keep a message only for its other recipients, if it has any."""
        with self.db.transaction(write=True):
            if not (found := self._records.get(message_id, "envelope")):
                return
            held = Held(found[0], _envelope(*found), b"")
            if left := [at for at, x in enumerate(held.record.recipients) if x not in recipients]:
                record, envelope, _ = held.only(left)
                self._records.replace(record)
                sql = "UPDATE held SET envelope = ? WHERE id = ?"
                self.db.query(sql, msgpack.encode(envelope), message_id)
            else:
                self._records.delete([message_id])
        self.db.scrub(shrink=True)

    def delete(self, ids: Sequence[str]) -> None:
        with self.db.transaction(write=True):
            self._records.delete(ids)
        self.db.scrub(shrink=True)
