"""Look into the ledger."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..bayes.tokens import TokenSet
from ..bayes.training import Trainer
from ..judging.self_learning import SOURCE
from ..mail.excerpt import Excerpt
from ..store.ledger import IN_MODEL, Entry
from .site import Site


class Shown(NamedTuple):
    entry: Entry
    excerpt: Excerpt
    score_before: float | None


class Source(NamedTuple):
    labels: dict[str, int]
    latest: float


def find(site: Site, source: str | None, since: float, label: str | None) -> list[Entry]:
    """Those in force, newest first. The self-taught are listed only when asked for by source."""
    site.refresh()
    statuses = IN_MODEL if source == SOURCE else IN_MODEL[:1]
    return site.ledger.entries(source, since, label and label.lower(), statuses)[::-1]


def by_source(site: Site) -> dict[str, Source]:
    """The latest to teach comes first."""
    found: dict[str, Source] = {}
    for name, label, count, latest in site.ledger.tally():
        known = found.get(name, Source({}, 0))
        found[name] = Source(known.labels | {label: count}, max(latest, known.latest))
    return dict(sorted(found.items(), key=lambda pair: -pair[1].latest))


def suspects(
    site: Site, entries: Sequence[Entry], ready: Mapping[int, TokenSet] = {}
) -> dict[Entry, float]:
    """Those that the other lessons contradict, the worst first, and by how much."""
    with site.replica.db.transaction(write=False):
        model = site.replica.catch_up().model.copy()
        support = Trainer(model, site.ledger.reader(model, ready)).support()
    found = [(support[x.number], x) for x in entries if support.get(x.number, 0) < 0]
    return {entry: value for value, entry in sorted(found)}


def show(site: Site, entries: Sequence[Entry]) -> list[Shown]:
    """Without those that have been forgotten meanwhile."""
    excerpts = site.ledger.excerpts([entry.digest for entry in entries])
    # A first training meets an untrained model; it is scored as the learner works through it.
    fitted = site.ledger.fitted_scores([entry.number for entry in entries])
    return [
        Shown(x, excerpts[x.digest], fitted.get(x.number) if x.score is None else x.score)
        for x in entries
        if x.digest in excerpts
    ]
