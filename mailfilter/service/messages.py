"""The messages that a user names: files, mailboxes, an index, IMAP folders, or ids."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from ..mail.authentication import UNKNOWN, Authentication
from ..sources.labelled import Item, Reader
from ..store.ids import is_id
from ..store.records import Record
from . import history
from .site import Site

if TYPE_CHECKING:
    from ..sources.imap import Account


class Names(Struct, kw_only=True):
    sources: Sequence[str] = ()
    ids: Sequence[str] = ()
    lessons: Sequence[int] = ()
    index: str | None = None
    label_column: str | None = None
    text_column: str | None = None


class Login(Struct):
    """For IMAP."""

    password_file: str | None = None
    ca_file: str | None = None
    from_the_start: bool = False  # and not only what is new

    def account(self, url: str) -> "Account":
        from ..sources.imap import Account

        return Account(url, self.password_file, self.ca_file)

    def cursors(self, site: Site, purpose: str) -> Callable[[str], str | None]:
        return lambda name: None if self.from_the_start else site.ledger.cursor(f"{purpose} {name}")


class Skipped:
    """What was left out, by the reason: how many, and the first few."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.counts, self.examples = Counter[str](), dict[str, list[str]]()
        self._named = [name for name in named[:1000] if len(named) > 1 and os.path.isdir(name)]

    def __call__(self, name: str, reason: str) -> None:
        if (
            self._named
            and os.path.isdir(name)
            and any(os.path.samefile(name, x) for x in self._named)
        ):
            return  # it is read in its own turn
        self.counts[reason] += 1
        if self.counts[reason] <= 3:
            self.examples.setdefault(reason, []).append(name)


class Messages:
    def __init__(self, site: Site, names: Names, login: Login | None = None) -> None:
        """Without a `login`, IMAP is refused."""
        self._site, self._names, self._login = site, names, login
        self.records: dict[str, Record] = {}  # of those that were named by id
        self.skipped = Skipped(names.sources)
        self.cursors: dict[str, str] = {}  # how far each IMAP folder has been read
        config, columns = site.config, (names.label_column, names.text_column)
        self.reader = Reader(
            self.skipped,
            config.subject_tags,
            *columns,
            config.spam_labels,
            config.trusted_authserv_ids,
        )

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
            found = Authentication("fail", "fail") if excerpt.author.forged else UNKNOWN
            yield Item(record.id, label, excerpt, found)
        for entry in self._site.ledger.numbered(names.lessons) if names.lessons else ():
            excerpt = self._site.ledger.excerpts([entry.digest])[entry.digest]
            yield Item(f"lesson {entry.number}", label, excerpt)

    def _fetch(self, url: str, label: str, login: Login) -> Iterator[Item]:
        from ..sources.imap import ImapFolder

        with closing(login.account(url)) as account:
            folder = ImapFolder(account, account.named or "INBOX", login.cursors(self._site, label))
            keys = []
            for listed in folder.listing():
                if reason := self.reader.unfit(listed.marks, label):
                    self.skipped(f"{folder.name}:{listed.key}", reason)
                else:
                    keys.append(listed.key)
            for _, message in folder.read(keys):
                yield self.reader.item(message.name, label, message.raw)
        if folder.cursor:
            self.cursors[f"{label} {folder.name}"] = folder.cursor[1]
