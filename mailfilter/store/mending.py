"""Put what is sound in the place of a damaged part of the store. The old file is kept."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from ..config import Config
from ..errors import DamageError, StoreError
from ..wording import plural
from . import damage, database, files, schema
from .connect import connect, connect_file
from .database import Database
from .records import Records
from .replica import DAMAGED, read_revision, write_revision
from .salvage import open_damaged, salvage
from .state import Revision

# The table whose rows a user would miss, and what they are.
_CONTENTS = {
    "ledger": ("lessons", "stored lesson"),
    "recent": ("received", "recent message"),
    "quarantine": ("held", "held message"),
    "people": ("contacts", "known sender"),
}
# How much of the ledger a mending may give up. The first is for one that nobody has asked for,
# which leaves the other parts alone.
MayLose = Literal["half", "most", "all"]


class Saved(NamedTuple):
    """Of a part's contents."""

    left: int
    lost: int
    exact: bool  # or more may be lost

    def within(self, may_lose: MayLose) -> bool:
        if may_lose == "half":
            return self.exact and self.lost <= self.left
        return may_lose == "all" or bool(self.left) or (self.exact and not self.lost)

    def loss(self, noun: str) -> str:
        if self.exact:
            return f"{self.lost:,} of {plural(self.left + self.lost, noun)}"
        return f"all but {plural(self.left, noun)}"


def mend(config: Config, may_lose: MayLose) -> Iterator[str]:
    """Says what it has done. Afterwards, the model may need a refit."""
    for part in ["ledger"] if may_lose == "half" else schema.PARTS:
        with closing(connect(config, part)) as db:
            try:
                damage.check_pages(db)
            except DamageError:
                db.close()
                yield _replace(Path(db.name), part, may_lose if part == "ledger" else "all")
            if part == "ledger" and damage.bad_messages(db):
                with db.transaction(write=True):
                    lost = _settle_ledger(db)
                yield f"forgot {plural(lost, 'lesson')} whose text was damaged"


def kept_files(config: Config) -> list[Path]:
    return sorted(Path(config.state).glob("*.db.damaged-*"))


def save_sound(path: Path, copy: Database) -> Saved | None:
    """Fill `copy` from a damaged file, and make it agree with itself.

    None if the file does not even say what it holds.
    """
    if not (had := salvage(path, copy)):
        return None
    table = _CONTENTS[copy.part][0]
    if copy.part == "ledger":
        _settle_ledger(copy)
    elif copy.part != "people":
        Records(copy, table).reindex()
    left = copy.value(f"SELECT count(*) FROM {table}")
    return Saved(left, had[table].rows - left, had[table].exact)


def _settle_ledger(db: Database) -> int:
    """After rows were lost. Returns how many more lessons that has cost."""
    db.among("DELETE FROM messages WHERE digest IN (?)", damage.bad_messages(db))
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
    for table in ("numbering", "changes", "undo"):
        db.query(f"DELETE FROM {table}")
    db.insert("numbering", [(number,)])
    # The weights that are left serve until the refit.
    write_revision(db, Revision(old.position + 1, os.urandom(16), DAMAGED, old.settings))
    return lost


def _replace(path: Path, part: str, may_lose: MayLose) -> str:
    kept = path.with_name(f"{path.name}.damaged-{os.urandom(3).hex()}")
    restore = "run `mailfilter restore BACKUP`, or delete the file to start afresh"
    with files.scratch(path) as draft, closing(open_damaged(path)) as watcher:
        try:
            before = _changes(watcher) if path.stat().st_size else None
            with closing(connect_file(draft, part)) as copy, copy.transaction(write=True):
                saved = save_sound(path, copy)
            if saved:
                lost = saved.loss(_CONTENTS[part][1])
                if not saved.within(may_lose):
                    raise DamageError(f"{path} is damaged, and has lost {lost}; {restore}")
                # Recent mail is always being written, and must not outlast its time in a copy.
                if part == "recent":
                    _overwrite(path, draft, lambda: True)
                    return f"{path} was damaged, and has lost {lost}"
                _keep(watcher, kept)
                _overwrite(path, draft, lambda: _changes(watcher) == before)
                return f"{path} was damaged, and has lost {lost}; the old file is {kept.name}"
        except sqlite3.Error as error:
            kept.unlink(missing_ok=True)
            raise StoreError(f"cannot mend {path}: {error}") from None
    if may_lose != "all":
        raise DamageError(f"nothing in {path} can be read; {restore}")
    for ending in ("-wal", "-shm", ""):  # nobody has it open, as nobody can
        if os.path.exists(f"{path}{ending}"):
            os.rename(f"{path}{ending}", f"{kept}{ending}")
    return (
        f"nothing in {path} could be read, and it is now {kept.name}; "
        f"`mailfilter restore BACKUP` brings its {_CONTENTS[part][1]}s back"
    )


def _changes(watcher: sqlite3.Connection) -> object:
    """Differs once another connection has written."""
    try:
        return watcher.execute("PRAGMA data_version").fetchone()
    except sqlite3.DatabaseError:
        return None


def _keep(live: sqlite3.Connection, path: Path) -> None:
    files.create(path)
    with closing(sqlite3.connect(path)) as copy:
        live.backup(copy)


def _overwrite(path: Path, draft: Path, unchanged: Callable[[], bool]) -> None:
    """Through SQLite, so that it is one transaction for all who have the file open."""
    deadline = time.monotonic() + database.LOCK_TIMEOUT

    def after_page(status: int, left: int, total: int) -> None:
        waiting = status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
        # With the first page we hold the write lock, so nothing can come after this test.
        if time.monotonic() > deadline if waiting else (left == total - 1 and not unchanged()):
            raise sqlite3.OperationalError("it is being written to; stop the daemon for a moment")

    with closing(sqlite3.connect(draft)) as new, closing(open_damaged(path)) as live:
        new.backup(live, pages=1, progress=after_page)
