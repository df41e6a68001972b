"""One connection to a part of the store. The dialects differ only here and in postgres.py."""

import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import StoreError, UserError
from . import files, schema

LOCK_TIMEOUT = 30  # seconds; longer than the import of 100,000 messages holds the lock
Row = tuple[Any, ...]


class Database:
    """Connects when first used, and again after a failure. For one thread at a time."""

    name: str  # safe to show
    errors: tuple[type[Exception], ...]
    types: dict[str, str]  # the schema's words in this dialect

    def __init__(self, part: str) -> None:
        self.part = part
        self._connection: Any = None

    def query(self, sql: str, *values: object) -> list[Row]:
        with self._guard():
            cursor = self._open().execute(self._dialect(sql), values)
            return list(cursor.fetchall()) if cursor.description else []

    def value(self, sql: str, *values: object) -> Any:
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        with self._guard():
            self._open().cursor().executemany(self._dialect(sql), rows)

    def among(self, sql: str, keys: Sequence[object]) -> Iterator[Row]:
        """Run a statement whose `IN (?)` stands for any number of keys."""
        for at in range(0, len(keys), 500):
            some = keys[at : at + 500]
            yield from self.query(sql.replace("(?)", f"({','.join('?' * len(some))})"), *some)

    @contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        """Writers take turns, so their changes commit in order. Readers see one moment."""
        for statement in self._begin(write):
            self.query(statement)
        try:
            yield
        except BaseException:
            self.close()  # which rolls back, whatever state the connection is in
            raise
        self.query("COMMIT")

    def scrub(self) -> None:
        """Leave no copy of deleted rows behind, as far as the database allows."""

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self.errors):
                connection.close()

    def _open(self) -> Any:
        if self._connection is None:
            self._connection = self._connect()
            if self._version() != schema.VERSION:
                with self.transaction(write=True):
                    self._create()
        return self._connection

    def _version(self) -> int | None:
        if not self._has_table("versions"):
            return None
        version: int | None = self.value("SELECT version FROM versions WHERE part = ?", self.part)
        if version is not None and version > schema.VERSION:
            self.close()
            raise UserError(
                f"{self.name} was written by a newer mailfilter (store format {version}; "
                f"this one reads {schema.VERSION}): upgrade mailfilter, or restore an older backup"
            )
        return version

    def _create(self) -> None:
        if self._version() is not None:  # another process came first
            return
        self.query("CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version INTEGER)")
        for table, columns in schema.PARTS[self.part].items():
            for word, ours in self.types.items():
                columns = columns.replace(word, ours)
            self.query(f"CREATE TABLE {table} ({columns})")
        for index, columns in schema.INDEXES[self.part].items():
            self.query(f"CREATE INDEX {index} ON {columns}")
        self.query("INSERT INTO versions VALUES (?, ?)", self.part, schema.VERSION)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            self.close()
            raise StoreError(f"cannot use {self.name}: {self._cause(error)}") from None

    def _dialect(self, sql: str) -> str:
        return sql

    def _connect(self) -> Any:
        raise NotImplementedError

    def _begin(self, write: bool) -> list[str]:
        raise NotImplementedError

    def _has_table(self, table: str) -> bool:
        raise NotImplementedError

    def _cause(self, error: Exception) -> str:
        raise NotImplementedError


class SQLite(Database):
    errors = (sqlite3.Error, OSError)
    types = {"ROWKEY": "INTEGER PRIMARY KEY", "BYTEA": "BLOB"}

    def __init__(self, path: Path, part: str, live: bool = True) -> None:
        super().__init__(part)
        self.path, self.name, self._live = path, str(path), live

    def scrub(self) -> None:
        with suppress(StoreError):  # a long reader only puts this off until a later checkpoint
            self.query("PRAGMA busy_timeout = 1000")
            self.query("PRAGMA wal_checkpoint(TRUNCATE)")
            self.query(f"PRAGMA busy_timeout = {LOCK_TIMEOUT * 1000}")

    def holds_parts(self) -> bool:
        """Whether this file has every part of a store. Asking creates nothing in it."""
        with suppress(sqlite3.Error), closing(sqlite3.connect(self.path)) as connection:
            parts = connection.execute("SELECT part FROM versions").fetchall()
            return {part for (part,) in parts} >= set(schema.PARTS)
        return False

    def _connect(self) -> sqlite3.Connection:
        files.create(self.path)
        connection = sqlite3.connect(
            self.path, timeout=LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
        )
        # Recent mail is a convenience: it need not wait for the disk, nor be wiped from it.
        lasting = self.part != "recent"
        connection.execute(f"PRAGMA synchronous = {'FULL' if lasting else 'NORMAL'}")
        connection.execute(f"PRAGMA secure_delete = {'ON' if lasting else 'FAST'}")
        connection.execute("PRAGMA journal_size_limit = 16777216")
        connection.execute("PRAGMA page_size = 16384")
        if self._live:
            _use_wal(connection)
        self._inode = self.path.stat().st_ino
        return connection

    def _open(self) -> Any:
        # What is written to a file that has been moved away or replaced, nobody would read.
        idle = self._connection and not self._connection.in_transaction
        if idle and not (self.path.exists() and self.path.stat().st_ino == self._inode):
            self.close()
        return super()._open()

    def _begin(self, write: bool) -> list[str]:
        return ["BEGIN IMMEDIATE" if write else "BEGIN"]

    def _has_table(self, table: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", table))

    def _cause(self, error: Exception) -> str:
        advice = {
            "SQLITE_BUSY": "another command is writing to it; try again when that has ended",
            "SQLITE_FULL": "free some disk space",
            "SQLITE_IOERR": "check the disk and its free space",
            "SQLITE_CORRUPT": "move it and its -wal and -shm files away, and restore a backup",
            "SQLITE_NOTADB": "move it and its -wal and -shm files away, and restore a backup",
            "SQLITE_CANTOPEN": "check its owner and mode with `mailfilter doctor`",
            "SQLITE_READONLY": "check its owner and mode with `mailfilter doctor`",
        }.get("_".join(getattr(error, "sqlite_errorname", "").split("_")[:2]))
        return f"{error}; {advice}" if advice else str(error)


def _use_wal(connection: sqlite3.Connection) -> None:
    # This switch does not wait for locks, and several processes may start at once.
    for _ in range(100):
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA journal_mode = WAL")
