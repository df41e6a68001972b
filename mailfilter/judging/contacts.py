"""What the site knows of senders, in memory. No lookup takes longer as there are more.

It is built from facts, each of which says one thing of a subject for one owner. An empty owner is
the whole site, and an empty value takes a fact back.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from ..mail.addresses import domain_of
from .resemblance import KnownDomains

Topic = Literal[
    "listed",  # the subject is an address or a domain, and the value allow or block
    "taste",  # an address or <list>, which the owner has reported as ham or spam
    "written",  # an address that the owner has written to
    "sent",  # the hash of an outgoing Message-ID, and an address that it went to
    "name",  # the hash of the name under which the owner writes
    "report",  # a message that the owner reported; the value says if a sure model disagreed
    "reload",  # what is in memory no longer holds
]


class Fact(NamedTuple):
    topic: Topic
    subject: str
    owner: str
    value: str = "yes"
    message: int = 0  # the digest of the one that it was learned from


def sent_subject(message_id: int, address: str) -> str:
    return f"{message_id:x} {address}"


class Contacts:
    def __init__(self, facts: Iterable[Fact] = ()) -> None:
        self.lists: dict[str, dict[str, str]] = {}  # by owner and pattern
        self.names: set[str] = set()
        self.domains = KnownDomains()
        self._tastes: dict[int, bool] = {}
        # The many facts without a value are kept as hashes, eight bytes each in sorted order.
        self._sorted = np.sort(np.fromiter(filter(None, map(self._note, facts)), np.int64)).data
        self._newer: set[int] = set()

    def add(self, facts: Iterable[Fact]) -> None:
        self._newer.update(filter(None, map(self._note, facts)))

    @property
    def crowded(self) -> bool:
        """Whether a fresh copy would be much smaller."""
        return len(self._newer) > 50_000

    def taste(self, owners: Sequence[str], subjects: Sequence[str]) -> bool | None:
        """Whether the first of the subjects that one of them has reported was spam."""
        for key in ((owner, x) for x in subjects for owner in owners) if self._tastes else ():
            if (spam := self._tastes.get(hash(key))) is not None:
                return spam
        return None

    def wrote_to(self, owner: str, address: str) -> bool:
        return self._has(hash((owner, address)))

    def sent_to(self, message_ids: Iterable[int], address: str) -> bool:
        return any(self._has(hash(sent_subject(x, address))) for x in message_ids)

    def _has(self, key: int) -> bool:
        at = bisect_left(self._sorted, key)
        return key in self._newer or (at < len(self._sorted) and self._sorted[at] == key)

    def _note(self, fact: Fact) -> int | None:
        topic, subject, owner, value, _ = fact
        if topic == "written":
            self.domains.add(owner, domain_of(subject))
            return hash((owner, subject))
        if topic == "sent":
            return hash(subject)
        if topic == "name":
            self.names.add(subject)
        elif topic == "listed":
            self.lists.setdefault(owner, {})[subject] = value
        elif topic == "taste" and value:
            self._tastes[hash((owner, subject))] = value == "spam"
        elif topic == "taste":
            self._tastes.pop(hash((owner, subject)), None)
        return None
