"""The main process. It owns the sockets, keeps the workers running and talks to systemd.

It loads neither numpy nor the model, so it stays small and is safe to fork.
"""

import os
import resource
import select
import signal
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, NoReturn

from .. import log
from ..config import Config
from ..config.network import Endpoint, endpoint
from ..counters import ROWS, Count, Counters
from ..errors import UserError
from ..service import serving
from ..store.files import state_folder
from . import listeners, reloading, systemd
from .setup import Setup

if TYPE_CHECKING:
    from ssl import SSLContext

STUCK_AFTER = 60  # seconds without a heartbeat
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD)


def check(config: Config, endpoints: list[Endpoint]) -> "SSLContext | None":
    """Raise if this config cannot be served; else return its TLS context."""
    serving.check_exposure(config, endpoints)
    tls = serving.tls_context(config)
    state_folder(config.state)
    if endpoints and not config.upstream:
        for name in ("", "tmp", "new", "cur"):
            Path(config.state, "Maildir", name).mkdir(0o700, exist_ok=True)
    if config.reject_above is not None and not config.may_refuse:
        log.warning(f"in mode {config.mode} spam is never refused: it would bounce")
    return tls


class Supervisor:
    def __init__(self, load: Callable[[], Config], from_file: bool) -> None:
        self._load = load
        config = load()
        inherited = systemd.inherited_sockets()
        self._endpoints = [listeners.endpoint_of(sock) for sock in inherited] or config.listeners
        tls = check(config, self._endpoints)
        sockets = {
            protocol: inherited
            if protocol == "smtp" and inherited
            else list(map(listeners.bind, some))
            for protocol, some in config.endpoints.items()
        }
        self.endpoints = [(x, listeners.endpoint_of(sock)) for x in sockets for sock in sockets[x]]
        metrics = listeners.bind(endpoint(config.metrics, "metrics")) if config.metrics else None
        web = listeners.bind(endpoint(config.web, "web")) if config.web else None
        node = f"{config.hostname}/{self.endpoints[0][1]}"
        self.setup = Setup(config, from_file, tls, sockets, metrics, web, node)
        self._counters = Counters()
        self._workers: dict[int, tuple[int, Setup]] = {}  # by process id: counters row and setup
        self._consoles: dict[int, Setup] = {}  # a second one only while the first makes way
        self._next: Setup | None = self.setup  # whose workers are starting
        self._stopping = False
        self._respawn_at = self._console_at = 0.0

    def run(self, ready: Callable[[], None]) -> int:
        with suppress(ValueError, OSError):
            most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._lifeline = os.pipe()
        self._wakeup = os.pipe()
        os.set_blocking(self._wakeup[1], False)
        signal.set_wakeup_fd(self._wakeup[1])
        for number in _SIGNALS:
            signal.signal(number, lambda *_: None)
        self._staff(self.setup)
        status = 0
        while self._workers or self._consoles or not self._stopping:
            waking = select.select(self._wakeup[:1], [], [], 0.01 if self._next else 0.25)[0]
            signals = os.read(self._wakeup[0], 64) if waking else b""
            if signal.SIGTERM in signals or signal.SIGINT in signals:
                self._stop()
            elif signal.SIGHUP in signals and not self._stopping:
                self._reload()
            if not self._reap():
                status = 1
                self._stop()
            if self._next and all(self._beats(self._next)):
                self._switch(self._next, ready)
            self._kill_stuck()
            if not self._stopping:
                self._watch()
        return status

    def _reload(self) -> None:
        systemd.notify("RELOADING=1")
        config = old = self.setup.config
        try:
            config = self._load()
            reloading.answer(config.state, reloading.HEARD)
            for key in ("listen", "milter", "spamd", "metrics", "web", "state"):
                if getattr(config, key) != getattr(old, key):
                    raise UserError(f"{key}: changing this needs `systemctl restart mailfilter`")
            setup = self.setup._replace(config=config, tls=check(config, self._endpoints))
        except UserError as error:
            self._keep_old(config, str(error))
            return
        self._signal(signal.SIGTERM, lambda other: other is self._next and other is not self.setup)
        self._next = setup
        self._staff(setup)

    def _keep_old(self, new: Config, cause: str) -> None:
        log.error(failure := f"{cause}; the old config stays in use")
        systemd.notify("READY=1")
        reloading.answer(new.state, failure)

    def _switch(self, setup: Setup, ready: Callable[[], None]) -> None:
        self._signal(signal.SIGUSR1, lambda other: other is not setup)
        if setup is self.setup:
            ready()
        else:
            self._end_consoles()
            log.info("reloaded")
            reloading.answer(setup.config.state)
        self.setup, self._next = setup, None
        systemd.notify("READY=1")

    def _stop(self) -> None:
        if not self._stopping:
            systemd.notify("STOPPING=1")
            for sock in chain.from_iterable(self.setup.sockets.values()):
                sock.close()
        self._stopping, self._next = True, None
        self._signal(signal.SIGTERM, lambda _: True)
        self._end_consoles()

    def _end_consoles(self) -> None:
        for pid in self._consoles:
            os.kill(pid, signal.SIGTERM)

    def _reap(self) -> bool:
        """False if the first workers could not start."""
        while (self._workers or self._consoles) and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in self._consoles:
                if self._consoles.pop(ended[0]) is self.setup and not self._stopping:
                    log.error("the console has ended; starting another")
                    self._console_at = monotonic() + 2
                continue
            row, setup = self._workers.pop(ended[0])
            started = bool(self._counters.rows[row][Count.HEARTBEAT])
            self._counters.clear(row)
            if setup is self._next:
                if setup is self.setup:
                    return False
                self._signal(signal.SIGTERM, lambda other: other is self._next)
                self._next = None
                self._keep_old(setup.config, "a worker could not start, and the log says why")
            elif setup is self.setup and not self._stopping:
                code = os.waitstatus_to_exitcode(ended[1])
                log.error(f"worker {ended[0]} ended with status {code}; starting another")
                self._counters.rows[row][Count.RESTARTS] += 1
                self._respawn_at = monotonic() + (0 if started else 5)
        return True

    def _kill_stuck(self) -> None:
        for pid, (row, _) in self._workers.items():
            if 0 < self._counters.rows[row][Count.HEARTBEAT] < monotonic() - STUCK_AFTER:
                os.kill(pid, signal.SIGKILL)

    def _watch(self) -> None:
        if monotonic() >= self._respawn_at:
            self._staff(self.setup)
        # Only once mail flows, so that it does not slow the start.
        missing = self.setup.web and all(x is not self.setup for x in self._consoles.values())
        if missing and not self._next and monotonic() >= self._console_at:
            self._consoles[self._fork(self._console)] = self.setup
        if any(self._counters.live(Count.HEARTBEAT)):
            systemd.notify("WATCHDOG=1")

    def _beats(self, setup: Setup) -> list[float]:
        rows = [row for row, own in self._workers.values() if own is setup]
        return [self._counters.rows[row][Count.HEARTBEAT] for row in rows]

    def _signal(self, number: int, chosen: Callable[[Setup], bool]) -> None:
        for pid, (_, setup) in self._workers.items():
            if chosen(setup):
                os.kill(pid, number)

    def _staff(self, setup: Setup) -> None:
        missing = (setup.config.workers or os.cpu_count() or 1) - len(self._beats(setup))
        free = sorted(set(range(ROWS)) - {row for row, _ in self._workers.values()})
        for row in free[: max(0, missing)]:
            self._workers[self._fork(partial(self._work, setup, row))] = row, setup

    def _work(self, setup: Setup, row: int) -> None:
        from .worker import Worker

        Worker(setup, self._counters, row).run(self._lifeline[0])

    def _console(self) -> None:
        from . import console

        console.run(self.setup, self._lifeline[0])

    def _fork(self, job: Callable[[], None]) -> int:
        # A signal must not reach the child while it still has our handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
        if not (pid := os.fork()):
            self._be_child(job)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        return pid

    def _be_child(self, job: Callable[[], None]) -> NoReturn:
        status = 1
        try:
            signal.set_wakeup_fd(-1)
            for number in _SIGNALS:
                ours = number in (signal.SIGINT, signal.SIGHUP)  # a terminal sends these to all
                signal.signal(number, signal.SIG_IGN if ours else signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
            for descriptor in (*self._wakeup, self._lifeline[1]):
                os.close(descriptor)
            job()
            status = 0
        except BaseException as error:
            log.error(log.describe(error))
        finally:
            os._exit(status)
