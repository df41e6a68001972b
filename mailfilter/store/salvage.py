"""Read what is sound in a damaged SQLite file.

A scan ends at the first bad page. So the keys of a table are gathered from both its ends and from
each of its indexes, and then each row is asked for by itself.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from . import schema
from .database import Database, Row

_KINDS = {"ROWKEY": int, "BIGINT": int, "FLOAT": float, "TEXT": str, "BYTEA": bytes}


def salvage(path: Path, target: Database) -> bool:
    """Copy the target's part. False if the file does not even say what it holds."""
    tables = schema.PARTS[target.part]
    if not path.stat().st_size:
        return False
    with closing(sqlite3.connect(path, isolation_level=None)) as source:
        if not tables.keys() <= {
            name for (name,) in _ask(source, "SELECT name FROM sqlite_master")
        }:
            return False
        source.execute("BEGIN")
        for table in tables:
            for row in _rows(source, table):
                target.insert(table, [row])
    return True


def _rows(source: sqlite3.Connection, name: str) -> Iterator[Row]:
    table = schema.TABLES[name]
    key = table.key if "," in table.key else "rowid"
    backward = ", ".join(f"{column} DESC" for column in key.split(", "))
    keys: set[Row] = set()
    for order in (key, backward, table.key, *table.indexes):
        keys.update(_ask(source, f"SELECT {key} FROM {name} ORDER BY {order}"))
    for values in keys:
        sql = f"SELECT * FROM {name} WHERE ({key}) = ({','.join('?' * len(values))})"
        yield from (row for row in _ask(source, sql, values) if _fits(table, row))


def _fits(table: schema.Table, row: Row) -> bool:
    return all(
        isinstance(value, _KINDS[word.rstrip("?")]) or (value is None and word.endswith("?"))
        for value, word in zip(row, table.types.values(), strict=True)
    )


def _ask(source: sqlite3.Connection, sql: str, values: Row = ()) -> Iterator[Row]:
    """As far as it gets."""
    with suppress(sqlite3.DatabaseError):
        yield from source.execute(sql, values)
