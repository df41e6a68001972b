"""Judge messages that are not being delivered."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ..bayes.model import Clue, Model
from ..judging.decision import Decision
from ..judging.judge import Judge
from ..sources.labelled import Item
from .batch import Batch
from .site import Site

BATCH = 200
SAMPLE = 100


class Move(NamedTuple):
    item: Item
    before: Decision
    after: Decision


def classify(site: Site, items: Iterable[Item]) -> Iterator[list[tuple[Item, Decision]]]:
    """A batch at a time."""
    judge, items = site.judge_as_configured(), iter(items)
    while batch := list(islice(items, BATCH)):
        yield list(zip(batch, judge.judge_files([item.excerpt for item in batch]), strict=True))


def explain(site: Site, items: Iterable[Item]) -> Iterator[tuple[Item, Decision, list[Clue]]]:
    judge = site.judge_as_configured()
    for item in items:
        yield item, judge.judge_files([item.excerpt])[0], judge.model.clues(item.excerpt.document)


def moves(site: Site, items: Batch, before: Model, after: Model) -> list[Move]:
    """What a change of the model did to these messages, or to a sample of many."""
    sample = items.sample(SAMPLE)
    excerpts = [item.excerpt for item in sample]
    old, new = (Judge(site.policy, model).judge_files(excerpts) for model in (before, after))
    return list(map(Move, sample, old, new))
