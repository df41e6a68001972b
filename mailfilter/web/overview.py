"""The overview, and what other thresholds would have done."""

import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import date, timedelta
from math import floor

from ..config import Config
from ..config.schema import threshold
from ..errors import UserError
from ..service import doctor, history, stats, status
from ..service.findings import Finding
from ..service.site import Site
from ..store.records import Query
from .visit import Done, Page, Visit

SAMPLE = 3000  # the newest messages, which thresholds are tried on
STEP, BINS = 0.1, 20  # of the histogram, on each side of 0
_KEYS = "tag_above", "quarantine_above", "reject_above"
Findings = list[tuple[str, Finding]]


class Checkup:
    """The doctor's findings. It talks to other servers, so a page does not wait for it long."""

    FRESH_SECONDS = 30

    def __init__(self) -> None:
        self._thread, self._due = ThreadPoolExecutor(1), 0.0
        self._latest: Future[Findings] | None = None
        self._known: Findings | None = None

    def findings(self, config: Config) -> Findings | None:
        if not self._latest or (self._latest.done() and time.monotonic() > self._due):
            self._due = time.monotonic() + self.FRESH_SECONDS
            self._latest = self._thread.submit(
                lambda: list(doctor.examine(Site(config), thorough=False))
            )
        if wait([self._latest], 1 if self._known is None else 0.1).done:
            self._known = [pair for pair in self._latest.result() if pair[1].level != "ok"]
        return self._known


_checkup = Checkup()


def home(visit: Visit) -> Page | Done:
    if visit.user:
        return Done("/held")
    monthly, today = visit["by"] == "month", date.today()
    days = [str(today - timedelta(ago)) for ago in range(730 if monthly else 29, -1, -1)]
    counted = stats.stats(visit.site, time.time() - (len(days) - 1) * 86400, monthly)
    names = dict.fromkeys(day[:7] if monthly else day for day in days)
    values = {
        "stats": counted,
        "bars": [(name, counted.periods.get(name, Counter())) for name in names],
        "monthly": monthly,
        "status": status.status(visit.site),
        "findings": _checkup.findings(visit.site.config),
    }
    return Page("overview", values)


def thresholds(visit: Visit) -> Page:
    try:
        tried = {key: threshold(visit[key]) for key in _KEYS if visit[key]}
    except ValueError as error:
        raise UserError(str(error)) from None
    result = history.what_if(visit.site, Query(), tried, SAMPLE)
    limits, bins = result.judge.thresholds(), Counter[tuple[int, str]]()
    for score in result.scores:
        fate = limits.action(score) if limits.verdict(score) == "spam" else limits.verdict(score)
        bins[min(max(floor(score / STEP), -BINS), BINS - 1), stats.FATES.get(fate, fate)] += 1
    bars = [
        (f"{at * STEP:+.1f}", Counter({fate: n for (to, fate), n in bins.items() if to == at}))
        for at in range(-BINS, BINS)
    ]
    changes, more = visit.page_at(result.changes)
    values = {"result": result, "bars": bars, "changes": changes, "more": more, "tried": tried}
    return Page("thresholds", values | {"config": visit.site.config, "actions": history.ACTIONS})
