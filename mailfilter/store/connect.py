"""Choose the database that the config names."""

from ..config import Config
from ..errors import missing_extra
from . import files
from .database import Database, SQLite


def connect(config: Config, part: str) -> Database:
    folder = files.state_folder(config.state)
    if not config.store:
        return SQLite(folder / f"{part}.db", part)
    try:
        from .postgres import Postgres
    except ImportError:
        raise missing_extra("postgres") from None
    return Postgres(config.store, part)
