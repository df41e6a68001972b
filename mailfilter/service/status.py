"""The state of a site, in figures."""

import time
from typing import NamedTuple

from msgspec import Struct

from ..judging.budgets import Budget
from ..judging.decision import OFF, Thresholds
from ..judging.judge import Judge
from .site import APPLY_SETTINGS, Site


class Node(NamedTuple):
    name: str
    lag: int  # changes
    silent: float  # seconds


class Status(Struct):
    store: str
    method: str
    trained: bool
    lessons: dict[str, int]
    needs: dict[str, int]
    self_taught: int
    position: int
    thresholds: dict[str, float | None]
    budgets: dict[str, Budget]
    quarantined: int
    nodes: list[Node]


def status(site: Site) -> Status:
    judge, now = site.judge(), time.time()
    model, position = judge.model, site.replica.current().revision.position
    if reason := site.outdated():
        site.progress.note(f"{reason} in the config; {APPLY_SETTINGS}")
    return Status(
        store=site.replica.db.name,
        method=model.settings.method,
        trained=model.trained,
        lessons=model.sizes,
        needs=model.needs,
        self_taught=model.self_taught,
        position=position,
        thresholds=thresholds(judge),
        budgets=judge.budgets(),
        quarantined=site.quarantine.usage()[0],
        nodes=[
            Node(name, max(0, position - at), round(now - when, 1))
            for name, at, when in site.recent.nodes()
        ],
    )


def thresholds(judge: Judge) -> dict[str, float | None]:
    """The default rule's. None is off."""
    return {
        name: x if x < OFF else None
        for name, x in zip(Thresholds._fields[:4], judge.thresholds(), strict=False)
    }
