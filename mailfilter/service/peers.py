"""A connection from a mail server that asks for our verdict, by milter or spamd."""

import asyncio
from collections.abc import Coroutine
from math import inf
from time import monotonic
from typing import Any, cast

from .. import log
from ..config import Config
from ..config.network import LOOPBACK, plain_ip, within
from .filtering import Filter


class Front:
    """What the connections of one process share."""

    def __init__(self, config: Config, filter: Filter) -> None:
        self.config, self.filter, self.connections = config, filter, filter.connections
        self.admits = within([*LOOPBACK, *config.mail_servers])


class Peer(asyncio.Protocol):
    def __init__(self, front: Front, patience: float) -> None:
        self.front, self.address = front, ""  # which is empty on a Unix socket
        self.progressed = monotonic()
        self.deadline = self.progressed + patience
        self.in_transaction = False
        self.transport: asyncio.Transport | None = None
        self._patience = patience
        self._task: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> bool:
        return not self._task

    @property
    def connected(self) -> bool:
        return self.transport is not None

    def received(self, data: bytes) -> None:
        """Never called while `work` is at it; then it is called with no data."""

    def closed(self) -> None:
        """Called once, after any work has ended."""

    def work(self, job: Coroutine[Any, Any, None]) -> None:
        """Run it to its end, even if the peer leaves, and read nothing more until then."""
        self._task, self.deadline = asyncio.create_task(self._run(job)), inf

    def say(self, data: bytes) -> None:
        if self.transport and not self.transport.is_closing():
            self.transport.write(data)

    def park(self, now: float) -> None:
        """It holds nothing that others need."""

    def hang_up(self, last_words: bytes = b"") -> None:
        """The last words are SMTP's, which this peer does not speak."""
        if self.transport:
            self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._early = b""
        if isinstance(transport.get_extra_info("sockname"), tuple):
            self.address = plain_ip((transport.get_extra_info("peername") or ["0.0.0.0"])[0])
            if not self.front.admits(self.address):
                log.warning(f"client={self.address} is not in mail_servers")
                self.hang_up()
                return
        self.front.connections.admit(self, None)

    def data_received(self, data: bytes) -> None:
        if self._task:
            self._early += data
            cast(asyncio.Transport, self.transport).pause_reading()
            return
        self.deadline = monotonic() + self._patience
        if self.transport and self.transport.get_write_buffer_size() > 2**20:
            self.hang_up()  # it sends, but never reads
            return
        try:
            self.received(data)
        except Exception as error:
            log.warning(f"client={self.address or 'local'} spoke wrongly: {log.describe(error)}")
            self.hang_up()

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport = None
        if not self._task:
            self._end()

    async def _run(self, job: Coroutine[Any, Any, None]) -> None:
        try:
            await job
        except Exception as error:
            log.error(log.describe(error))
            self.hang_up()
        self._task, self.progressed = None, monotonic()
        if not self.transport:
            self._end()
        elif not self.transport.is_closing():
            early, self._early = self._early, b""
            if early:
                self.transport.resume_reading()
            self.data_received(early)
        else:
            self.deadline = self.progressed + self._patience

    def _end(self) -> None:
        self.closed()
        self.front.connections.release(self)
