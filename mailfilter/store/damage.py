"""Find damage in the store, and put what is sound in its place.

A file can have bad pages, which SQLite notices. A row can have bad bytes, which show when it is
decoded; those who read such a row get a blank in its place, and go on.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from msgspec import json

from ..config import Config
from ..errors import DamageError, StoreError
from ..mail.excerpt import BLANK, Excerpt
from ..wording import plural
from . import files, schema
from .connect import connect, connect_file
from .database import Database
from .quarantine import unpack_held
from .records import Records
from .replica import DAMAGED, read_revision
from .salvage import salvage

_RECORDS = {"recent": "received", "quarantine": "held"}


def examine(config: Config) -> Iterator[str]:
    """A sentence for each damage. It reads the whole store."""
    for part in schema.PARTS:
        with closing(connect(config, part)) as db:
            try:
                with db.transaction(write=False):
                    _read_all(db)
                    yield from (f"{db.name}: {text}" for text in _garbled(db))
            except DamageError as error:
                yield str(error)


def mend(config: Config, may_lose_ledger: bool = False) -> Iterator[str]:
    """Says what it has done. Afterwards, the model may need a refit."""
    for part in schema.PARTS:
        with closing(connect(config, part)) as db:
            try:
                _read_all(db)
            except DamageError:
                db.close()
                yield _replace(Path(db.name), part, may_lose_ledger or part != "ledger")
            if part == "ledger" and _garbled_messages(db):
                with db.transaction(write=True):
                    lost = _settle_ledger(db)
                yield f"forgot {plural(lost, 'lesson')} whose text was damaged"


def save_sound(path: Path, copy: Database) -> bool:
    """Fill `copy` from a damaged file, and make it agree with itself. False if nothing is sound."""
    if not salvage(path, copy):
        return False
    if copy.part == "ledger":
        _settle_ledger(copy)
    elif copy.part in _RECORDS:
        Records(copy, _RECORDS[copy.part]).reindex()
    return True


def _read_all(db: Database) -> None:
    db.check()
    if db.part == "ledger":  # text that is no UTF-8 shows only when it is read
        for _ in db.pages("lessons", 2000):
            pass


def _garbled(db: Database) -> Iterator[str]:
    fix = "run: mailfilter rebuild"
    if db.part == "ledger":
        if read_revision(db).version == DAMAGED:
            yield f"the model's head is damaged; {fix}"
        sql = "SELECT id FROM lessons WHERE message IN (?)"
        if numbers := sorted(x for (x,) in db.among(sql, _garbled_messages(db))):
            yield f"the text of lesson {', '.join(map(str, numbers[:10]))} is damaged; {fix}"
    if db.part == "quarantine":
        for row in (row for rows in db.pages("held", 4) for row in rows):
            if not unpack_held(row[0], *row[2:]).sound:
                yield f"the held message {row[0]} is damaged; see `mailfilter quarantine show`"


def _garbled_messages(db: Database) -> list[int]:
    pages = db.pages("messages", 2000)
    return [x for rows in pages for x, data, _ in rows if Excerpt.unpack(data) is BLANK]


def _settle_ledger(db: Database) -> int:
    """After rows were lost. Returns how many more lessons that has cost."""
    db.among("DELETE FROM messages WHERE digest IN (?)", _garbled_messages(db))
    sql = "DELETE FROM lessons WHERE message NOT IN (SELECT digest FROM messages) RETURNING id"
    lost = len(db.query(sql))
    db.query("DELETE FROM messages WHERE digest NOT IN (SELECT message FROM lessons)")
    db.query(
        """UPDATE lessons SET status = 'in force' WHERE id IN (
        SELECT max(id) FROM lessons WHERE status != 'self-taught' GROUP BY message
        HAVING min(status) = 'dormant' AND max(status) = 'dormant')"""
    )
    nexts = "SELECT max(id) + 1 FROM lessons", "SELECT next FROM numbering"
    number, old = max(db.value(x) or 1 for x in nexts), read_revision(db)
    for table in ("numbering", "model", "changes", "undo"):
        db.query(f"DELETE FROM {table}")
    db.insert("numbering", [(number,)])
    # The weights that are left serve until the refit.
    head = old.position + 1, os.urandom(16), DAMAGED, json.encode(old.settings), b"{}", 0
    db.insert("model", [head])
    return lost


def _replace(path: Path, part: str, may_lose: bool) -> str:
    kept = path.with_name(f"{path.name}.damaged-{os.urandom(3).hex()}")
    with files.scratch(path) as draft, closing(sqlite3.connect(path)) as live:
        try:
            before = _changes(live) if path.stat().st_size else None
            with closing(connect_file(draft, part)) as copy, copy.transaction(write=True):
                found = save_sound(path, copy)
            if found:
                _overwrite(live, draft, kept, None if part == "recent" else before)
                return f"{path} was damaged: what was sound stays, and the old file is {kept.name}"
        except sqlite3.Error as error:
            raise StoreError(f"cannot mend {path}: {error}") from None
    if not may_lose:
        raise DamageError(f"nothing in {path} can be read; run: mailfilter restore BACKUP")
    for ending in ("-wal", "-shm", ""):  # nobody has it open, as nobody can
        if os.path.exists(f"{path}{ending}"):
            os.rename(f"{path}{ending}", f"{kept}{ending}")
    return f"nothing in {path} could be read; it is now {kept.name}"


def _changes(live: sqlite3.Connection) -> object:
    """Differs once another connection has written."""
    try:
        return live.execute("PRAGMA data_version").fetchone()
    except sqlite3.DatabaseError:
        return None


def _overwrite(live: sqlite3.Connection, draft: Path, kept: Path, before: object) -> None:
    """Through SQLite, so that it is one transaction for all who have the file open."""
    files.create(kept)
    with closing(sqlite3.connect(kept)) as old, closing(sqlite3.connect(draft)) as new:
        live.backup(old)
        if before not in (None, _changes(live)):
            kept.unlink()
            raise sqlite3.OperationalError("it is being written to; stop the daemon for a moment")
        new.backup(live)
