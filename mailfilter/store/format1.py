"""From store format 1 to 2, within the caller's transaction.

A table whose rows change their meaning is renamed first and dropped last. That locks out nodes
that still run the old version, and afterwards they find nothing that they could write to.
"""

from collections.abc import Iterator
from typing import Any

from msgspec import msgpack

from ..config import DEFAULT_TAG
from ..judging import signals
from ..judging.decision import Decision
from ..mail.excerpt import Excerpt, take_excerpt
from . import schema
from .database import Database, Row
from .records import Delivery, Record, Records

_OLD_TABLES = {
    "ledger": [],
    "recent": ["recent"],
    "quarantine": ["quarantine"],
}


def migrate(db: Database) -> None:
    for table in _OLD_TABLES[db.part]:
        db.query(f"ALTER TABLE {table} RENAME TO old_{table}")
    for table in schema.PARTS[db.part]:
        if not db.has_table(table):
            db.create(table)
    {"ledger": _ledger, "recent": _recent, "quarantine": _quarantine}[db.part](db)
    for table in _OLD_TABLES[db.part]:
        db.query(f"DROP TABLE old_{table}")


def _ledger(db: Database) -> None:
    pass


def _recent(db: Database) -> None:
    for rows in _pages(db, "SELECT id, records, excerpts FROM old_recent", "", 20):
        batch = []
        for _, records, excerpts in rows:
            for old, texts in zip(msgpack.decode(records), msgpack.decode(excerpts), strict=True):
                excerpt = _excerpt(*texts)
                batch.append((_record(old, excerpt.from_field), [excerpt.pack()]))
        Records(db, "received").add(batch)


def _quarantine(db: Database) -> None:
    for rows in _pages(db, "SELECT id, record, envelope, message FROM old_quarantine", "", 4):
        for _, old, envelope, message in rows:
            record = _record(msgpack.decode(old), take_excerpt(message).from_field)
            Records(db, "held").add([(record, [envelope, message])])


def _pages(db: Database, select: str, start: object, size: int) -> Iterator[list[Row]]:
    while rows := db.query(f"{select} WHERE id > ? ORDER BY id LIMIT {size}", start):
        yield rows
        start = rows[-1][0]


def _excerpt(text: str, header: str) -> Excerpt:
    return Excerpt(text, header)


def _record(old: dict[str, Any], from_field: str) -> Record:
    """Format 1 kept one score for all recipients, and wrote GTUBE's in place of the model's."""
    score, outcome = old["score"], old["action"]
    gtube = score == signals.GTUBE_SCORE
    action = outcome
    if outcome in ("deferred", "refused"):
        action = "tagged" if old["verdict"] == "spam" else "delivered"
    model_score, found = (0.0, (signals.gtube(0.0),)) if gtube else (score, ())
    judged = old["verdict"], old["label"], action, "gtube" * gtube
    decision = Decision(model_score, found, score, DEFAULT_TAG, *judged)
    deliveries = [Delivery(to, decision, outcome, old["reply"]) for to in old["recipients"]]
    return Record(
        old["id"], old["client"], old["sender"], deliveries, old["size"], from_field, old["subject"]
    )
