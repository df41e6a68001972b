"""Reads and judges the messages of several sessions together, at half the cost of one by one."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from ..filter import Judgement
from ..mail.excerpt import Excerpt
from ..policy import Rule
from .follower import Follower

# While other sessions are busy, a message waits this long for company.
LINGER = 0.001
BUSY_SECONDS = 0.01

Read = Callable[[], Excerpt]
Scored = tuple[Excerpt, Judgement]


class Scorer:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._waiting: list[tuple[Read, Rule, asyncio.Future[Scored]]] = []
        self._last_client: object = None
        self._last_time = 0.0

    async def judge(self, read: Read, rule: Rule, client: object) -> Scored:
        if self._follower.stale:
            await self._follower.freshen()
        now = monotonic()
        alone = client is self._last_client or now > self._last_time + BUSY_SECONDS
        self._last_client, self._last_time = client, now
        if not alone or self._waiting:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_later(LINGER, self._flush)
            answer: asyncio.Future[Scored] = loop.create_future()
            self._waiting.append((read, rule, answer))
            with suppress(Exception):  # one bad message fails its batch; then each tries alone
                return await answer
        excerpt = read()
        return excerpt, self._follower.filter.judge(excerpt, rule)

    def _flush(self) -> None:
        reads, rules, answers = zip(*self._waiting, strict=True)
        self._waiting = []
        try:
            excerpts = [read() for read in reads]
            judgements = list(self._follower.filter.judge_many(excerpts, rules))
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for answer, *scored in zip(answers, excerpts, judgements, strict=True):
            answer.set_result(tuple(scored))
