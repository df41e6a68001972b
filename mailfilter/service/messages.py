"""The messages that a user names: files, mailboxes, an index, IMAP folders, or ids."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from ..mail.excerpt import take_excerpt
from ..sources.labelled import Item, Reader
from ..store.records import Record, is_id
from . import history
from .site import Site


class Names(Struct, kw_only=True):
    sources: Sequence[str] = ()
    ids: Sequence[str] = ()
    index: str | None = None
    label_column: str | None = None
    text_column: str | None = None


class Login(Struct):
    """For IMAP."""

    password_file: str | None = None
    ca_file: str | None = None
    from_the_start: bool = False  # and not only what is new


class Messages:
    def __init__(self, site: Site, names: Names, login: Login | None = None) -> None:
        """Without a `login`, IMAP is refused."""
        self._site, self._names, self._login = site, names, login
        self.records: dict[str, Record] = {}  # of those that were named by id
        self.skipped: dict[str, list[str]] = {}  # names, by the reason
        self.cursors: dict[str, str] = {}  # how far each IMAP folder has been read
        columns = names.label_column, names.text_column
        self.reader = Reader(self.skip, site.config.subject_tags, *columns)

    def read(self, label: str = "") -> Iterator[Item]:
        names, ids = self._names, []
        if names.index:
            yield from self.reader.labelled(Path(names.index))
        for source in names.sources:
            if self._login and source.startswith(("imap://", "imaps://")):
                yield from self._fetch(source, label, self._login)
            elif is_id(source) and not os.path.exists(source):
                ids.append(source)
            else:
                yield from self.reader.source(source, label)
        for name in [*ids, *names.ids]:
            record, excerpt = history.message(self._site, name)
            self.records[record.id] = record
            yield Item(record.id, label, excerpt)

    def skip(self, name: str, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(name)

    def _fetch(self, url: str, label: str, login: Login) -> Iterator[Item]:
        from ..sources.imap import Folder

        password_file = Path(login.password_file) if login.password_file else None
        folder = Folder(url, password_file, login.ca_file)
        key = f"{label} {folder.name}"
        for name, raw in folder.read(
            None if login.from_the_start else self._site.ledger.cursor(key)
        ):
            yield Item(name, label, take_excerpt(raw, self.reader.subject_tags))
        self.cursors[key] = folder.cursor
