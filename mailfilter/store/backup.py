"""Copy a store to one SQLite file and back, while it is in use and whichever database holds it."""

import shutil
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..config import Config
from ..errors import DamageError, UserError
from . import damage, files, losses, mending, schema
from .connect import connect, connect_file
from .database import Database
from .records import Records
from .replica import Replica

_TRANSIENT = ("changes", "nodes")
_IN_EVERY_FORMAT = {"ledger", "recent", "quarantine"}


def backup(config: Config, path: Path, note: Callable[[str], None]) -> int:
    """Returns the number of lessons. Of a damaged store, it saves what is sound."""
    earlier = path.is_file() and _format(path)
    if path.exists() and not earlier and (not path.is_file() or path.stat().st_size):
        raise UserError(f"{path} exists and is not an earlier backup: name a new file")
    with files.replacing(path) as draft:
        faults = [text for part in schema.PARTS for text in _save(config, part, draft)]
        with closing(connect_file(draft, "ledger")) as saved:
            lessons, untaught = _lessons(saved), not saved.value("SELECT next FROM numbering")
            partial = bool(faults or mending.kept_files(config) or losses.noticed(config.state))
            saved.query(f"PRAGMA user_version = {int(partial)}")
        had = sum(n for (n,) in _peek(path, "SELECT count(*) FROM lessons")) if earlier else 0
        if had and untaught:
            raise UserError(
                f"{path} has lessons, and the store in {config.state} has never had any: "
                "restore that backup, or name a new file"
            )
        for text in faults:
            note(f"warning: only what is sound is saved, as {text}")
        was_whole = earlier and _peek(path, "PRAGMA user_version") == [(0,)]
        rows = sum(n for (n,) in _peek(draft, "SELECT count(*) FROM lessons"))
        if (partial and was_whole) or rows < had / 2:
            path.rename(spare := path.with_name(f"{path.name}.before-{time.time_ns() // 10**6}"))
            note(f"the earlier backup may have more, and is now {spare}")
    files.sync_folder(path.parent)
    return lessons


def _save(config: Config, part: str, draft: Path) -> list[str]:
    """Returns the damage that it met."""
    with closing(connect(config, part)) as live, closing(connect_file(draft, part)) as copy:
        try:
            with live.transaction(write=False), copy.transaction(write=True):
                live.check()
                _copy(live, copy)
                return list(damage.bad_rows(live))
        except DamageError as error:
            with copy.transaction(write=True):
                if not mending.save_sound(Path(live.name), copy) and part == "ledger":
                    raise
            return [str(error)]


def restore(config: Config, path: Path, replace: bool, note: Callable[[str], None]) -> int:
    """Replace the ledger. The other parts are added to what is there, so no mail is lost."""
    with _readable(config, path) as file:
        for line in mending.mend(config, "all"):
            note(line)
        with closing(connect_file(file, "ledger")) as saved:
            lessons = _restore_ledger(config, saved, replace)
        for part in schema.PARTS.keys() - {"ledger"}:
            with (
                closing(connect_file(file, part)) as saved,
                closing(connect(config, part)) as live,
                live.transaction(write=True),
            ):
                if part == "quarantine":
                    _make_way(saved, live)
                _copy(saved, live)
    losses.settle(config.state)
    return lessons


def _make_way(saved: Database, live: Database) -> None:
    """Remove the damaged held messages of which the backup has a sound copy."""
    rows = saved.among("SELECT * FROM held WHERE id IN (?)", damage.bad_held(live))
    Records(live, "held").delete([row[0] for row in rows if damage.is_sound(row)])


def _restore_ledger(config: Config, saved: Database, replace: bool) -> int:
    replica = Replica(config)
    with closing(replica.db) as db, db.transaction(write=True):
        if (lessons := _lessons(db)) and not replace:
            raise UserError(f"this would replace {lessons:,} lessons; add --yes to do so")
        for table in schema.PARTS["ledger"]:
            db.query(f"DELETE FROM {table}")
        _copy(saved, db)
        replica.catch_up()  # leaves a snapshot, so that workers need not count
    replica.announce()
    return _lessons(saved)


def _lessons(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM lessons WHERE status = 'in force'"))


@contextmanager
def _readable(config: Config, path: Path) -> Iterator[Path]:
    """A sound backup. One of an earlier format is copied, as opening it will migrate it."""
    path.open("rb").close()  # a missing or unreadable file is named as such
    if not (version := _format(path)):
        raise UserError(f"{path} is not a mailfilter backup")
    if _peek(path, "PRAGMA quick_check") != [("ok",)]:
        raise UserError(f"{path} is damaged; nothing was restored")
    if version >= schema.VERSION:
        yield path
        return
    with files.scratch(files.state_folder(config.state) / "restore.db") as copy:
        shutil.copyfile(path, copy)
        for part in schema.PARTS:  # all before any is restored, in case the disk fills up
            with closing(connect_file(copy, part)) as db:
                db.has_table("versions")
        yield copy


def _format(path: Path) -> int:
    """0 if it is no backup."""
    versions = dict(_peek(path, "SELECT part, version FROM versions"))
    return min(versions.values()) if versions.keys() >= _IN_EVERY_FORMAT else 0


def _peek(path: Path, sql: str) -> list[Any]:
    """Nothing, if the file cannot answer. Asking changes nothing in it."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as connection:
        return connection.execute(sql).fetchall()
    return []


def _copy(source: Database, target: Database) -> None:
    for table in schema.PARTS[source.part].keys() - _TRANSIENT:
        for rows in source.pages(table, 4 if table == "held" else 2000):
            # A sign-in may be revoked later, whereas a release stays done.
            kept = [row for row in rows if table != "tickets" or row[2] == "reserved"]
            target.insert(table, kept)
