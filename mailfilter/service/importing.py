"""Learn from the folders that a site's users have sorted their mail into.

It may run again and again. A message is taught when it is first met and when its user has moved
it, so whatever a person has said of it in between stands.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ..errors import UserError
from ..mail.addresses import address_in
from ..mail.excerpt import take_excerpt
from ..mail.mime import Part, read_part
from ..mail.outgoing import Outgoing, outgoing
from ..sources.folders import Folder, find_folders
from ..sources.labelled import Item
from ..sources.roles import Roles
from ..store.edit import Labelled, leading
from ..store.ledger import Entry
from . import contacts, lessons, measuring, reporting, teaching
from .batch import Batch
from .messages import Login, Skipped
from .site import Site
from .survey import Surveyed, survey

SOURCE = "import"
LIMIT = 20_000  # of ham, of spam and of sent mail; more ham than this gains next to nothing


class Misfiled(NamedTuple):
    lesson: lessons.Shown
    name: str
    support: float


class Imported(NamedTuple):
    learned: teaching.Learned
    overruled: int  # a person has said otherwise of these
    correspondents: int
    held_out: measuring.HeldOut | None
    misfiled: list[Misfiled]


class _Found(NamedTuple):
    time: float
    place: int  # in the batch
    digest: int
    label: str
    user: str
    against_us: bool  # it lies elsewhere than our verdict put it


class Import:
    def __init__(self, site: Site, login: Login, source: str = SOURCE) -> None:
        self._site, self._login, self._source = site, login, source
        self._accounts = ExitStack()
        self.skipped = Skipped()
        self.folders: list[Surveyed] = []

    def close(self) -> None:
        self._accounts.close()

    def look(self, places: Sequence[str], roles: Roles, limit: int = LIMIT) -> None:
        """Fill `folders`. This changes nothing."""
        limit = min(limit, self._site.config.limits.lessons // 2)
        found = {_real(x.name): x for place in places for x in self._folders(place)}
        self.folders = survey(found.values(), roles, limit, self._site.progress)
        if not self.folders:
            nothing = f"found no Maildir, mbox or folder of messages in {', '.join(places)}"
            raise UserError("; ".join([nothing, *self.skipped.counts]))
        for pattern in sorted(roles.unused):
            self._site.progress.note(f"warning: no folder is called {pattern}")

    def learn(self, suspects: int) -> Imported:
        site = self._site
        site.refresh(to_config=True)
        batch, found, sent = self._read()
        found, news = self._undisputed(batch, found), []
        for at in range(0, len(found), teaching.PAGE):
            news += self._news(batch, found[at : at + teaching.PAGE])
        cursors = dict(
            x.folder.cursor for x in self.folders if x.folder.cursor and x.role != "unknown"
        )
        cursors = {f"{self._source} {name}": value for name, value in cursors.items()}
        facts = list(contacts.written(site.policy.senders, sent))
        site.people.add_new(facts, self._source)
        correspondents = len({fact for fact in facts if fact.topic == "written"})
        wanted = [x for x, state in zip(found, news, strict=True) if state in ("new", "moved")]
        moved = [x for x, state in zip(found, news, strict=True) if state == "moved" and x.user]
        filed = sorted({*wanted} - {*moved})
        learned = teaching.learn_pages(site, _pages(batch, filed), self._source, cursors)
        for user, page in _pages(batch, moved):  # a move is that user's report
            learned = learned.then(reporting.report(site, user, page, self._source).learned)
        learned = learned._replace(known=learned.known + news.count("known"))
        if not learned.labels:
            return Imported(learned, news.count("overruled"), correspondents, None, [])
        agreed = (
            batch[x.place] for x, state in zip(found, news, strict=True) if state != "overruled"
        )
        held_out = measuring.hold_out_newest(site, agreed, learned.tokens)
        misfiled = self._misfiled(batch, wanted, learned, suspects)
        return Imported(learned, news.count("overruled"), correspondents, held_out, misfiled)

    def _folders(self, place: str) -> Iterator[Folder]:
        if not place.startswith(("imap://", "imaps://")):
            return find_folders(place, self.skipped)
        account = self._accounts.enter_context(closing(self._login.account(place)))
        return iter(account.folders(self._login.cursors(self._site, self._source)))

    def _read(self) -> tuple[Batch, list[_Found], list[Outgoing]]:
        site = self._site
        batch, found, sent = Batch(site.config.state), [], []
        with site.progress.task("reading", sum(len(x.taken) for x in self.folders)) as tick:
            for own in self.folders:
                for key, message in own.folder.read(own.taken) if own.taken else ():
                    tick()
                    choice, top = own.taken[key], read_part(message.raw, 0, len(message.raw))
                    if choice.use == "sent":
                        sent.append(outgoing(top))
                    elif not choice.seen and _our_verdict(top) == choice.use:
                        self.skipped(message.name, "filed by our own verdict, and not yet read")
                    elif (excerpt := take_excerpt(message.raw, site.config.subject_tags)).empty:
                        self.skipped(message.name, "empty")
                    else:
                        against = _our_verdict(top) not in ("", choice.use)
                        about = choice.use, self._user(top, own.folder), against
                        found.append(_Found(choice.time, len(batch), excerpt.digest, *about))
                        batch.append(Item(message.name, choice.use, excerpt))
        return batch, sorted(found), sent

    def _user(self, top: Part, folder: Folder) -> str:
        user = address_in(top.field(b"delivered-to").decode(errors="replace")) or folder.user
        return user and self._site.user_of(user)

    def _undisputed(self, batch: Batch, found: list[_Found]) -> list[_Found]:
        ham, spam = ({x.digest for x in found if x.label == label} for label in ("ham", "spam"))
        disputed = ham & spam
        for each in found:
            if each.digest in disputed:
                self.skipped(
                    batch[each.place].name, "filed both as ham and as spam, so left as it was"
                )
        return [x for x in found if x.digest not in disputed]

    def _news(self, batch: Batch, found: Sequence[_Found]) -> list[str]:
        """Whether each is new, moved, known or overruled."""
        ledger = self._site.ledger
        digests = ledger.digests([batch[x.place].excerpt for x in found])
        histories = ledger.histories(digests)
        forgotten = set() if self._login.from_the_start else ledger.forgotten(digests)
        return [
            self._state(x, histories.get(digest, []), digest in forgotten)
            for x, digest in zip(found, digests, strict=True)
        ]

    def _state(self, found: _Found, history: list[Entry], forgotten: bool) -> str:
        if not history:
            return "overruled" if forgotten else "moved" if found.against_us else "new"
        own = [x for x in history if (x.source, x.user) == (self._source, found.user)]
        if own and own[-1].label != found.label:
            return "moved"
        label = leading(history).label
        if (label in self._site.config.spam_labels) != (found.label == "spam"):
            return "overruled"
        return "known" if own or label != found.label else "new"

    def _misfiled(
        self, batch: Batch, taught: Sequence[_Found], learned: teaching.Learned, most: int
    ) -> list[Misfiled]:
        if not learned.after.trained:
            return []
        site, places = self._site, {x.digest: x.place for x in taught}
        entries = [x for x in site.ledger.entries(self._source) if x.digest in places]
        support = lessons.suspects(site, entries, learned.tokens)
        return [
            Misfiled(shown, batch[places[shown.entry.digest]].name, support[shown.entry])
            for shown in lessons.show(site, list(support)[:most])
        ]


def _real(name: str) -> str:
    return name if "://" in name else os.path.realpath(name)


def _our_verdict(top: Part) -> str:
    """Learning this back from a folder that nobody has looked into would only echo ourselves."""
    if not top.field(b"x-mailfilter-id"):
        return ""
    return "spam" if top.field(b"x-spam-flag") else "ham"


def _pages(batch: Batch, found: Sequence[_Found]) -> Iterator[tuple[str, list[Labelled]]]:
    for user, own in groupby(sorted((x.user, x) for x in found), itemgetter(0)):
        items = (batch[x.place] for _, x in own)
        yield from ((user, page) for page in teaching.paged(items))
