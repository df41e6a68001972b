"""The PostgreSQL dialect. No text that leaves this module holds the password.

Nothing outlasts a transaction, neither a setting nor a prepared statement, so a pooler may hand the
next one to another connection.
"""

import os
import ssl
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..errors import StoreError, UserError
from . import schema
from .database import Database, Row
from .narrow_text import escape_beyond

_LOCK_SPACE = 0x6D66  # keeps our advisory locks apart from those of other programs
# A server that has vanished is noticed within about 20 seconds. The URL can override these.
_DEFAULTS = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "application_name": "mailfilter",
}


_REWRITE_SECONDS = 3600


class _Connection(psycopg.Connection[Any]):
    """A frozen server's kernel keeps the connection alive, so each answer has a deadline."""

    seconds = 0.0

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        started = monotonic()
        try:
            return super().wait(gen, interval, timeout or self.seconds)
        except psycopg.OperationalError:
            if monotonic() < started + self.seconds:
                raise
            raise psycopg.OperationalError(
                f"it has not answered for {self.seconds:g} seconds"
            ) from None


class Postgres(Database):
    errors = (psycopg.Error,)
    types = {"ROWKEY": "BIGINT", "TEXT": 'TEXT COLLATE "C"'}
    contains = "position(? in {}) > 0"

    def __init__(
        self, url: str, part: str, prepare: Callable[[Database], object], seconds: float
    ) -> None:
        super().__init__(part, prepare)
        self._seconds = seconds
        # libpq's complaints quote the URL, and it would take part of a password with a bare
        # @ or / in it for the host or the database.
        login = url.partition("://")[2].partition("?")[0].rpartition("@")[0]
        try:
            self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(url)
            self._options["client_encoding"] = "utf8"
            readable = "@" not in login and "/" not in login
            readable &= "@" not in f"{self._options.get('host')}{self._options.get('port')}"
            readable &= unquote(login).count(":") == 0 or "password" in self._options
        except psycopg.Error:
            readable = False
        if not readable:
            raise UserError(
                "store: cannot read the postgresql:// URL; percent-encode @ / ? and % in a password"
            )
        place = ":".join(str(self._options[k]) for k in ("host", "port") if k in self._options)
        self.name = f"postgresql://{place}/{self._options.get('dbname', '')}"

    def among(self, sql: str, keys: Sequence[object], *first: object) -> list[Row]:
        return self.query(sql.replace("IN (?)", "= ANY(?)"), *first, list(keys)) if keys else []

    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        words = (word.rstrip("?") for word in schema.TABLES[table].types.values())
        arrays = ", ".join(f"%b::{word.replace('ROWKEY', 'BIGINT')}[]" for word in words)
        sql = f"INSERT INTO {table} SELECT * FROM unnest({arrays}) ON CONFLICT DO NOTHING"
        for at in range(0, len(rows), 2000):
            self.query(sql, *map(list, zip(*rows[at : at + 2000], strict=True)))

    def has_table(self, table: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.query(sql, table))

    def lock_schema(self) -> None:
        self.query(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, -1)")

    def scrub(self, shrink: bool = False) -> None:
        """Left to the server's own vacuuming."""

    def check(self) -> None:
        """Left to the server's own checksums."""

    def rewrite(self) -> None:
        for table in schema.PARTS[self.part]:
            self._slow_query(f"VACUUM FULL {table}", _REWRITE_SECONDS)

    def _connect(self) -> Any:
        options: dict[str, Any] = self._options | _authorities(self._options)
        connection = _Connection.connect(autocommit=True, prepare_threshold=None, **options)
        try:  # a pooler takes connections for a server that is frozen
            connection.seconds = float(options["connect_timeout"]) or self._seconds
            encoding = connection.execute("SHOW server_encoding").fetchall()[0][0]
        except BaseException:
            connection.close()
            raise
        connection.seconds = self._seconds
        if encoding not in ("UTF8", "SQL_ASCII"):
            with suppress(LookupError):
                escape_beyond(encoding, connection.adapters)
        return connection

    def _dialect(self, sql: str) -> str:
        return sql.replace("?", "%s")

    def _begin(self, write: bool, exclusive: bool, wait: float) -> None:
        level = "READ COMMITTED" if write else "REPEATABLE READ READ ONLY"
        sql = f"BEGIN ISOLATION LEVEL {level}; SET LOCAL lock_timeout = {wait * 1000:.0f}"
        if write and exclusive:
            lock = list(schema.PARTS).index(self.part)
            sql += f"; SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {lock})"
        self._slow_query(sql, wait if write and exclusive else 0)

    def _slow_query(self, sql: str, seconds: float) -> None:
        with self._guard():
            connection = self._open()
        connection.seconds += seconds
        self.query(sql)  # a failure ends the connection
        connection.seconds = self._seconds

    def _failure(self, error: Exception) -> StoreError:
        cause = str(error).partition("\n")[0]
        if password := self._options.get("password"):
            cause = cause.replace(password, "***")
        if "certificate verify failed" in cause:
            cause += "; add &sslrootcert=FILE to the URL, if the system does not know its authority"
        return StoreError(f"cannot use {self.name}: {cause}")


def _authorities(options: dict[str, Any]) -> dict[str, str]:
    """libpq looks only in a home folder, which the service lacks; psycopg's own copy of it does
    not know where the system's authorities are."""
    mode = options.get("sslmode") or os.environ.get("PGSSLMODE")
    named = options.get("sslrootcert") or os.environ.get("PGSSLROOTCERT")
    own = named or os.path.exists(os.path.expanduser("~/.postgresql/root.crt"))
    system = ssl.get_default_verify_paths().cafile
    if system and (named == "system" or (mode == "verify-full" and not own)):
        return {"sslrootcert": system, "sslmode": "verify-full"}
    return {}
