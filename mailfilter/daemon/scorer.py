"""Judges the messages of several sessions together, at half the cost of one by one."""

import asyncio
from time import monotonic

from ..filter import Judgement
from ..mail.excerpt import Excerpt
from ..policy import Rule
from .follower import Follower

# While other sessions are busy, a message waits this long for company.
LINGER = 0.001
BUSY_SECONDS = 0.01


class Scorer:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._waiting: list[tuple[Excerpt, Rule, asyncio.Future[Judgement]]] = []
        self._last_client: object = None
        self._last_time = 0.0

    async def judge(self, excerpt: Excerpt, rule: Rule, client: object) -> Judgement:
        if self._follower.stale:
            await self._follower.freshen()
        now = monotonic()
        alone = client is self._last_client or now > self._last_time + BUSY_SECONDS
        self._last_client, self._last_time = client, now
        if alone and not self._waiting:
            return self._follower.filter.judge(excerpt, rule)
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_later(LINGER, self._flush)
        answer: asyncio.Future[Judgement] = loop.create_future()
        self._waiting.append((excerpt, rule, answer))
        return await answer

    def _flush(self) -> None:
        excerpts, rules, answers = zip(*self._waiting, strict=True)
        self._waiting = []
        try:
            judgements = list(self._follower.filter.judge_many(excerpts, rules))
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for answer, judgement in zip(answers, judgements, strict=True):
            answer.set_result(judgement)
