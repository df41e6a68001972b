"""Judge messages that are not being delivered."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ..bayes.model import Clue, Model
from ..errors import StoreError
from ..judging.decision import Decision
from ..judging.judge import Facts, Judge
from ..sources.labelled import Item
from . import contacts
from .batch import Batch
from .site import Site

BATCH = 200
SAMPLE = 100


class Move(NamedTuple):
    item: Item
    before: Decision
    after: Decision


def classify(
    site: Site, items: Iterable[Item], recipient: str = ""
) -> Iterator[list[tuple[Item, Decision]]]:
    """A batch at a time."""
    judge, items = site.judge_as_configured(), iter(items)
    while batch := list(islice(items, BATCH)):
        yield list(zip(batch, _decide(site, judge, batch, recipient), strict=True))


def explain(
    site: Site, items: Iterable[Item], recipient: str = ""
) -> Iterator[tuple[Item, Decision, list[Clue]]]:
    judge = site.judge_as_configured()
    for item in items:
        decision = _decide(site, judge, [item], recipient)[0]
        yield item, decision, judge.model.clues(item.excerpt.document)


def _decide(site: Site, judge: Judge, items: list[Item], recipient: str) -> list[Decision]:
    with suppress(StoreError):  # the snapshot is judging, and the user has been told
        judge.contacts = contacts.concerning(site, recipient, [item.excerpt for item in items])
    cases = judge.cases([Facts(item.excerpt, "", [recipient]) for item in items])
    return [case.decide(item.authentication)[0] for case, item in zip(cases, items, strict=True)]


def moves(site: Site, items: Batch, before: Model, after: Model) -> list[Move]:
    """What a change of the model did to these messages, or to a sample of many."""
    sample = items.sample(SAMPLE)
    excerpts = [item.excerpt for item in sample]
    old, new = (Judge(site.policy, model).judge_files(excerpts) for model in (before, after))
    return list(map(Move, sample, old, new))
