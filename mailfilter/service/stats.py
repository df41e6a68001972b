"""How much mail came, what was done with it, and how often people disagreed."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from ..mail.addresses import domain_of, normal
from ..store.records import Delivery, Record
from ..store.totals import SITE
from .site import Site

COLUMNS = "received", "unsure", "tagged", "held", "refused", "corrected", "missed", "rescued"
FATES = {"delivered": "ham", "tagged": "tagged", "quarantined": "held", "rejected": "refused"}
_MILDEST_FIRST = "ham", "unsure", "tagged", "held", "refused"


class Stats(NamedTuple):
    """Each count is by the names in COLUMNS, and `ham`."""

    total: Counter[str]
    periods: dict[str, Counter[str]]  # by day or month, the earliest first
    domains: dict[str, Counter[str]]

    @property
    def caught(self) -> float | None:
        """The share of the spam, going by people's reports."""
        return 1 - self.total["missed"] / self._spam if self._spam else None

    @property
    def misjudged(self) -> float:
        """The share of the ham."""
        rescued = self.total["rescued"]
        return rescued / max(self.total["received"] - self._spam, rescued, 1)

    @property
    def _spam(self) -> int:
        total = self.total
        called = total["tagged"] + total["held"] + total["refused"]
        return max(called - total["rescued"], 0) + total["missed"]


def fates(record: Record) -> Iterable[tuple[str, str]]:
    """Where a message counts, and as what: once for the site and once for each domain.

    What was deferred will come again, and what the mail server refused was never received.
    """
    found: dict[str, str] = {}
    for delivery in record.deliveries:
        if fate := _fate(delivery):
            for domain in _domains(delivery.recipient):
                found[domain] = min(fate, found.get(domain, fate), key=_MILDEST_FIRST.index)
    return found.items()


def count_corrections(site: Site, corrections: Iterable[tuple[bool, Sequence[str]]]) -> None:
    """Each says whether the message was spam, and for which recipients it was misjudged."""
    site.totals.add(
        Counter(
            (domain, "missed" if spam else "rescued")
            for spam, recipients in corrections
            for domain in {domain for x in recipients for domain in _domains(x)}
        )
    )


def stats(site: Site, since: float, monthly: bool = False, domain: str | None = None) -> Stats:
    wanted, total = domain and normal(domain), Counter[str]()
    periods, domains = (
        defaultdict[str, Counter[str]](Counter),
        defaultdict[str, Counter[str]](Counter),
    )
    for day, where, name, count in site.totals.since(date.fromtimestamp(max(0, since)), wanted):
        counts = {name: count, "received" if name in _MILDEST_FIRST else "corrected": count}
        if where != SITE:
            domains[where].update(counts)
        if where == (wanted or SITE):
            periods[day[:7] if monthly else day].update(counts)
            total.update(counts)
    return Stats(total, dict(sorted(periods.items())), dict(sorted(domains.items())))


def _fate(delivery: Delivery) -> str | None:
    fate = FATES.get(delivery.outcome)
    return "unsure" if fate == "ham" and delivery.decision.verdict == "unsure" else fate


@lru_cache(maxsize=4096)
def _domains(recipient: str) -> tuple[str, ...]:
    return (SITE, domain_of(normal(recipient))) if "@" in recipient else (SITE,)
