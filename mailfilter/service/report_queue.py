"""Users' reports wait here, on disk, so that a mail program never waits for the store.

Each is a file. Whichever worker comes first has them learned, in a process of its own.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path

from msgspec import DecodeError, Struct, msgpack

from .. import log
from ..config import Config
from ..errors import StoreError
from ..mail.excerpt import Excerpt
from ..store import files
from . import reporting, teaching
from .helper import apart
from .site import Site

MAX_WAITING, AT_ONCE = 50_000, 1000
GATHER_SECONDS, RETRY_SECONDS = 0.1, 5


class Report(Struct):
    user: str
    label: str  # empty to take the user's earlier report back
    excerpt: Excerpt


class ReportQueue:
    def __init__(self, config: Config) -> None:
        self._config, self._folder = config, folder_of(config)
        self._news = asyncio.Event()
        self._added = 0

    async def add(self, report: Report) -> None:
        """Durable on return."""
        try:
            await asyncio.to_thread(self._write, report)
        except OSError as error:
            raise StoreError(f"cannot write to {self._folder}: {error.strerror}") from None
        self._news.set()

    async def run(self) -> None:
        failing = False
        while True:
            self._news.clear()
            try:
                if waiting(self._folder):
                    await asyncio.to_thread(apart, partial(_learn, self._config, self._folder))
                failing = False
            except Exception as error:
                if not failing:
                    cause = log.describe(error)
                    log.warning(f"{cause}; users' reports wait in {self._folder}")
                failing = True
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), RETRY_SECONDS)
            await asyncio.sleep(RETRY_SECONDS if failing else GATHER_SECONDS)

    def _write(self, report: Report) -> None:
        self._folder.mkdir(0o770, exist_ok=True)
        if self._added % 100 == 0 and len(waiting(self._folder)) >= MAX_WAITING:
            raise StoreError(f"{MAX_WAITING:,} reports are waiting in {self._folder}")
        self._added += 1
        files.write_durably(
            self._folder / f"{time.time_ns()}.{os.getpid()}", msgpack.encode(report)
        )


def folder_of(config: Config) -> Path:
    return Path(config.state, "reports")


def waiting(folder: Path) -> list[str]:
    """Oldest first."""
    return sorted(x for x in os.listdir(folder) if x[0] != ".") if folder.is_dir() else []


def drop(folder: Path, users: Sequence[str]) -> None:
    for path in (folder / name for name in waiting(folder)):
        with suppress(FileNotFoundError, DecodeError):
            if msgpack.decode(path.read_bytes(), type=Report).user in users:
                path.unlink()


def _learn(config: Config, folder: Path) -> None:
    site, lock = Site(config), os.open(folder, os.O_RDONLY)
    fcntl.flock(lock, fcntl.LOCK_EX)
    while paths := [folder / name for name in waiting(folder)[:AT_ONCE]]:
        reports = []
        for path in paths:
            try:
                reports.append((path, msgpack.decode(path.read_bytes(), type=Report)))
            except DecodeError:
                path.unlink()
        # Only one user's order matters.
        reports.sort(key=lambda pair: pair[1].user)
        for (user, teaches), run in groupby(
            reports, lambda pair: (pair[1].user, bool(pair[1].label))
        ):
            own = dict(run)
            if teaches:
                lessons = [(report.label, report.excerpt) for report in own.values()]
                reporting.report(site, user, lessons, f"spamd:{user}")
            else:
                digests = site.ledger.digests([report.excerpt for report in own.values()])
                teaching.withdraw(site, user, digests)
                site.people.take_back(digests, owner=user)
            for path in own:
                path.unlink(missing_ok=True)
