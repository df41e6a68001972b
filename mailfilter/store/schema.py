"""The tables of each part of the store, in SQL that SQLite and PostgreSQL both read.

A released format never changes: a new one gets the next version, and a migration. Text from mail
is BYTEA, as UTF-8, so that no database's encoding or collation has a say in it.
"""

from typing import NamedTuple

VERSION = 2


class Table(NamedTuple):
    """ROWKEY is a number by which the table is ordered. A `?` allows NULL."""

    columns: str
    key: str
    indexes: tuple[str, ...] = ()

    @property
    def types(self) -> dict[str, str]:
        return dict(column.split() for column in self.columns.split(","))


# Who had which message. `sender` is the envelope's and `author` the address in From.
_DELIVERIES = Table(
    """id TEXT, recipient BYTEA, sender BYTEA, author BYTEA, from_field BYTEA, subject BYTEA,
    verdict TEXT, outcome TEXT, score FLOAT""",
    "id, recipient",
    ("recipient, id", "sender, id", "author, id"),
)

# With SQLite each part is a file of its own, so a long import never holds up mail.
PARTS = {
    "ledger": {
        "head": Table("id BIGINT, stamp BYTEA, data BYTEA", "id"),
        "lessons": Table(
            """id ROWKEY, digest BYTEA, label TEXT, spam INTEGER, source TEXT, time FLOAT,
            prior FLOAT?, weight BIGINT, streak BIGINT, effects BYTEA, replaced BYTEA?""",
            "id",
            ("digest", "spam, id, prior", "source, time"),
        ),
        "excerpts": Table("id ROWKEY, data BYTEA", "id"),
        "cursors": Table("name TEXT, value TEXT", "name"),
        "log": Table("position ROWKEY, previous BYTEA, size BIGINT, data BYTEA", "position"),
    },
    "recent": {
        "received": Table("id TEXT, size BIGINT, record BYTEA, excerpt BYTEA", "id", ("id, size",)),
        "received_for": _DELIVERIES,
        "nodes": Table("name TEXT, position BIGINT, time FLOAT", "name"),
    },
    "quarantine": {
        "held": Table(
            "id TEXT, size BIGINT, record BYTEA, envelope BYTEA, message BYTEA", "id", ("id, size",)
        ),
        "held_for": _DELIVERIES,
    },
}

TABLES = {name: table for part in PARTS.values() for name, table in part.items()}
