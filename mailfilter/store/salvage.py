"""Read what is sound in a damaged SQLite file.

A scan ends at the first bad page. So the keys of a table are gathered from both its ends and from
each of its indexes, and then each row is asked for by itself.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from . import schema
from .database import Database, Row
from .sqlite import is_damage

_KINDS = {"ROWKEY": int, "BIGINT": int, "FLOAT": float, "TEXT": str, "BYTEA": bytes}


def open_damaged(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA writable_schema = ON")  # or a file that is cut short gives nothing
    return connection


def salvage(path: Path, target: Database) -> dict[str, int]:
    """Copy the target's part. Returns how many rows each table is known to have had, or nothing
    if the file does not even say what it holds."""
    tables = schema.PARTS[target.part]
    had: dict[str, int] = {}
    if not path.stat().st_size:
        return had
    with closing(open_damaged(path)) as source:
        if not all(list(_readable_rows(source, f"PRAGMA table_info({x})")) for x in tables):
            return had
        source.execute("BEGIN")
        for table in tables:
            had[table] = len(keys := _keys(source, table))
            for row in _rows(source, table, keys):
                target.insert(table, [row])
    return had


def _key(name: str) -> str:
    key = schema.TABLES[name].key
    return key if "," in key else "rowid"


def _keys(source: sqlite3.Connection, name: str) -> set[Row]:
    table, key = schema.TABLES[name], _key(name)
    backward = ", ".join(f"{column} DESC" for column in key.split(", "))
    keys: set[Row] = set()
    for order in (key, backward, table.key, *table.indexes):
        keys.update(_readable_rows(source, f"SELECT {key} FROM {name} ORDER BY {order}"))
    return keys


def _rows(source: sqlite3.Connection, name: str, keys: set[Row]) -> Iterator[Row]:
    table, key = schema.TABLES[name], _key(name)
    for values in keys:
        sql = f"SELECT * FROM {name} WHERE ({key}) = ({','.join('?' * len(values))})"
        yield from (row for row in _readable_rows(source, sql, values) if _fits(table, row))


def _fits(table: schema.Table, row: Row) -> bool:
    return all(
        isinstance(value, _KINDS[word.rstrip("?")]) or (value is None and word.endswith("?"))
        for value, word in zip(row, table.types.values(), strict=True)
    )


def _readable_rows(source: sqlite3.Connection, sql: str, values: Row = ()) -> Iterator[Row]:
    """As far as it gets."""
    try:
        yield from source.execute(sql, values)
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
