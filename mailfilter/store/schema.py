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
        # Facts.
        "messages": Table("digest BIGINT, excerpt BYTEA, author BYTEA", "digest", ("author",)),
        "lessons": Table(
            """id ROWKEY, message BIGINT, label TEXT, source TEXT, owner TEXT, time FLOAT,
            score FLOAT?, status TEXT, retired_at FLOAT?, origin TEXT""",
            "id",
            ("message", "source, time", "status, label, id"),
        ),
        "forgotten": Table("message BIGINT", "message"),  # by name, and not as part of a batch
        "numbering": Table("next BIGINT", "next"),  # a lesson's number is never used again
        "cursors": Table("name TEXT, value TEXT", "name"),
        # Derived from them by one version of the model, and replaced by a refit.
        "model": Table(
            """position BIGINT, revision BYTEA, version BIGINT, settings BYTEA, notes BYTEA,
            fingerprint BIGINT""",
            "position",
        ),
        "weights": Table("lesson ROWKEY, weight BIGINT, score FLOAT?, data BYTEA", "lesson"),
        "changes": Table("position ROWKEY, previous BYTEA, size BIGINT, data BYTEA", "position"),
        "undo": Table(
            "position ROWKEY, fingerprint BIGINT, size BIGINT, data BYTEA",
            "position",
            ("fingerprint",),
        ),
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
    # What the site knows of people. An empty `owner` is the whole site.
    "people": {
        # The facts of judging/contacts.py.
        "contacts": Table(
            """topic TEXT, subject BYTEA, owner BYTEA, value TEXT, message BIGINT, source TEXT,
            time FLOAT, serial BIGINT""",
            "topic, subject, owner",
            ("serial", "owner, topic"),
        ),
        "tickets": Table("hash BYTEA, owner BYTEA, kind TEXT, expires FLOAT", "hash"),
        "digests": Table("id TEXT, owner BYTEA", "id, owner"),  # who was told of which held mail
        "audit": Table("id TEXT, who BYTEA, action TEXT, target BYTEA", "id"),
        "totals": Table("day TEXT, domain BYTEA, name TEXT, count BIGINT", "day, domain, name"),
    },
}

TABLES = {name: table for part in PARTS.values() for name, table in part.items()}
