"""Keeps what is known of senders: the lists, and whom the users write to."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ..errors import UserError
from ..judging.contacts import Contacts, Fact, sent_subject
from ..judging.resemblance import name_key
from ..judging.senders import Senders, pattern, subjects
from ..mail.excerpt import Excerpt
from ..mail.outgoing import Outgoing
from ..store.people import MAX_LISTED, People, Stated
from .site import Site

RELOAD_SECONDS = 86400  # which is when facts that have expired leave the memory

_PATTERN = re.compile(r"(?:[^\s@<>,;]+@|\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*")
_USER = re.compile(r"(?:\"[^\"\r\n]+\"|[^\s@<>,;]+)(?:@[^\s@<>,;]+)?")


class LiveContacts:
    """A worker's copy. `follow` runs in a thread, while messages read `current`."""

    def __init__(self, people: People) -> None:
        self.current, self._people = Contacts(), people
        self._serial, self._reload_at = 0, 0.0

    @property
    def loaded(self) -> bool:
        return bool(self._reload_at)

    def follow(self) -> None:
        people, latest = self._people, self._people.latest()
        due = time.monotonic() > self._reload_at or self.current.crowded or latest < self._serial
        for fact in (
            people.changes(self._serial, latest) if latest > self._serial and not due else ()
        ):
            if due := fact.topic == "reload" or self.current.crowded:
                break
            self.current.add([fact])
        if due:
            if self.loaded:
                people.expire()
            self.current = Contacts(people.changes(0, latest))
            self._reload_at = time.monotonic() + (RELOAD_SECONDS if self.loaded else 3600)
        self._serial = latest


def written(senders: Senders, messages: Iterable[Outgoing]) -> Iterator[Fact]:
    for author, name, recipients, message_id in messages:
        # Mail in another's name, such as a forwarded message, makes nobody a correspondent.
        if not (author and recipients) or (senders.ours.names and author not in senders.ours):
            continue
        owner = senders.owners(author)[0]
        yield from (Fact("written", address, owner) for address in recipients if address != author)
        # The author too, so that the message is known when a list sends it back.
        for address in [*recipients, author] if message_id else ():
            yield Fact("sent", sent_subject(message_id or 0, address), owner)
        if key := name_key(name):
            yield Fact("name", key, owner)


def concerning(site: Site, recipient: str, excerpts: Sequence[Excerpt]) -> Contacts:
    """Only what bears on these messages, for a command that has no use for a million facts."""
    people, owners = site.people, site.policy.senders.owners(recipient)
    authors = [excerpt.author for excerpt in excerpts]
    stated = people.of("listed", ["", *owners]) + people.of("written", owners)
    sent = [sent_subject(parent, x.address) for x in authors for parent in x.parents]
    return Contacts(
        chain(
            (x.fact for x in stated),
            people.about("sent", sent),
            people.about("name", [name_key(x.name) for x in authors if x.name]),
            people.about("taste", [x for author in authors if recipient for x in subjects(author)]),
        )
    )


def owner(site: Site, user: str | None) -> str:
    """The name under which a user's facts and lessons are kept; empty for the site."""
    if user is None:
        return ""
    if not _USER.fullmatch(user := user.strip().strip("<>")):
        raise UserError(f"{user[:60]!r} is no user: give their address")
    return site.user_of(user)


def set_listed(site: Site, senders: Sequence[str], kind: str, user: str, source: str) -> list[str]:
    """`kind` is allow or block. Returns the entries as they are kept."""
    entries = _patterns(senders)
    if site.people.count("listed") + len(entries) > MAX_LISTED:
        raise UserError(f"the sender lists are full, with {MAX_LISTED:,} entries: remove some")
    site.people.state((Fact("listed", entry, user, kind) for entry in entries), source)
    return entries


def unlist(site: Site, senders: Sequence[str], kind: str, user: str, source: str) -> list[str]:
    """Also takes back what the user has reported of them, on that side."""
    entries = [x if x.startswith("<") and "@" not in x else _patterns([x])[0] for x in senders]
    values = kind, "ham" if kind == "allow" else "spam"
    facts = site.people.about("listed", entries) + site.people.about("taste", entries)
    facts = [x for x in facts if x.owner == user and x.value in values]
    if missing := set(entries) - {fact.subject for fact in facts}:
        configured = map(pattern, getattr(site.config, f"{kind}_senders"))
        hint = (
            f"it is in the config's {kind}_senders"
            if min(missing) in configured
            else "see `senders`"
        )
        raise UserError(f"{min(missing)} is not on {user or 'the site'}'s {kind} list; {hint}")
    site.people.state((fact._replace(value="") for fact in facts), source)
    return entries


def listed(site: Site, owners: Sequence[str]) -> list[Stated]:
    """All the lists, or those under one user's names with what they have reported."""
    if owners:
        return site.people.of("listed", owners) + site.people.of("taste", owners)
    configured = [
        Stated(Fact("listed", pattern(sender), "", kind), "config", 0)
        for kind in ("allow", "block")
        for sender in getattr(site.config, f"{kind}_senders")
    ]
    return configured + site.people.of("listed")


def _patterns(senders: Sequence[str]) -> list[str]:
    entries = [pattern(x.rpartition("<")[2].rstrip("> ")) for x in senders]
    for given, entry in zip(senders, entries, strict=True):
        if not _PATTERN.fullmatch(entry) or "." not in entry.rpartition("@")[2] or "*" in entry:
            raise UserError(
                f"{given[:60]!r} is no sender: write ann@example.org, example.org, "
                "or .example.org for its subdomains"
            )
    return list(dict.fromkeys(entries))
