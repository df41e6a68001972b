"""Remove a person from the store. What others received or taught stays theirs."""

import re
from typing import NamedTuple

from ..mail.addresses import addresses_in
from ..mail.excerpt import Excerpt, take_excerpt
from ..store import mending
from ..store.ledger import Entry
from ..store.records import Query, Record
from . import quarantine, report_queue, teaching
from .site import Site

_ADDRESSED = re.compile(r"\n(?:to|cc):(.*)")


class Traces(NamedTuple):
    recent: list[Record]
    held: list[Record]
    lessons: list[Entry]
    facts: dict[str, int]  # by topic

    @property
    def counts(self) -> dict[str, int]:
        facts = self.facts.get
        return {
            "recent": len(self.recent),
            "held": len(self.held),
            "lessons": len(self.lessons),
            "senders": facts("listed", 0) + facts("taste", 0),
            "correspondents": facts("written", 0),
        }


def traces(site: Site, user: str) -> Traces:
    query, names = Query(recipient=user.rpartition("@")[0] or user), site.names_of(user)
    recent = [(x, y.digest) for x, y in site.recent.everything(query) if site.places(x, user)]
    held = [
        (x, take_excerpt(whole.message, site.config.subject_tags, delivered=False).digest)
        for x in site.quarantine.find(query)
        if site.places(x, user) and (whole := site.quarantine.get(x.id))
    ]
    # A lesson that belongs to no user is theirs if nobody else is known to have had the message.
    had = {digest for _, digest in recent + held}
    shared = {digest for x, digest in recent + held if _others(site, x, user).deliveries}
    candidates = {
        digest: excerpt.author.address
        for digest, excerpt in site.ledger.messages()
        if (digest in had or _only_for(site, excerpt, user)) and digest not in shared
    }
    theirs = list(candidates.keys() - _came_for_others(site, {*candidates.values()}, user))
    lessons = [x for x in site.ledger.on_messages(theirs) if not x.user]
    lessons += site.ledger.of_users(names)
    return Traces([x for x, _ in recent], [x for x, _ in held], lessons, site.people.owned(names))


def erase(site: Site, user: str) -> Traces:
    """If it is cut short, running it again does the rest."""
    names = site.names_of(user)
    site.tickets.revoke_all(user)
    report_queue.drop(report_queue.folder_of(site.config), names)
    found = traces(site, user)
    teaching.remove(site, [entry.number for entry in found.lessons])  # first: the mail finds them
    for record in found.held:
        quarantine.discard(site, record.id, user)
    site.recent.narrow([_others(site, record, user) for record in found.recent])
    site.people.erase(names)
    site.audit.erase(user)
    for part in (site.ledger, site.recent, site.quarantine, site.people):
        part.db.rewrite()
    for path in mending.kept_files(site.config):
        site.progress.note(f"warning: {path} is left from a repair, and is not changed")
    return found


def _others(site: Site, record: Record, user: str) -> Record:
    return record.only([at for at, x in enumerate(record.recipients) if site.user_of(x) != user])


def _came_for_others(site: Site, authors: set[str], user: str) -> set[int]:
    """The digests of their mail to others: lists send each recipient a copy of their own."""
    return {
        excerpt.digest
        for author in authors
        for record, excerpt in site.recent.everything(Query(sender=f"<{author}>"))
        if _others(site, record, user).deliveries
    }


def _only_for(site: Site, excerpt: Excerpt, user: str) -> bool:
    fields = _ADDRESSED.findall(excerpt.header)
    return {site.user_of(x) for field in fields for x in addresses_in(field)} == {user}
