"""The SQLite dialect."""

import os
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import DamageError, StoreError
from . import database, files, schema
from .database import Database, Row

# Rows to a statement. Each statement hands the interpreter's lock to other threads and waits to
# get it back; and only a few sizes occur, so that their compiled forms stay cached.
_ROWS_AT_ONCE = (256, 64, 16, 4, 1)
_PAGE_SIZE = "PRAGMA page_size = 16384"
_SMALL = 256  # pages, of which a new copy takes milliseconds
_DAMAGE = re.compile("Could not decode|no such (?:column|table)")
_MEND = (
    "`mailfilter rebuild` saves what is sound in it, and `mailfilter restore` puts a backup back"
)
_ADVICE = {
    "SQLITE_BUSY": "another command is writing to it; try again when that has ended",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_IOERR": "check the disk and its free space",
    "SQLITE_CANTOPEN": "check its owner and mode with `mailfilter doctor`",
    "SQLITE_READONLY": "check its owner and mode with `mailfilter doctor`",
}


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    types = {"ROWKEY": "INTEGER", "BYTEA": "BLOB"}
    composite_key = " WITHOUT ROWID"  # saves an index
    contains = "instr({}, ?) > 0"

    def __init__(
        self, path: Path, part: str, prepare: Callable[[Database], object], live: bool = True
    ) -> None:
        super().__init__(part, prepare)
        self.path, self.name, self._live = path, str(path), live

    def among(self, sql: str, keys: Sequence[object], *first: object) -> list[Row]:
        rows = []
        for at in range(0, len(keys), 500):
            some = keys[at : at + 500]
            rows += self.query(sql.replace("(?)", f"({','.join('?' * len(some))})"), *first, *some)
        return rows

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        at = 0
        for count in _ROWS_AT_ONCE:
            while len(some := rows[at : at + count]) == count:
                places = ",".join([f"({','.join('?' * len(some[0]))})"] * count)
                sql = f"INSERT INTO {table} VALUES {places} ON CONFLICT DO NOTHING"
                self.query(sql, *chain.from_iterable(some))
                at += count

    def has_table(self, table: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", table))

    def lock_schema(self) -> None:
        """A writer has the whole file."""

    def scrub(self, shrink: bool = False) -> None:
        with suppress(StoreError):  # a long reader only puts this off until a later checkpoint
            self.query("PRAGMA busy_timeout = 1000")
            pages, free = (self.value(f"PRAGMA {x}_count") for x in ("page", "freelist"))
            if shrink and (pages < _SMALL or free > pages / 2):
                self.query("VACUUM")
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            self.query(f"PRAGMA busy_timeout = {database.LOCK_TIMEOUT * 1000:.0f}")

    def check(self) -> None:
        if self.value("PRAGMA integrity_check(1)") != "ok":
            raise self._damaged("a page of it is not sound")
        for name, table in schema.PARTS[self.part].items():  # their names can be damaged too
            self.query(f"SELECT {', '.join(table.types)} FROM {name} LIMIT 0")

    def rewrite(self) -> None:
        self.query("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StoreError(f"another process keeps reading {self.name}; try again")

    def _connect(self) -> sqlite3.Connection:
        if self._live and not self.path.exists():
            self._create()
        elif self._live and self.part != "recent" and not self.path.stat().st_size:
            # SQLite would take it for a new one.
            raise DamageError(
                f"{self.name} is damaged: it is empty; run: mailfilter restore BACKUP"
            )
        connection = sqlite3.connect(
            self.path,
            database.LOCK_TIMEOUT,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=32,  # each length of a list makes another, of up to 100 KB
        )
        # Recent mail is a convenience, and need not wait for the disk.
        connection.execute(f"PRAGMA synchronous = {'NORMAL' if self.part == 'recent' else 'FULL'}")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute("PRAGMA journal_size_limit = 16777216")
        connection.execute(_PAGE_SIZE)
        if self._live:
            _retry(connection, "PRAGMA journal_mode = WAL", database.LOCK_TIMEOUT)
        self._inode = self.path.stat().st_ino
        return connection

    def _create(self) -> None:
        """It appears with its first page, so an empty file is always a damaged one."""
        with files.scratch(self.path) as draft:
            with closing(sqlite3.connect(draft)) as connection:
                connection.executescript(f"{_PAGE_SIZE}; PRAGMA journal_mode = WAL")
            try:
                os.link(draft, self.path)
            except OSError:  # another process came first, or this file system has no links
                if not self.path.exists():
                    draft.rename(self.path)

    def _open(self) -> Any:
        # Nobody would read what is written to a file that has been moved, replaced or emptied.
        if self._connection and not self._connection.in_transaction and not self._is_in_place():
            self.close()
        return super()._open()

    def _is_in_place(self) -> bool:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return False
        return status.st_ino == self._inode and (status.st_size > 0 or not self._live)

    def _begin(self, write: bool, exclusive: bool, wait: float) -> None:
        if write:
            _retry(self._open(), "BEGIN IMMEDIATE", wait)
        else:
            self.query("BEGIN")

    def _failure(self, error: Exception) -> StoreError:
        if is_damage(error):
            return self._damaged(str(error).partition(" with text")[0])
        name = _kind(error)
        advice = f"; {_ADVICE[name]}" if name in _ADVICE else ""
        return StoreError(f"cannot use {self.name}: {error}{advice}")

    def _damaged(self, how: str) -> DamageError:
        return DamageError(f"{self.name} is damaged: {how}; {_MEND}")


def is_damage(error: Exception) -> bool:
    return _kind(error) in ("SQLITE_CORRUPT", "SQLITE_NOTADB") or bool(_DAMAGE.search(str(error)))


def _kind(error: Exception) -> str:
    return "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])


def _retry(connection: sqlite3.Connection, statement: str, wait: float) -> None:
    """Run a statement that needs the write lock, waiting so many seconds for it.

    SQLite's own waiting asks ever less often, so newcomers overtake and a writer can starve.
    Here, whoever has waited longest asks most often.
    """
    connection.execute("PRAGMA busy_timeout = 0")
    started = time.monotonic()
    try:
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or waited > wait:
                    raise
            time.sleep(0.002 + 0.04 / (1 + 4 * waited))
    finally:
        connection.execute(f"PRAGMA busy_timeout = {database.LOCK_TIMEOUT * 1000:.0f}")
