"""Read what is sound in a damaged SQLite file.

A scan ends at the first bad page. So the keys of a table are gathered from both its ends and from
each of its indexes, and then each row is asked for by itself. Rows that a bad page above them has
cut off are found by trying each leaf page of the file.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from . import files, schema
from .database import Database, Row
from .sqlite import is_damage

_KINDS = {"ROWKEY": int, "BIGINT": int, "FLOAT": float, "TEXT": str, "BYTEA": bytes}
_RECOGNISABLE = ("messages", "lessons", "held")  # no other rows in their files have their types
_POINT_AT = """UPDATE sqlite_master SET rootpage = {} WHERE name = 'leaf';
    PRAGMA writable_schema = RESET; PRAGMA writable_schema = ON"""
_LEAF = b"\x0d"  # the first byte of such a page of a table: sqlite.org/fileformat.html §1.6


def open_damaged(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(path, isolation_level=None)
    connection.execute("PRAGMA writable_schema = ON")  # or a file that is cut short gives nothing
    return connection


class Had(NamedTuple):
    rows: int
    exact: bool  # or it had at least so many


def salvage(path: Path, target: Database) -> dict[str, Had]:
    """Copy the target's part. Returns how many rows each table had, or nothing if the file does
    not even say what it holds."""
    tables = schema.PARTS[target.part]
    had: dict[str, Had] = {}
    if not path.stat().st_size:
        return had
    with closing(open_damaged(path)) as source:
        if not all(list(_readable_rows(source, f"PRAGMA table_info({x})")) for x in tables):
            return had
        source.execute("BEGIN")
        for table in tables:
            keys, exact = _keys(source, table)
            had[table] = Had(len(keys), exact)
            for row in _rows(source, table, keys):
                target.insert(table, [row])
            if table in _RECOGNISABLE and not (exact and _count(target, table) == len(keys)):
                for rows in _strays(source, path, table):
                    target.insert(table, rows)
    return had


def _count(db: Database, table: str) -> int:
    return int(db.value(f"SELECT count(*) FROM {table}"))


def _strays(source: sqlite3.Connection, path: Path, table: str) -> Iterator[list[Row]]:
    """Rows that their keys no longer lead to. Whole ones come first."""
    yield from _leaves(source, path, schema.TABLES[table])
    if table == "lessons":
        yield _lessons_in_indexes(source)


def _key(name: str) -> str:
    key = schema.TABLES[name].key
    return key if "," in key else "rowid"


def _keys(source: sqlite3.Connection, name: str) -> tuple[set[Row], bool]:
    """And whether any scan came to its end, so that they are all."""
    table, key = schema.TABLES[name], _key(name)
    backward = ", ".join(f"{column} DESC" for column in key.split(", "))
    keys, complete = set[Row](), False
    for order in (key, backward, table.key, *table.indexes):
        with _until_damage():
            keys.update(source.execute(f"SELECT {key} FROM {name} ORDER BY {order}"))
            complete = True
    return keys, complete


def _rows(source: sqlite3.Connection, name: str, keys: set[Row]) -> Iterator[Row]:
    table, key = schema.TABLES[name], _key(name)
    for values in keys:
        sql = f"SELECT * FROM {name} WHERE ({key}) = ({','.join('?' * len(values))})"
        yield from (row for row in _readable_rows(source, sql, values) if _fits(table, row))


def _leaves(source: sqlite3.Connection, path: Path, table: schema.Table) -> Iterator[list[Row]]:
    """The rows of that kind on each leaf. Deleted ones do not return, as they were overwritten.

    SQLite reads them for us: in a copy, each leaf in turn is made the root of a new table.
    """
    kinds = {name: " INTEGER PRIMARY KEY" for name, x in table.types.items() if x == "ROWKEY"}
    columns = ", ".join(name + kinds.get(name, "") for name in table.types)
    with files.scratch(path) as draft, draft.open("rb") as file, _until_damage():
        with closing(sqlite3.connect(draft)) as copy:
            source.backup(copy)
        with closing(open_damaged(draft)) as copy:
            size = copy.execute("PRAGMA page_size").fetchone()[0]
            copy.execute("PRAGMA synchronous = OFF")
            entry = "INSERT INTO sqlite_master VALUES ('table', 'leaf', 'leaf', 0, ?)"
            copy.execute(entry, [f"CREATE TABLE leaf ({columns})"])
            for page in range(2, draft.stat().st_size // size + 1):
                if os.pread(file.fileno(), 1, (page - 1) * size) == _LEAF:
                    copy.executescript(_POINT_AT.format(page))
                    yield [x for x in _readable_rows(copy, "SELECT * FROM leaf") if _fits(table, x)]


def _lessons_in_indexes(source: sqlite3.Connection) -> list[Row]:
    """Between them, they repeat all that the model needs of a lesson."""
    table, known = schema.TABLES["lessons"], dict[int, dict[str, object]]()
    for index in table.indexes:
        sql = f"SELECT id, {index} FROM lessons ORDER BY {index}"
        for number, *values in _readable_rows(source, sql):
            lesson = known.setdefault(number, {"owner": "", "origin": ""})
            lesson.update(zip(index.split(", "), values, strict=True))
    rows = (tuple(map(lesson.get, table.types)) for lesson in known.values())
    return [row for row in rows if _fits(table, row)]


def _fits(table: schema.Table, row: Row) -> bool:
    return all(
        isinstance(value, _KINDS[word.rstrip("?")]) or (value is None and word.endswith("?"))
        for value, word in zip(row, table.types.values(), strict=True)
    )


def _readable_rows(source: sqlite3.Connection, sql: str, values: Row = ()) -> Iterator[Row]:
    with _until_damage():
        yield from source.execute(sql, values)


@contextmanager
def _until_damage() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
