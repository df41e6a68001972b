"""Judges the messages of several sessions together, at half the cost of one by one."""

import asyncio
from contextlib import suppress
from time import monotonic

from ..judging.judge import Case, Facts
from ..mail.envelope import Client
from .follower import Follower

# While other sessions are busy, a message waits this long for company.
LINGER = 0.001
BUSY_SECONDS = 0.01


class Scorer:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._waiting: list[tuple[Facts, asyncio.Future[Case]]] = []
        self._last_client: object = None
        self._last_time = 0.0

    async def case(self, facts: Facts, client: Client) -> Case:
        if self._follower.stale:
            await self._follower.freshen()
        now = monotonic()
        alone = client is self._last_client or now > self._last_time + BUSY_SECONDS
        self._last_client, self._last_time = client, now
        if not alone or self._waiting:
            if not self._waiting:
                self._loop = asyncio.get_running_loop()
                self._loop.call_later(LINGER, self._flush)
            answer: asyncio.Future[Case] = self._loop.create_future()
            self._waiting.append((facts, answer))
            with suppress(Exception):  # one bad message fails its batch; then each tries alone
                return await answer
        return next(self._follower.judge.cases([facts]))

    def _flush(self) -> None:
        deliveries, answers = zip(*self._waiting, strict=True)
        self._waiting = []
        try:
            results = list(self._follower.judge.cases(deliveries))
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for answer, result in zip(answers, results, strict=True):
            answer.set_result(result)
