"""Has the messages of busy sessions read and judged together.

Each step then runs several times in a row, with its code in the processor's cache.
"""

import asyncio
from collections.abc import Sized
from contextlib import suppress
from time import monotonic

from ..judging.judge import Case, Facts
from ..mail.envelope import Client
from .follower import Follower

BUSY_SECONDS = 0.01  # since another client's message
# While others are busy, a batch waits until no message has joined it for this many seconds. With
# one such wait, eight sessions came in batches of two.
BATCH_WAIT, MAX_WAITS = 0.001, 5
MAX_BATCH = 16  # judging takes 230 µs alone, 85 in a batch of 8, and 65 in one of 200


class Scorer:
    def __init__(self, follower: Follower, connections: Sized) -> None:
        self._follower, self._connections = follower, connections
        self._gathered: list[asyncio.Future[None]] = []
        self._waiting: list[tuple[Facts, asyncio.Future[Case]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._last_client: object = None
        self._last_time = 0.0

    async def gather(self, client: Client) -> bool:
        """Wait for the messages that other sessions are about to bring. False if it is alone."""
        now, most = monotonic(), min(MAX_BATCH, len(self._connections))
        alone = client is self._last_client or now > self._last_time + BUSY_SECONDS or most < 2
        self._last_client, self._last_time = client, now
        if alone and not self._gathered:
            return False
        self._gathered.append(turn := asyncio.get_running_loop().create_future())
        if len(self._gathered) >= most:
            self._release()
        elif len(self._gathered) == 1:
            self._linger(0, MAX_WAITS)
        await turn
        return True

    async def case(self, facts: Facts, together: bool) -> Case:
        if self._follower.stale:
            await self._follower.freshen()
        if together:
            loop = asyncio.get_running_loop()
            if not self._waiting:
                loop.call_soon(self._flush)  # after the others that were released with it
            answer: asyncio.Future[Case] = loop.create_future()
            self._waiting.append((facts, answer))
            with suppress(Exception):  # one bad message fails its batch; then each tries alone
                return await answer
        return next(self._follower.judge.cases([facts]))

    def _linger(self, known: int, times: int) -> None:
        if times and (count := len(self._gathered)) > known:
            loop = asyncio.get_running_loop()
            self._timer = loop.call_later(BATCH_WAIT, self._linger, count, times - 1)
        else:
            self._release()

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        turns, self._gathered = self._gathered, []
        for turn in turns:
            if not turn.done():
                turn.set_result(None)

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
        self._last_time = monotonic()  # their sessions have not been idle
