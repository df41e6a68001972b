"""Find damage in the store.

A file can have bad pages, which SQLite notices. A row can have bad bytes, which show when it is
decoded; those who read such a row get a blank in its place, and go on.
"""

from collections.abc import Iterator
from contextlib import closing

from ..config import Config
from ..errors import DamageError
from ..mail.excerpt import BLANK, Excerpt
from . import schema
from .connect import connect
from .database import Database, Row
from .quarantine import unpack_held
from .replica import DAMAGED, read_revision, weights_agree


def examine(config: Config) -> Iterator[str]:
    """A sentence for each damage. It reads the whole store."""
    for part in schema.PARTS:
        with closing(connect(config, part)) as db:
            try:
                with db.transaction(write=False):
                    check_pages(db)
                    yield from bad_rows(db)
            except DamageError as error:
                yield str(error)


def check_pages(db: Database) -> None:
    """Raises DamageError."""
    db.check()
    # Text that is no UTF-8 shows only when it is read.
    for table in schema.PARTS[db.part].keys() & {"lessons", "contacts"}:
        for _ in db.pages(table, 2000):
            pass


def bad_rows(db: Database) -> Iterator[str]:
    fix = "run: mailfilter rebuild"
    if db.part == "ledger":
        if read_revision(db).version == DAMAGED:
            yield f"the model's head is damaged in {db.name}; {fix}"
        elif not weights_agree(db):
            yield f"a weight is damaged in {db.name}; {fix}"
        sql = "SELECT id FROM lessons WHERE message IN (?)"
        if numbers := sorted(x for (x,) in db.among(sql, bad_messages(db))):
            listed = ", ".join(map(str, numbers[:10]))
            yield f"the text of lesson {listed} is damaged in {db.name}; {fix}"
    if db.part == "quarantine":
        for name in bad_held(db):
            yield f"the held message {name} is damaged; restore a backup, or delete it"


def bad_held(db: Database) -> list[str]:
    return [row[0] for rows in db.pages("held", 4) for row in rows if not is_sound(row)]


def is_sound(held: Row) -> bool:
    return unpack_held(held[0], *held[2:]).sound


def bad_messages(db: Database) -> list[int]:
    pages = db.pages("messages", 2000)
    return [x for rows in pages for x, data, _ in rows if Excerpt.unpack(data) is BLANK]
