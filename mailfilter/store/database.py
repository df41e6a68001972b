"""One connection to a part of the store. The dialects differ only in sqlite.py and postgres.py."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ..errors import StoreError
from . import schema

LOCK_TIMEOUT = 30  # seconds; longer than the import of 100,000 messages holds the lock
UPGRADE_TIMEOUT = 300  # for another process to migrate or refit a large store
Row = tuple[Any, ...]


class Database(ABC):
    """Connects when first used, and again after a failure. For one thread at a time."""

    name: str  # safe to show
    errors: tuple[type[Exception], ...]
    types: dict[str, str]  # the schema's words in this dialect
    composite_key = ""  # what follows the columns of a table that has one
    contains: str  # the test of whether the column {} holds the bytes ?

    def __init__(self, part: str, prepare: "Callable[[Database], object]") -> None:
        self.part = part
        self._prepare = prepare  # called on each new connection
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

    def pages(self, table: str, size: int) -> Iterator[list[Row]]:
        """A whole table, in the order of its key."""
        key, columns = schema.TABLES[table].key, list(schema.TABLES[table].types)
        places = [columns.index(name) for name in key.split(", ")]
        select, order = f"SELECT {', '.join(columns)} FROM {table}", f"ORDER BY {key} LIMIT {size}"
        after = f"{select} WHERE ({key}) > ({','.join('?' * len(places))}) {order}"
        rows = self.query(f"{select} {order}")
        while rows:
            yield rows
            rows = self.query(after, *(rows[-1][at] for at in places))

    def create(self, name: str) -> None:
        """Make a table of the schema, with its indexes."""
        table, columns = schema.TABLES[name], []
        for column, word in table.types.items():
            kind = self.types.get(word.rstrip("?"), word.rstrip("?"))
            columns.append(f"{column} {kind}{'' if word.endswith('?') else ' NOT NULL'}")
        options = self.composite_key if "," in table.key else ""
        self.query(
            f"CREATE TABLE {name} ({', '.join(columns)}, PRIMARY KEY ({table.key})){options}"
        )
        for index in table.indexes:
            self.query(f"CREATE INDEX {name}_on_{index.replace(', ', '_')} ON {name} ({index})")

    @contextmanager
    def transaction(
        self, write: bool, exclusive: bool = True, wait: float | None = None
    ) -> Iterator[None]:
        """Readers see one moment. Exclusive writers take turns, so they commit in order.

        `wait` is how many seconds it waits for its turn, if not LOCK_TIMEOUT.
        """
        with self._guard():
            self._begin(write, exclusive, wait or LOCK_TIMEOUT)
        try:
            yield
        except BaseException:
            self.close()  # which rolls back, whatever state the connection is in
            raise
        self.query("COMMIT")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(*self.errors):
                connection.close()

    @abstractmethod
    def among(self, sql: str, keys: Sequence[object], *first: object) -> list[Row]:
        """Run a statement that ends in `IN (?)`, which stands for any number of keys."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[Sequence[object]]) -> None:
        """Add whole rows, except those whose key is there already."""

    @abstractmethod
    def has_table(self, table: str) -> bool: ...

    @abstractmethod
    def lock_schema(self) -> None:
        """Within a writing transaction, keep others from creating the tables that parts share."""

    @abstractmethod
    def scrub(self, shrink: bool = False) -> None:
        """Leave no copy of deleted rows behind, as far as the database allows."""

    @abstractmethod
    def check(self) -> None:
        """Raise DamageError if its files are not sound. Reads them all."""

    @abstractmethod
    def rewrite(self) -> None:
        """Make the part's files anew, without what was ever deleted. Slow, and holds up others."""

    def _open(self) -> Any:
        if self._connection is None:
            self._connection = self._connect()
            try:
                self._prepare(self)
            except BaseException:
                self.close()
                raise
        return self._connection

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            self.close()
            raise self._failure(error) from None

    def _dialect(self, sql: str) -> str:
        return sql

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _begin(self, write: bool, exclusive: bool, wait: float) -> None: ...

    @abstractmethod
    def _failure(self, error: Exception) -> StoreError: ...
