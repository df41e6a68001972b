"""The signals that come from who is writing, in the order in which they prevail.

Most hold only if an address is, or is not, forged. That is not yet known here, so each comes as a
claim with its condition, and nobody asks the DNS unless the decision hangs on the answer.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from ..config import Config
from ..mail.addresses import (
    Domains,
    before_forwarding,
    is_rewritten,
    normal,
    patterns,
    without_extension,
)
from ..mail.authentication import Authentication, Status
from ..mail.author import Author
from ..mail.links import registered_domain
from . import signals
from .contacts import Contacts
from .decision import Signal
from .resemblance import TYPO_FROM, name_key, resembles, shape

PROVEN: tuple[Status, ...] = ("pass",)
UNREFUTED: tuple[Status, ...] = ("pass", "unknown")
UNPROVEN: tuple[Status, ...] = ("unknown", "relayed", "doubtful", "fail")

_NAMED = re.compile(r"@([\w.-]+)")


class Claim(NamedTuple):
    signal: Signal
    when: tuple[Status, ...] = ()  # always, if empty
    of_envelope: bool = False

    def holds(self, found: Authentication) -> bool:
        return not self.when or (
            found[self.of_envelope] in self.when
            and not (self.of_envelope and found.author == "fail")
        )


class Senders:
    def __init__(self, config: Config) -> None:
        self.ours, self._delimiters = Domains(config.domains), config.recipient_delimiter or "+"
        lists = {"block": config.block_senders, "allow": config.allow_senders}
        self._family = Domains(x for name in config.domains for x in (name, f".{name.lstrip('.')}"))
        self._configured = {pattern(x): kind for kind, some in lists.items() for x in some}
        self._imitates_ours = lru_cache(maxsize=4096)(self._resembles_ours)
        self.owners = lru_cache(maxsize=4096)(self._owners)

    def claims(
        self, contacts: Contacts, author: Author, sender: str, recipient: str
    ) -> tuple[list[Claim], list[Claim]]:
        """Those that prevail over a lesson on the message itself, and the others."""
        owners, address = self.owners(recipient), author.address
        # With several authors, none can be trusted: the reader may be shown another.
        single = bool(address) and not author.others
        ours = bool(self.ours.names) and any(x in self._family for x in (address, *author.others))
        site = self.listed(contacts, ("",), author, sender)
        first = self.listed(contacts, owners, author, sender)
        taste = contacts.taste(owners, subjects(author))
        if taste:  # what was reported may have been a forgery of a colleague
            first.append(Claim(signals.JUNKED, UNPROVEN if ours else ()))
        elif taste is not None and single:
            first.append(Claim(signals.RESCUED, UNREFUTED))
        first = [*site, *first] if site and site[0].signal is signals.BLOCKED else [*first, *site]
        if ours:
            first.append(Claim(signals.FORGED, ("fail",)))

        later = []
        known = single and contacts.wrote_to(owners[0], address)
        if single and author.parents and contacts.sent_to(author.parents, address):
            later.append(Claim(signals.REPLY, UNREFUTED))
        if known:
            later.append(Claim(signals.CORRESPONDENT, PROVEN))
        if ours:
            later.append(Claim(signals.UNCONFIRMED, ("doubtful",)))
        elif (address or author.name) and not known:
            later += map(Claim, self._impersonation(contacts, author, owners[0]))
        return first, later

    def listed(
        self, contacts: Contacts, owners: tuple[str, ...], author: Author, sender: str
    ) -> list[Claim]:
        """The most exact entry first, and of two as exact, the one that blocks."""
        lists = [x for owner in owners if (x := contacts.lists.get(owner))]
        lists += [self._configured] if owners == ("",) and self._configured else []
        if not lists:
            return []
        # Anyone can have a forwarder put its domain on their envelope, or claim that one has.
        addresses = [(x, False, not author.others) for x in (author.address, *author.others)]
        addresses += [(sender, True, not is_rewritten(sender))]
        addresses += [(before_forwarding(sender), True, False)]
        found = []
        for address, of_envelope, may_allow in addresses:
            # Elsewhere, john-smith is not john.
            delimiters = self._delimiters if address in self.ours else "+"
            for place, key in enumerate(patterns(address, delimiters) if address else ()):
                if kind := next((x[key] for x in lists if x.get(key)), None):
                    rank = _vagueness(key, place)
                    if kind == "block":
                        found.append((rank, 0, Claim(signals.BLOCKED)))
                    elif may_allow:
                        found.append((rank, 1, Claim(signals.ALLOWED, UNREFUTED, of_envelope)))
        return [claim for *_, claim in sorted(found, key=lambda entry: entry[:2])]

    def _owners(self, recipient: str) -> tuple[str, ...]:
        """The names under which a recipient may be known. Dovecot's need not have a domain."""
        address = normal(recipient)
        plain = without_extension(address, self._delimiters)
        return (
            tuple(dict.fromkeys([plain, address, plain.partition("@")[0]])) if address else ("-",)
        )

    def _impersonation(self, contacts: Contacts, author: Author, owner: str) -> Iterator[Signal]:
        local, _, domain = author.address.rpartition("@")
        if domain and self.ours.names and self._imitates_ours(domain):
            yield signals.LOOKALIKE
            return
        for known in contacts.domains.imitated(owner, domain):
            # Many firms have their name under several endings.
            same_name = known.partition(".")[0] == registered_domain(domain).partition(".")[0]
            if not same_name or contacts.wrote_to(owner, f"{local}@{known}"):
                yield signals.LOOKALIKE
                return
        shown = author.name.lower()
        if (contacts.names and name_key(author.name) in contacts.names) or (
            "@" in shown and any(normal(x) in self.ours for x in _NAMED.findall(shown))
        ):
            yield signals.COLLEAGUES_NAME

    def _resembles_ours(self, domain: str) -> bool:
        theirs = registered_domain(domain)
        ours = {registered_domain(name.lstrip(".")) for name in self.ours.names}
        # As in example.com.evil.org, example-com.net and example-billing.com.
        words = set(map(shape, re.split("[.-]", theirs)[:-1]))
        return theirs not in ours and any(
            resembles(shape(theirs), shape(name))
            or f".{name}." in f".{domain}"
            or (len(shape(name)) >= TYPO_FROM and shape(name) in words)
            for name in ours
        )


def _vagueness(key: str, place: int) -> int:
    """Addresses come first, then whole domains, then parent domains from the longest on."""
    if key[0] == ".":
        return 1000 - len(key)
    return place if "@" in key else 10 + place


def pattern(text: str) -> str:
    """An entry of a list, as it is looked up."""
    return normal(text.strip().removeprefix("*").removeprefix("@"))


def subjects(author: Author, spam: bool = True) -> list[str]:
    """What a report is about. Anyone can write a List-Id, so it is ham only from its domain."""
    found = [author.address] if author.address else []
    if author.newsletter and found:
        found.append(f"<{author.newsletter}>{registered_domain(author.address.rpartition('@')[2])}")
    return [*found, f"<{author.newsletter}>"] if spam and author.newsletter else found
