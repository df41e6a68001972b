"""One worker process. Its config never changes: a reload starts new workers."""

import asyncio
import ctypes
import gc
import os
import signal
import socket
import ssl
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib import import_module
from time import monotonic
from typing import TYPE_CHECKING, Protocol

import uvloop

from .. import log
from ..counters import Count, Counters
from ..mail.envelope import own_client
from ..service.filtering import Filter
from ..service.follower import Follower
from ..service.peers import Front
from ..service.recorder import Recorder
from .listeners import BACKLOG
from .setup import Setup

if TYPE_CHECKING:
    from ..smtp.proxy import Proxy

SWEEP_SECONDS = 0.25
HEALTH_SECONDS = 3
_M_ARENA_MAX = -8  # malloc.h


class Listener(Protocol):
    def close(self) -> None: ...


class Worker:
    def __init__(self, setup: Setup, counters: Counters, row: int) -> None:
        _share_heap()
        self._setup, self._counters, self._row = setup, counters, counters.rows[row]
        self._follower = Follower(setup.config, setup.from_file, self._row)
        self._recorder = Recorder(setup.config, setup.node, self._row)
        self._filter = Filter(setup.config, self._follower, self._recorder, self._row)
        self._connections = self._filter.connections
        self._listeners: list[Listener] = []
        self._proxy: Proxy | None = None
        self._leaving = asyncio.Event()
        self._dismiss_at, self._stopping = float("inf"), False

    def run(self, lifeline: int) -> None:
        # The loop needs the interpreter back after every system call, many times for one message.
        sys.setswitchinterval(0.0001)
        gc.freeze()
        gc.set_threshold(20_000)
        uvloop.run(self._serve(lifeline))

    async def _serve(self, lifeline: int) -> None:
        loop = asyncio.get_running_loop()
        limits = self._setup.config.limits
        loop.set_exception_handler(_unexpected)
        loop.add_signal_handler(signal.SIGTERM, self._leave, 0)
        # After a reload our sessions go on in peace, for as long as one message may take.
        loop.add_signal_handler(signal.SIGUSR1, self._leave, limits.data_timeout)
        loop.add_reader(lifeline, os._exit, 1)  # the supervisor was killed: free the port
        for protocol, sockets in self._setup.sockets.items():
            if sockets:
                session = self._sessions(protocol)
                self._listeners += [await _listen(session, sock) for sock in sockets]
        if self._setup.metrics:
            self._serve_metrics(self._setup.metrics)
        jobs = self._follower, self._recorder, self._filter.self_learning, self._filter.report_queue
        tasks = [asyncio.create_task(job.run()) for job in jobs]

        while not self._leaving.is_set():
            self._sweep()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._leaving.wait(), SWEEP_SECONDS)
        await asyncio.sleep(0.02)  # connections accepted just now become sessions
        while self._connections:
            if (late := monotonic() - self._dismiss_at) >= 0:
                self._connections.dismiss(in_transaction_too=late > limits.drain_timeout)
            self._sweep()
            await asyncio.sleep(0.05)

        for task in tasks:
            task.cancel()
        if self._proxy and self._proxy.upstream:
            self._proxy.upstream.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._recorder.close(self._stopping), 5)
        self._follower.save()

    def _sessions(self, protocol: str) -> Callable[[], asyncio.Protocol]:
        """A protocol's code takes memory, so it is loaded only if it is served."""
        config = self._setup.config
        if protocol != "smtp":
            module = import_module(f"..{protocol}.session", __package__)
            return partial(module.Session, Front(config, self._filter))
        from ..smtp.handler import Handler
        from ..smtp.proxy import Proxy
        from ..smtp.session import Session

        self._proxy = Proxy(
            config, Handler(config, self._filter), self._connections, self._setup.tls
        )
        return partial(Session, self._proxy)

    def _sweep(self) -> None:
        self._row[Count.HEARTBEAT] = monotonic()
        self._row[Count.SESSIONS] = len(self._connections)
        self._row[Count.LOG_DROPPED] += log.take_dropped()
        self._connections.sweep()
        if self._proxy:
            self._proxy.sweep()

    def _leave(self, grace: float) -> None:
        self._dismiss_at = min(self._dismiss_at, monotonic() + grace)
        self._stopping |= not grace
        for listener in self._listeners:
            listener.close()
        self._leaving.set()

    def _serve_metrics(self, sock: socket.socket) -> None:
        from .metrics import Metrics, MetricsServer

        metrics = Metrics(self._counters, lambda: self._follower.judge.model.sizes)
        self._listeners.append(MetricsServer(sock, metrics, self._trouble))

    async def _trouble(self) -> str:
        if not (upstream := self._proxy and self._proxy.upstream):
            return ""
        cause = await upstream.trouble(own_client(self._setup.config.hostname), HEALTH_SECONDS)
        return cause and f"upstream {upstream.name}: {cause}"


def _share_heap() -> None:
    """glibc would give each thread a heap of its own: 8 MB more, for threads that take turns."""
    with suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


async def _listen(session: Callable[[], asyncio.Protocol], sock: socket.socket) -> asyncio.Server:
    loop = asyncio.get_running_loop()
    if sock.family == socket.AF_UNIX:  # the path belongs to whoever bound it
        return await loop.create_unix_server(  # type: ignore[call-arg]
            session, sock=sock, backlog=BACKLOG, cleanup_socket=False
        )
    return await loop.create_server(session, sock=sock, backlog=BACKLOG)


def _unexpected(_: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
    problem = context.get("exception")
    if not isinstance(problem, ssl.SSLError | ConnectionError):  # those are the client's affair
        detail = log.describe(problem) if isinstance(problem, BaseException) else ""
        log.error(f"{context.get('message', 'unexpected:')} {detail}")
