"""Writes recent mail, totals and correspondents in a thread. If the store lags, some is lost."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

from .. import log
from ..config import Config
from ..counters import Count, Tally
from ..errors import UserError
from ..judging.contacts import Fact
from ..mail.excerpt import Excerpt
from ..store.people import People
from ..store.recent import FLUSH_SECONDS, Recent
from ..store.records import Packed, Record, pack
from ..store.totals import Totals
from .stats import fates

MAX_WAITING = 5000
BATCH = 1000  # messages to a transaction
HOUSEKEEPING_SECONDS = 10


class Recorder:
    def __init__(self, config: Config, node: str, row: Tally) -> None:
        self._recent, self._people = Recent(config), People(config)
        self._facts: deque[Fact] = deque(maxlen=20 * MAX_WAITING)
        self._counted: Counter[tuple[str, str]] = Counter()
        self._on = config.limits.recent_days > 0
        self._node, self._row = node, row
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[Packed] = []
        self._unchecked = 0  # messages written since the size was last checked
        self._check_every = max(1, config.limits.recent_size // 100_000)
        self._tidied, self._reported = 0.0, -1
        self._failing = False
        self._news = asyncio.Event()

    def add(self, record: Record, excerpt: Excerpt) -> None:
        if len(self._waiting) >= MAX_WAITING:
            self._row[Count.RECENT_DROPPED] += 1
        elif self._on:
            # Packed here: Python in the thread would keep taking the interpreter from the loop.
            self._waiting.append(pack(record, excerpt.pack()))
            self._news.set()

    def count(self, record: Record) -> None:
        for key in fates(record):
            self._counted[key] += 1

    def add_facts(self, facts: Iterable[Fact]) -> None:
        self._facts.extend(facts)

    async def run(self) -> None:
        while True:
            busy = bool(self._waiting)
            await self.flush()
            if busy or self._failing:
                await asyncio.sleep(FLUSH_SECONDS)
                continue
            self._news.clear()
            with suppress(TimeoutError):  # after a pause, a message is written at once
                if not self._waiting:
                    await asyncio.wait_for(self._news.wait(), FLUSH_SECONDS)

    async def flush(self) -> None:
        batch, self._waiting = self._waiting, []
        counted, self._counted = self._counted, Counter()
        due = time.time() > self._tidied + HOUSEKEEPING_SECONDS
        moved = self._row[Count.POSITION] != self._reported
        if not (batch or counted or due or self._facts or moved):
            return
        try:
            loop = asyncio.get_running_loop()
            # Shielded, or a worker that stops just now could cancel it before the thread starts.
            await asyncio.shield(
                loop.run_in_executor(self._thread, self._write, batch, counted, due)
            )
            self._failing = False
        except Exception as error:
            if not self._failing:
                log.warning(
                    f"{log.describe(error)}; mail flows, but may be missing from recent mail"
                )
            self._failing = True
            self._counted += counted
            self._row[Count.RECENT_DROPPED] += max(0, len(batch) + len(self._waiting) - MAX_WAITING)
            self._waiting = (batch + self._waiting)[-MAX_WAITING:]
            await asyncio.sleep(1)

    async def close(self, stopping: bool) -> None:
        await self.flush()
        with suppress(UserError):
            if stopping:  # and not just making way for new workers
                await asyncio.wrap_future(self._thread.submit(self._recent.sign_off, self._node))

    def _write(self, batch: list[Packed], counted: Counter[tuple[str, str]], due: bool) -> None:
        """Empties both as far as they are written. One part's failure stops no other."""
        steps = (
            partial(self._report_position, due),
            partial(self._write_recent, batch),
            partial(self._expire, due),
            partial(self._write_people, counted),
        )
        with ExitStack() as stack:
            for step in reversed(steps):
                stack.callback(step)

    def _expire(self, due: bool) -> None:
        if due or self._unchecked >= self._check_every:
            self._recent.expire()
            self._tidied, self._unchecked = time.time(), 0

    def _write_recent(self, batch: list[Packed]) -> None:
        while batch:
            self._recent.add(batch[:BATCH])
            self._unchecked += len(batch[:BATCH])
            del batch[:BATCH]

    def _report_position(self, due: bool) -> None:
        position = int(self._row[Count.POSITION])
        if due or position != self._reported:
            self._recent.report_position(self._node, position)
            self._reported = position

    def _write_people(self, counted: Counter[tuple[str, str]]) -> None:
        if facts := self._facts.copy():
            self._people.state(facts, announce=False)
            for _ in facts:
                self._facts.popleft()
        Totals(self._people.db).add(counted)
        counted.clear()
