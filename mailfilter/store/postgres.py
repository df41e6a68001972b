"""The PostgreSQL dialect. No text that leaves this module holds the password."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ..errors import UserError
from . import schema
from .database import Database, Row

_LOCK_SPACE = 0x6D66  # keeps our advisory locks apart from those of other programs
# A server that has vanished is noticed within about 20 seconds. The URL can override these.
_PATIENCE = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
    "application_name": "mailfilter",
}


class Postgres(Database):
    errors = (psycopg.Error,)
    types = {"ROWKEY": "BIGINT", "TEXT": 'TEXT COLLATE "C"'}
    contains = "position(? in {}) > 0"

    def __init__(self, url: str, part: str, prepare: Callable[[Database], None]) -> None:
        super().__init__(part, prepare)
        # libpq's complaints quote the URL, and it would take part of a password with a bare
        # @ or / in it for the host or the database.
        login = url.partition("://")[2].partition("?")[0].rpartition("@")[0]
        try:
            self._options: dict[str, Any] = _PATIENCE | conninfo_to_dict(url)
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

    def wait_for_locks(self, seconds: float) -> None:
        self.query(f"SET lock_timeout = {seconds * 1000:.0f}")

    def lock_schema(self) -> None:
        self.query(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, -1)")

    def scrub(self) -> None:
        """Left to the server's own vacuuming."""

    def rewrite(self) -> None:
        for table in schema.PARTS[self.part]:
            self.query(f"VACUUM FULL {table}")

    def _connect(self) -> Any:
        connection = psycopg.connect(autocommit=True, **self._options)
        connection.execute("SET default_transaction_isolation = 'read committed'")
        return connection

    def _dialect(self, sql: str) -> str:
        return sql.replace("?", "%s")

    def _begin(self, write: bool, exclusive: bool) -> None:
        self.query("BEGIN" if write else "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        if write and exclusive:
            lock = list(schema.PARTS).index(self.part)
            self.query(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {lock})")

    def _cause(self, error: Exception) -> str:
        cause = str(error).partition("\n")[0]
        password = self._options.get("password")
        return cause.replace(password, "***") if password else cause
