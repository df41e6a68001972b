"""From store format 1 to 2, within the caller's transaction.

A table whose rows change their meaning is renamed first and dropped last. That locks out nodes
that still run the old version, and afterwards they find nothing that they could write to.
"""

import os
from collections.abc import Iterator
from typing import Any

from msgspec import json, msgpack, structs

from ..config import DEFAULT_TAG
from ..judging import signals
from ..judging.decision import Decision
from ..mail.addresses import address_in, normal
from ..mail.author import Author
from ..mail.excerpt import GTUBE, Excerpt, take_excerpt
from ..mail.identity import excerpt_digest
from ..mail.sandbox import Sandbox
from . import schema
from .database import Database, Row
from .ledger import Entry, message_row
from .records import Delivery, Record, Records, pack

_OLD_TABLES = {
    "ledger": ["head", "lessons", "excerpts", "log"],  # in the order in which readers lock them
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
    """The old weights serve until the first refit."""
    if not (data := db.value("SELECT data FROM old_head")):
        return
    head = msgpack.decode(data)
    db.insert("numbering", [(head["next_key"],)])
    settings = json.encode(head["settings"])
    db.insert("model", [(head["position"], os.urandom(16), 1, settings, b"{}", 0)])
    select = """SELECT id, label, source, time, prior, weight, replaced, data
        FROM old_lessons JOIN old_excerpts USING (id)"""
    taken: set[int] = set()
    for rows in _pages(db, select, 0, 2000):
        messages, lessons, weights = [], [], []
        for number, label, source, time, score, weight, replaced, data in rows:
            excerpt = _excerpt(*data.decode().rpartition("\0")[::2])
            digest = excerpt.digest
            while digest in taken:  # they differ in white space only, and both were lessons
                digest -= 1
            taken.add(digest)
            messages.append(message_row(digest, excerpt))
            lessons.append(Entry(number, digest, label, source, "", time, score, "in force"))
            weights.append((number, max(0, weight), score, b""))
            if replaced:
                number, _, label, source, time, score = msgpack.decode(replaced)["entry"]
                lessons.append(Entry(number, digest, label, source, "", time, score, "dormant"))
        db.insert("messages", messages)
        db.insert("lessons", lessons)
        db.insert("weights", weights)


def _recent(db: Database) -> None:
    for rows in _pages(db, "SELECT id, records, excerpts FROM old_recent", "", 20):
        batch = []
        for _, records, excerpts in rows:
            for old, texts in zip(msgpack.decode(records), msgpack.decode(excerpts), strict=True):
                excerpt = _excerpt(*texts)
                batch.append(pack(_record(old, excerpt.from_field), excerpt.pack()))
        Records(db, "received").add(batch)


def _quarantine(db: Database) -> None:
    for rows in _pages(db, "SELECT id, record, envelope, message FROM old_quarantine", "", 4):
        for _, old, envelope, message in rows:
            record = _record(
                msgpack.decode(old), take_excerpt(message, sandbox=Sandbox(0)).from_field
            )
            Records(db, "held").add([pack(record, envelope, message)])


def _pages(db: Database, select: str, start: object, size: int) -> Iterator[list[Row]]:
    while rows := db.query(f"{select} WHERE id > ? ORDER BY id LIMIT {size}", start):
        yield rows
        start = rows[-1][0]


def _excerpt(text: str, header: str) -> Excerpt:
    """Format 1 marked GTUBE with a last line of header."""
    own = header.removesuffix(f"\n{GTUBE}")
    excerpt = Excerpt(text, own, excerpt_digest(text, own), gtube=own != header)
    return structs.replace(excerpt, author=Author(normal(address_in(excerpt.from_field))))


def _record(old: dict[str, Any], from_field: str) -> Record:
    """Format 1 kept one score for all recipients, and wrote GTUBE's in place of the model's."""
    score, outcome = old["score"], old["action"]
    gtube = score == signals.GTUBE_SCORE
    action = outcome
    if outcome in ("deferred", "refused"):
        action = "tagged" if old["verdict"] == "spam" else "delivered"
    model_score, found = (0.0, (signals.gtube(0.0),)) if gtube else (score, ())
    judged = old["verdict"], old["label"], action, "gtube" if gtube else ""
    decision = Decision(model_score, found, score, DEFAULT_TAG, *judged)
    deliveries = [Delivery(to, decision, outcome, old["reply"]) for to in old["recipients"]]
    return Record(
        old["id"], old["client"], old["sender"], deliveries, old["size"], from_field, old["subject"]
    )
