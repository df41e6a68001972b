"""Open a part of the store, and bring it to the present format.

Each part is created or migrated in one transaction, by whichever process comes first. The others
wait for it.
"""

from functools import partial
from pathlib import Path

from ..config import Config
from ..errors import StoreError, UserError, missing_extra
from . import files, schema
from .database import UPGRADE_TIMEOUT, Database
from .losses import Mark
from .sqlite import SQLite

SLOWEST_QUERY = 4  # times what a message waits for the store


def connect(config: Config, part: str) -> Database:
    folder = files.state_folder(config.state)
    prepare = partial(_prepare_live, folder)
    if not config.store:
        return SQLite(folder / f"{part}.db", part, prepare)
    try:
        from .postgres import Postgres
    except ImportError:
        raise missing_extra("postgres") from None
    return Postgres(config.store, part, prepare, SLOWEST_QUERY * config.limits.store_timeout)


def connect_file(path: Path, part: str) -> Database:
    """To a part of a backup."""
    return SQLite(path, part, _prepare, live=False)


def _prepare_live(folder: Path, db: Database) -> None:
    mark = Mark(folder, db.part, "SQLite" if isinstance(db, SQLite) else db.name)
    mark.opened(created=_prepare(db) is None)


def _prepare(db: Database) -> int | None:
    """Returns the format that it had."""
    found = _version(db)
    if found == schema.VERSION:
        return found
    try:
        with db.transaction(write=True, wait=UPGRADE_TIMEOUT if found else None):
            _upgrade(db)
    except StoreError as error:
        if not found:
            raise
        raise StoreError(f"{error}; it stays whole, in store format {found}") from None
    if found:
        db.scrub()  # or the write-ahead log would stay as large as the store
    return found


def _upgrade(db: Database) -> None:
    found = _version(db)  # another process may have come first
    if found is None:
        db.lock_schema()
        db.query("CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version INTEGER)")
        for table in schema.PARTS[db.part]:
            db.create(table)
        db.query("INSERT INTO versions VALUES (?, ?)", db.part, schema.VERSION)
    elif found == 1:
        from .format1 import migrate

        migrate(db)
        db.query("UPDATE versions SET version = 2 WHERE part = ?", db.part)


def _version(db: Database) -> int | None:
    if not db.has_table("versions"):
        return None
    version: int | None = db.value("SELECT version FROM versions WHERE part = ?", db.part)
    if version is not None and version > schema.VERSION:
        raise UserError(
            f"{db.name} was written by a newer mailfilter (store format {version}; "
            f"this one reads {schema.VERSION}): upgrade mailfilter, or restore an older backup"
        )
    return version
