"""aiosmtpd's connection handling, made safe for a proxy. Only this module uses its private names.

aiosmtpd reads the commands, dispatches them and parses PROXY headers. Changed here: a disconnect
never cancels a command, so the upstream is never left half-way; deadlines are fields that the
server checks, in place of a timer per command; and message data is read in bulk.
"""

import asyncio
import logging
import ssl
from collections.abc import Callable
from math import inf
from time import monotonic
from typing import Any, cast

from aiosmtpd import smtp
from aiosmtpd.proxy_protocol import ProxyData

CHUNK = 64 * 1024  # of message data at a time; about a fifth of a millisecond
MAX_COMMAND = 4096  # room for DSN parameters and UTF-8 addresses

for _name in ("mail.log", "mail.debug"):  # they would log what clients send, unescaped
    logging.getLogger(_name).disabled = True
smtp.sanitized_log = lambda *_, **__: None  # or it would prepare each command for them, twice


class Inbound(smtp.SMTP):
    line_length_limit = 64 * 1024  # sets how much is buffered before the client must wait
    command_size_limit = MAX_COMMAND
    commands: dict[str, str] = {}  # and the methods that obey them

    def __init__(self, hostname: str, banner: str, idle_timeout: float) -> None:
        self.deadline = inf  # by when the client must have said its next line or chunk
        self.replies_left = inf  # every reply counts, so that no client can keep us busy for free
        self._idle_timeout = idle_timeout
        self._unsent = b""
        super().__init__(
            self,
            hostname=hostname,
            ident=banner,
            enable_SMTPUTF8=True,
            loop=asyncio.get_running_loop(),
        )
        self._smtp_methods = {verb: getattr(self, name) for verb, name in self.commands.items()}
        self._handle_hooks = {"PROXY": self.handle_PROXY}

    def __dir__(self) -> tuple[str, ...]:
        # aiosmtpd inspects every attribute on every connection. This also keeps AUTH out.
        return ()

    async def handle_PROXY(self, _: object, __: object, ___: object, header: ProxyData) -> bool:
        """Whether to go on."""
        return False

    def opened(self, transport: asyncio.BaseTransport) -> None:
        """Called before the greeting."""

    def closed(self) -> None:
        """Called once, after the last command has run to its end."""

    def failed(self, error: Exception) -> None:
        """Called when a command raises, to answer it."""

    def expect_proxy_header(self, timeout: float) -> None:
        self._proxy_timeout = timeout

    def say(self, lines: bytes, now: bool = True) -> None:
        """Without `now`, the reply may wait for those to pipelined commands (RFC 2920 §3.2)."""
        self._unsent += lines
        transport: Any = self.transport
        if transport and (now or b"\n" not in self._buffer):
            if not transport.is_closing():
                transport.write(self._unsent)
            self._unsent = b""
            if transport.get_write_buffer_size() > 2**20:  # it sends, but never reads
                self.hang_up()
        self.deadline = monotonic() + self._idle_timeout
        self.replies_left -= 1
        if self.replies_left < 0:
            self.hang_up(b"421 4.7.0 Too many commands without a message\r\n")

    def hang_up(self, last_words: bytes = b"") -> None:
        transport, self.transport = cast(asyncio.Transport | None, self.transport), None
        if transport and not transport.is_closing():
            transport.write(self._unsent + last_words)
            if transport.get_write_buffer_size():
                transport.abort()
            transport.close()
        self._reader.feed_eof()

    async def read_data(self, feed: Callable[[bytes], bytes | None], timeout: float) -> bool:
        """Pass chunks to `feed` until it returns what is left over. False if the client left."""
        overall = monotonic() + timeout
        while self.transport:
            self.deadline = min(overall, monotonic() + self._idle_timeout)
            if not (chunk := await self._reader.read(CHUNK)):
                break
            if (rest := feed(chunk)) is not None:
                self._buffer[:0] = rest
                return self.transport is not None
            if self._buffer:
                await asyncio.sleep(0)  # other sessions get a turn
        self.hang_up()
        return False

    async def start_tls(self, context: ssl.SSLContext) -> None:
        # RFC 3207 §4.2: what was sent ahead in the clear must not pass for protected text.
        await self._reader.read(len(self._buffer))
        transport, self.transport = self.transport, None  # nothing may be said in the handshake
        if transport:
            self.transport = self._reader._transport = await self.loop.start_tls(  # type: ignore[attr-defined]
                cast(asyncio.Transport, transport), self, context, server_side=True
            )

    async def push(self, status: str | bytes) -> None:
        if status:
            self.say((status.encode() if isinstance(status, str) else status) + b"\r\n")

    async def handle_exception(self, error: Exception) -> str:
        if isinstance(error, asyncio.IncompleteReadError) or not self.transport:
            self.hang_up()
        else:
            self.failed(error)
        return ""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._buffer: bytearray = cast(Any, self._reader)._buffer
        self.opened(transport)

    def data_received(self, data: bytes) -> None:
        if not self._reader._eof:  # type: ignore[attr-defined]
            self._reader.feed_data(data)

    def eof_received(self) -> bool:
        self._reader.feed_eof()
        # A client may close its half and still wait for replies; TLS has no such state.
        return bool(self.transport and not self.transport.get_extra_info("sslcontext"))

    def connection_lost(self, error: Exception | None) -> None:
        self.transport = None
        self._reader.feed_eof()

    def _reset_timeout(self, duration: float | None = None) -> None:
        self.deadline = monotonic() + (duration or self._idle_timeout)

    def _set_rset_state(self) -> None:
        pass  # aiosmtpd's envelope is not used

    async def _handle_client(self) -> None:
        try:
            await super()._handle_client()
        except (OSError, asyncio.IncompleteReadError, AssertionError):
            pass  # the client left; in a PROXY header, aiosmtpd asserts that it has not
        finally:
            self.hang_up()
            self.closed()
            # These point back at us; without them we are freed at once.
            self._smtp_methods, self._handle_hooks, self.event_handler = {}, {}, None
            self._client_connected_cb = self._writer = self._stream_writer = None  # type: ignore[assignment]
