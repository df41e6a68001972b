"""Reads and judges the messages of several sessions together, at half the cost of one by one."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import monotonic

from ..judging.decision import Decision
from ..judging.judge import Facts
from ..mail.envelope import Envelope
from ..mail.excerpt import Excerpt
from .follower import Follower

# While other sessions are busy, a message waits this long for company.
LINGER = 0.001
BUSY_SECONDS = 0.01

Read = Callable[[], Excerpt]
Scored = tuple[Excerpt, list[Decision]]


class Scorer:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._waiting: list[tuple[Read, Envelope, asyncio.Future[Scored]]] = []
        self._last_client: object = None
        self._last_time = 0.0

    async def judge(self, read: Read, envelope: Envelope) -> Scored:
        if self._follower.stale:
            await self._follower.freshen()
        now, client = monotonic(), envelope.client
        alone = client is self._last_client or now > self._last_time + BUSY_SECONDS
        self._last_client, self._last_time = client, now
        if not alone or self._waiting:
            if not self._waiting:
                self._loop = asyncio.get_running_loop()
                self._loop.call_later(LINGER, self._flush)
            answer: asyncio.Future[Scored] = self._loop.create_future()
            self._waiting.append((read, envelope, answer))
            with suppress(Exception):  # one bad message fails its batch; then each tries alone
                return await answer
        return self._judge([read], [envelope])[0]

    def _flush(self) -> None:
        reads, envelopes, answers = zip(*self._waiting, strict=True)
        self._waiting = []
        try:
            results = self._judge(reads, envelopes)
        except Exception as error:
            for answer in answers:
                answer.set_exception(error)
            return
        for answer, result in zip(answers, results, strict=True):
            answer.set_result(result)

    def _judge(self, reads: Sequence[Read], envelopes: Sequence[Envelope]) -> list[Scored]:
        excerpts = [read() for read in reads]
        deliveries = [
            Facts(excerpt, envelope.sender, envelope.recipients)
            for excerpt, envelope in zip(excerpts, envelopes, strict=True)
        ]
        return list(zip(excerpts, self._follower.judge.judge(deliveries), strict=True))
