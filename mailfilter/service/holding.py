"""The only store work that a message waits for. It has a deadline, as a database can freeze."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from ..config import Config
from ..errors import StoreError
from ..mail.mime import Raw
from ..store.quarantine import Held, Quarantine
from ..store.tickets import Tickets

T = TypeVar("T")


class Holder:
    def __init__(self, config: Config) -> None:
        self._quarantine, self._tickets = Quarantine(config), Tickets(config)
        self._seconds = config.limits.store_timeout
        self._thread = ThreadPoolExecutor(1)  # so only one large message at a time is in memory
        self._overdue: Future[Any] | None = None

    async def hold(self, held: Held, raw: Raw) -> None:
        """Durable on return."""

        def take_back() -> None:
            """Its sender was told to try again, so it would be held twice."""
            with suppress(StoreError):
                self._quarantine.delete([held.record.id])

        await self._run(lambda: self._quarantine.hold(held._replace(message=raw[:])), take_back)

    async def is_release(self, ticket: str) -> bool:
        return await self._run(lambda: self._tickets.owner("release", ticket)) is not None

    async def _run(self, work: Callable[[], T], if_late: Callable[[], None] = lambda: None) -> T:
        # While the store is stuck nobody queues for it: they would use up the sender's connections.
        if not self._overdue or self._overdue.done():
            job = self._thread.submit(work)
            with suppress(TimeoutError):
                return await asyncio.wait_for(asyncio.wrap_future(job), self._seconds)
            if not job.cancel():
                self._overdue = self._thread.submit(if_late)
        raise StoreError(f"the store has not answered for {self._seconds:g} seconds")
