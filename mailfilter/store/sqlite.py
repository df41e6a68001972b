"""The SQLite dialect."""

import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import StoreError
from . import database, files
from .database import Database, Row

# Rows to a statement. Each statement hands the interpreter's lock to other threads and waits to
# get it back; and only a few sizes occur, so that their compiled forms stay cached.
_ROWS_AT_ONCE = (256, 64, 16, 4, 1)
_ADVICE = {
    "SQLITE_BUSY": "another command is writing to it; try again when that has ended",
    "SQLITE_FULL": "free some disk space",
    "SQLITE_IOERR": "check the disk and its free space",
    "SQLITE_CORRUPT": "move it and its -wal and -shm files away, and restore a backup",
    "SQLITE_NOTADB": "move it and its -wal and -shm files away, and restore a backup",
    "SQLITE_CANTOPEN": "check its owner and mode with `mailfilter doctor`",
    "SQLITE_READONLY": "check its owner and mode with `mailfilter doctor`",
}


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    types = {"ROWKEY": "INTEGER", "BYTEA": "BLOB"}
    composite_key = " WITHOUT ROWID"  # saves an index
    contains = "instr({}, ?) > 0"

    def __init__(
        self, path: Path, part: str, prepare: Callable[[Database], None], live: bool = True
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

    def wait_for_locks(self, seconds: float) -> None:
        self.query(f"PRAGMA busy_timeout = {seconds * 1000:.0f}")

    def lock_schema(self) -> None:
        """A writer has the whole file."""

    def scrub(self) -> None:
        with suppress(StoreError):  # a long reader only puts this off until a later checkpoint
            self.wait_for_locks(1)
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            self.wait_for_locks(database.LOCK_TIMEOUT)

    def rewrite(self) -> None:
        self.query("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StoreError(f"another process keeps reading {self.name}; try again")

    def _connect(self) -> sqlite3.Connection:
        files.create(self.path)
        connection = sqlite3.connect(
            self.path, database.LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        # Recent mail is a convenience: it need not wait for the disk, nor be wiped from it.
        lasting = self.part != "recent"
        connection.execute(f"PRAGMA synchronous = {'FULL' if lasting else 'NORMAL'}")
        connection.execute(f"PRAGMA secure_delete = {'ON' if lasting else 'FAST'}")
        connection.execute("PRAGMA journal_size_limit = 16777216")
        connection.execute("PRAGMA page_size = 16384")
        if self._live:
            _retry(connection, "PRAGMA journal_mode = WAL")
        self._inode = self.path.stat().st_ino
        return connection

    def _open(self) -> Any:
        # What is written to a file that has been moved away or replaced, nobody would read.
        idle = self._connection and not self._connection.in_transaction
        if idle and not (self.path.exists() and self.path.stat().st_ino == self._inode):
            self.close()
        return super()._open()

    def _begin(self, write: bool, exclusive: bool) -> None:
        if write:
            _retry(self._open(), "BEGIN IMMEDIATE")
        else:
            self.query("BEGIN")

    def _cause(self, error: Exception) -> str:
        advice = _ADVICE.get("_".join(getattr(error, "sqlite_errorname", "").split("_")[:2]))
        return f"{error}; {advice}" if advice else str(error)


def _retry(connection: sqlite3.Connection, statement: str) -> None:
    """Run a statement that needs the write lock, waiting as long as the connection may.

    SQLite's own waiting asks ever less often, so newcomers overtake and a writer can starve.
    Here, whoever has waited longest asks most often.
    """
    (patience,) = connection.execute("PRAGMA busy_timeout").fetchone()
    connection.execute("PRAGMA busy_timeout = 0")
    started = time.monotonic()
    try:
        while True:
            try:
                connection.execute(statement)
                return
            except sqlite3.OperationalError as error:
                waited = time.monotonic() - started
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or waited * 1000 > patience:
                    raise
            time.sleep(0.002 + 0.04 / (1 + 4 * waited))
    finally:
        connection.execute(f"PRAGMA busy_timeout = {patience}")
