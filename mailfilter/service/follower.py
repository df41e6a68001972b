"""Keeps a worker's model and contacts current. A thread asks the database, never a message."""

import asyncio
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import TypeVar

from .. import log
from ..config import Config
from ..counters import Count, Tally
from ..errors import DamageError, StoreError
from ..judging.judge import Judge
from ..progress import Progress
from ..store import files, losses
from ..store.replica import read_revision
from ..store.state import State, empty_state, load_snapshot
from .contacts import LiveContacts
from .helper import apart
from .site import Site

T = TypeVar("T")

POLL_SECONDS = 0.2
PATIENCE = 1.0  # how long a message waits for a lesson that was just taught on this machine
SNAPSHOT_SECONDS = 5.0


class _Logged(Progress):
    def note(self, line: str) -> None:
        log.info(line)


def _refit(config: Config, from_file: bool) -> None:
    Site(config, from_file, _Logged()).refresh(to_config=True)


def _rebuild(config: Config, from_file: bool) -> None:
    from .upkeep import rebuild

    rebuild(Site(config, from_file, _Logged()), unasked=True)


class Follower:
    def __init__(self, config: Config, from_file: bool, row: Tally) -> None:
        self._site = Site(config, from_file)
        self._refit = partial(_refit, config, from_file)
        self._replica = self._site.replica
        self._row, self._contacts = row, LiveContacts(self._site.people)
        self._thread = ThreadPoolExecutor(1)
        self._trouble = ""
        self._refitted, self._losses = False, dict[str, str]()
        self._saved_at = 0.0
        self._catching_up: asyncio.Future[None] | None = None
        self._announcement = -1
        with suppress(OSError):  # on a full disk, polling has to do
            files.create(self._replica.announcement)
            self._announcement = os.open(self._replica.announcement, os.O_RDONLY)
        self._followed = self._announced()
        self._state: State | None = None
        try:
            try:
                self._sync()
            except DamageError as error:
                if self._state:  # the model is there, and the rest can wait for the administrator
                    raise
                log.error(str(error))
                apart(partial(_rebuild, config, from_file))
                self._sync()
        except StoreError as error:
            self._complain(str(error))
        self._state = state = self._state or load_snapshot(self._replica.snapshot) or empty_state()
        self.judge = Judge(self._site.policy, state.model, self._contacts.current)
        self.knows_senders = self._knows_senders()

    @property
    def stale(self) -> bool:
        return self._announced() != self._followed

    async def freshen(self) -> None:
        announced = self._announced()
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                if self._catching_up:  # it may have asked before the lesson was committed
                    await asyncio.shield(self._catching_up)
                await asyncio.shield(self._catch_up())
        self._followed = announced

    async def run(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await asyncio.shield(self._catch_up())

    async def change(self, work: Callable[[Site], T]) -> T:
        """Run a small change in our thread, which has the model at hand."""
        return await asyncio.wrap_future(self._thread.submit(work, self._site))

    def save(self, wait: float = 0) -> None:
        """Keep the snapshot near the model, for a restart while the database is away."""
        state = self._state
        if state and self._replica.is_unsaved(state) and time.time() > self._saved_at + wait:
            self._saved_at = time.time()
            self._replica.save(state)

    def _announced(self) -> bytes:
        return os.pread(self._announcement, 16, 0) if self._announcement >= 0 else b""

    def _catch_up(self) -> "asyncio.Future[None]":
        if not self._catching_up:
            self._catching_up = asyncio.ensure_future(self._update())
        return self._catching_up

    async def _update(self) -> None:
        announced = self._announced()
        try:
            await asyncio.get_running_loop().run_in_executor(self._thread, self._sync)
            self._complain("")
        except Exception as error:
            self._complain(log.describe(error))
        finally:
            self._catching_up, self._followed = None, announced
        if self._state and self._state.model is not self.judge.model:
            self.judge = Judge(self.judge.policy, self._state.model)
        self.judge.contacts, self.knows_senders = self._contacts.current, self._knows_senders()
        if self._state and self._replica.is_unsaved(self._state):
            self._thread.submit(self.save, SNAPSHOT_SECONDS)

    def _sync(self) -> None:
        try:
            self._follow_model()
        except DamageError:  # of the ledger, whereas the lists are in a file of their own
            self._follow_contacts()
            raise
        self._follow_contacts()
        self._row[Count.CHECKED] = time.time()

    def _follow_contacts(self) -> None:
        self._contacts.follow()
        told, self._losses = self._losses, losses.noticed(self._site.config.state)
        for part in self._losses.keys() - told.keys():
            log.warning(self._losses[part])

    def _knows_senders(self) -> bool:
        """Unlike the model, they have no snapshot."""
        return self._contacts.loaded and "people" not in self._losses

    def _follow_model(self) -> None:
        if not self._refitted:  # once only: nodes with different settings must not take turns
            if self._site.outdated():
                apart(self._refit)
            self._refitted = True
        known, row = self._state, self._row
        if not known:
            self._state = known = self._replica.current()
        elif self._replica.moved(known):
            latest = read_revision(self._replica.db)
            row[Count.LAG] = max(1, latest.position - known.revision.position)
            if latest.position <= known.revision.position:
                log.warning("the store was restored to another state; following it")
            if latest.settings != known.revision.settings:
                log.warning(f"the model was refitted to other settings ({latest.settings.method})")
            self._state = known = self._replica.current()
        row[Count.POSITION], row[Count.LAG] = known.revision.position, 0

    def _complain(self, trouble: str) -> None:
        if trouble and not self._trouble:
            log.warning(f"{trouble}; filtering goes on with the model as it was")
            if not self._contacts.loaded:
                log.warning("until the sender lists can be read, no score gets spam refused")
        elif self._trouble and not trouble:
            log.info("the store answers again")
        self._trouble = trouble
