"""The daemon learns from its own sure verdicts, in small steps behind the mail's back.

A step never waits for the store's lock and never refits, so its work is bounded.
"""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from random import randrange
from typing import NamedTuple

from .. import log
from ..bayes import version
from ..bayes.model import Model
from ..config import Config
from ..errors import UserError
from ..judging.self_learning import KEPT, SIDES, Quota, origin
from ..mail.excerpt import Excerpt
from ..store.edit import Edit, SelfLesson
from ..store.ledger import Entry
from .follower import Follower
from .site import Site
from .teaching import follow

STEP_SECONDS, STEP_MESSAGES = 2.0, 128  # past that rate, a random sample is taken
TIDY_SECONDS = 30


class Candidate(NamedTuple):
    excerpt: Excerpt
    client: str
    sender: str


class SelfLearning:
    def __init__(self, config: Config, follower: Follower) -> None:
        self.on = config.learns_by_itself
        self._follower = follower
        self._waiting: list[Candidate] = []
        self._offered = 0

    def offer(self, excerpt: Excerpt, client: str, sender: str) -> None:
        self._offered += 1
        if self._offered <= STEP_MESSAGES:
            self._waiting.append(Candidate(excerpt, client, sender))
        elif (place := randrange(self._offered)) < STEP_MESSAGES:
            self._waiting[place] = Candidate(excerpt, client, sender)

    async def run(self) -> None:
        tidy_at = 0.0
        while True:
            await asyncio.sleep(STEP_SECONDS)
            candidates, self._waiting, self._offered = self._waiting, [], 0
            if not candidates and time.monotonic() < tidy_at:
                continue
            try:
                with suppress(UserError):  # the store is busy or away; there will be more mail
                    if not await self._follower.change(partial(step, candidates=candidates)):
                        tidy_at = time.monotonic() + TIDY_SECONDS
            except Exception as error:
                log.error(f"self-learning failed: {log.describe(error)}")


def step(site: Site, candidates: Sequence[Candidate]) -> bool:
    """Learn from some, and let old lessons expire. Returns whether there was anything to do."""
    state, ledger = site.replica.current(), site.ledger
    if state.revision.version != version.current():
        return False
    own = ledger.self_taught()
    new, expired = _choose(site, state.model, own, candidates), _expired(site, own)
    if not (new or expired):
        return False
    with site.replica.writing(wait=0.01, announce=False):
        model = (latest := site.replica.catch_up()).model
        if latest is not state:  # another process came between
            own = ledger.self_taught()
            new, expired = _choose(site, model, own, candidates), _expired(site, own)
        edit = Edit(ledger, model.sizes)
        edit.forget(own[: max(expired, len(own) + len(new) - KEPT)])
        edit.teach_itself(new)
        follow(site, edit, model)
        edit.finish()
    if expired:
        site.replica.db.scrub()
    return True


def _expired(site: Site, own: Sequence[Entry]) -> int:
    """How many of the oldest go in this step."""
    config = site.config
    oldest = time.time() - config.self_learning * config.limits.recent_days * 86400
    return min(2 * STEP_MESSAGES, sum(entry.time < oldest for entry in own))


def _choose(
    site: Site, model: Model, own: Sequence[Entry], candidates: Sequence[Candidate]
) -> list[SelfLesson]:
    """By the model as it is now: a person may have taught it better since the verdict."""
    quota = Quota(entry.origin for entry in own)
    named = {x.excerpt.digest: (x.excerpt, origin(x.client, x.sender)) for x in candidates}
    allowed = [(x, name) for x, name in named.values() if quota.allows(name) and not x.empty]
    known = site.ledger.known([excerpt for excerpt, _ in allowed])
    new = [pair for pair, taught in zip(allowed, known, strict=True) if not taught]
    batches = model.tokenizer.batches(excerpt.document for excerpt, _ in new)
    chosen = []
    for (excerpt, name), guess in zip(
        new, chain.from_iterable(map(model.guesses, batches)), strict=True
    ):
        if guess and quota.allows(name):
            quota.use(name)
            chosen.append(SelfLesson(excerpt, SIDES[guess.spam], guess.score, name))
    return chosen
