"""The console's process. It shares only the store with those that carry mail."""

import asyncio
import os
import select
import threading
from contextlib import suppress
from itertools import chain
from time import monotonic

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from .. import log
from ..config.network import endpoint
from ..service import access
from ..service.site import Site
from ..web.app import application
from .listeners import endpoint_of
from .setup import Setup

MAX_CONNECTIONS = 200
REQUEST_SECONDS = 60


class _Connection(H11Protocol):
    """uvicorn waits for a request for ever, so idlers would take all connections."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()
        if len(self.connections) >= MAX_CONNECTIONS:
            idlers = [x for x in self.connections if isinstance(x, _Connection) and x._idle]
            longest = min(idlers, key=lambda x: x._since)
            self.connections.discard(longest)
            longest.transport.abort()

    def on_response_complete(self) -> None:
        self._timer.cancel()
        self._await_request()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    @property
    def _idle(self) -> bool:
        return not self.cycle or self.cycle.response_complete or self.cycle.more_body

    def _await_request(self) -> None:
        self._since = monotonic()
        self._timer: asyncio.TimerHandle = self.loop.call_later(REQUEST_SECONDS, self._expire)

    def _expire(self) -> None:
        if self._idle:
            self.transport.abort()


def run(setup: Setup, lifeline: int) -> None:
    config = setup.config
    assert setup.web and config.web
    with suppress(PermissionError):  # a sandbox may forbid it
        os.nice(10)
    for sock in chain.from_iterable(setup.sockets.values()):
        sock.close()
    threading.Thread(target=_end_with_supervisor, args=[lifeline], daemon=True).start()
    plain = endpoint(config.web, "web").local
    if not config.web_url:
        access.note_address(config, endpoint_of(setup.web))
    if config.listeners and not config.upstream:  # a trial; a real site's log must hold no key
        log.info(f"  open the console  {access.link(Site(config), '')}")
    settings = uvicorn.Config(
        application(config),
        ssl_certfile=None if plain else config.tls_certificate,
        ssl_keyfile=None if plain else config.tls_key,
        access_log=False,  # paths hold sign-in links
        log_level="error",
        proxy_headers=False,
        server_header=False,
        ws="none",
        lifespan="off",
        http=_Connection,
        timeout_graceful_shutdown=int(config.limits.drain_timeout),
    )
    uvicorn.Server(settings).run([setup.web])


def _end_with_supervisor(lifeline: int) -> None:
    select.select([lifeline], [], [])
    os._exit(1)
