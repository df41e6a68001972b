"""Copy a store to one SQLite file and back, while it is in use and whichever database holds it."""

import os
from contextlib import closing
from pathlib import Path

from msgspec import structs

from ..config import Config
from ..errors import UserError
from . import files, schema
from .connect import connect
from .database import Database, SQLite
from .log import Log, read_head, write_head

_TRANSIENT = ("log", "nodes")
_PAGES = {"quarantine": 4, "recent": 20}  # rows at a time, where they are large


def backup(config: Config, path: Path) -> int:
    """Returns the number of lessons."""
    occupied = path.exists() and (not path.is_file() or path.stat().st_size)
    if occupied and not (path.is_file() and SQLite(path, "ledger", live=False).holds_parts()):
        raise UserError(f"{path} exists and is not an earlier backup: name a new file")
    with files.replacing(path) as draft:
        for part in schema.PARTS:
            with (
                closing(connect(config, part)) as live,
                closing(SQLite(draft, part, live=False)) as copy,
                live.transaction(write=False),
                copy.transaction(write=True),
            ):
                _copy(live, copy)
                if part == "ledger":
                    lessons = sum(read_head(live).sizes.values())
    return lessons


def restore(config: Config, path: Path, replace: bool) -> int:
    """Replace the ledger. Held and recent mail are added to what is there, so none is lost."""
    with closing(SQLite(path, "ledger", live=False)) as saved:
        path.open("rb").close()  # a missing or unreadable file is named as such
        if not saved.holds_parts():
            raise UserError(f"{path} is not a mailfilter backup")
        if saved.value("PRAGMA quick_check") != "ok":
            raise UserError(f"{path} is damaged; nothing was restored")
        log = Log(config)
        with closing(log.db), log.db.transaction(write=True):
            old = read_head(log.db)
            if old.sizes and not replace:
                lessons = sum(old.sizes.values())
                raise UserError(f"this would replace {lessons:,} lessons; add --yes to do so")
            for table in schema.PARTS["ledger"]:
                log.db.query(f"DELETE FROM {table}")
            _copy(saved, log.db)
            head = read_head(saved)
            position = max(old.position, head.position) + 1
            head = structs.replace(head, position=position, stamp=os.urandom(16))
            write_head(log.db, head)
            log.catch_up(None)  # leaves a snapshot, so that workers need not count
        log.ring(head.stamp)
    for part in ("quarantine", "recent"):
        with (
            closing(SQLite(path, part, live=False)) as saved,
            closing(connect(config, part)) as live,
            live.transaction(write=True),
        ):
            _copy(saved, live)
    return sum(head.sizes.values())


def _copy(source: Database, target: Database) -> None:
    for table, columns in schema.PARTS[source.part].items():
        if table in _TRANSIENT:
            continue
        key = columns.split()[0]
        order = f"ORDER BY {key} LIMIT {_PAGES.get(table, 2000)}"
        rows = source.query(f"SELECT * FROM {table} {order}")
        while rows:
            marks = ",".join("?" * len(rows[0]))
            target.many(f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT DO NOTHING", rows)
            rows = source.query(f"SELECT * FROM {table} WHERE {key} > ? {order}", rows[-1][0])
