"""Whole messages that wait for an administrator. Nothing here expires by itself."""

from collections.abc import Sequence

from msgspec import msgpack

from ..config import Config
from ..errors import StoreError, UserError
from .connect import connect
from .recent import Record


class Quarantine:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "quarantine")
        self._capacity = config.limits.quarantine_size

    def hold(self, record: Record, envelope: bytes, message: bytes) -> None:
        """Durable on return."""
        with self.db.transaction(write=True):
            if self.usage()[1] + len(message) > self._capacity:
                raise StoreError("the quarantine is full: delete some, or raise quarantine_size")
            row = record.id, record.time, len(message), msgpack.encode(record), envelope, message
            self.db.query("INSERT INTO quarantine VALUES (?, ?, ?, ?, ?, ?)", *row)

    def usage(self) -> tuple[int, int]:
        """Messages and bytes."""
        count, size = self.db.query("SELECT count(*), sum(size) FROM quarantine")[0]
        return count, int(size or 0)

    def records(self) -> list[Record]:
        """Oldest first."""
        rows = self.db.query("SELECT record FROM quarantine ORDER BY time")
        return [msgpack.decode(data, type=Record) for (data,) in rows]

    def get(self, message_id: str) -> tuple[Record, bytes, bytes]:
        """The record, the envelope and the message."""
        sql = "SELECT record, envelope, message FROM quarantine WHERE id = ?"
        for record, envelope, message in self.db.query(sql, message_id):
            return msgpack.decode(record, type=Record), envelope, message
        raise UserError(f"{message_id} is not in the quarantine")

    def narrow(self, record: Record, envelope: bytes) -> None:
        """Keep a message for fewer recipients."""
        sql = "UPDATE quarantine SET record = ?, envelope = ? WHERE id = ?"
        self.db.query(sql, msgpack.encode(record), envelope, record.id)

    def delete(self, ids: Sequence[str]) -> None:
        list(self.db.among("DELETE FROM quarantine WHERE id IN (?)", ids))
        self.db.scrub()
