"""One connection to the upstream: commands out, whole replies back."""

import asyncio
import re
import ssl
from collections import deque
from collections.abc import Awaitable, Iterable, Iterator
from math import inf
from time import monotonic
from typing import cast

from ..mail.envelope import Client
from .replies import UNANSWERED, Reply, UnansweredError, UpstreamError

MAX_REPLY = 64 * 1024
_LEADING_DOT = re.compile(rb"\n\.")
_REPLY = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*([2-5]\d\d)(?: [^\n]*|\r?)\n")
_REPLY_START = re.compile(rb"(?:[2-5]\d\d-[^\n]*\n)*[^\n]*")


class Link(asyncio.Protocol):
    """Its owner calls `expire` now and then; that is cheaper than a timer per command."""

    def __init__(self, timeout: float, delivery_timeout: float) -> None:
        self.extensions: dict[str, str] = {}
        self.client: Client | None = None  # once it has been passed on, no other may use the link
        self.uses = 0
        self.failure = ""
        self.deadline = inf
        self._timeout, self._delivery_timeout = timeout, delivery_timeout
        self._loop = asyncio.get_running_loop()
        self._transport: asyncio.Transport
        self._buffer = b""
        self._replies: deque[Reply] = deque()
        self._waiter: asyncio.Future[None] | None = None
        self._congested = False

    @property
    def quiet(self) -> bool:
        """Open, and with nothing said that was not asked for."""
        return not (self.failure or self._replies or self._buffer)

    def speak_for(self, client: Client) -> None:
        if not client.address:
            raise UpstreamError("the client's address is unknown, so it cannot be passed on")
        self.client = client

    def preface(self, data: bytes) -> None:
        """For what gets no reply, and so may cross the greeting."""
        if self.failure:
            raise UpstreamError(self.failure)
        self._transport.write(data)

    def write(self, data: bytes) -> None:
        # A reply that came unasked would be taken for the answer to this.
        if not self.quiet:
            said = f"it said {self._replies[0]}" if self._replies else "it spoke out of turn"
            self.abort(said)
            raise UpstreamError(said if self._replies else self.failure)
        self._transport.write(data)

    def command(self, line: bytes) -> Awaitable[Reply]:
        self.write(line + b"\r\n")
        return self.reply()

    async def reply(self, timeout: float = 0) -> Reply:
        while not self._replies:
            await self._wait(timeout or self._timeout)
        self.deadline = inf
        return self._replies.popleft()

    async def send(self, pieces: Iterable[bytes], answers: int) -> list[Reply]:
        """Send a message with CRLF line ends. The dot goes out only after all of it has."""
        reply = await self.command(b"DATA")
        if reply.code != 354:
            self.close()
            if reply.code < 400:
                raise UpstreamError(f"it answered DATA with {reply}")
            return [reply] * answers
        last = b""
        try:
            for piece in _stuffed(pieces):
                if last:
                    self.write(last)
                    await asyncio.sleep(0)  # other sessions get a turn
                    while self._congested:
                        await self._wait(self._timeout)
                last = piece
            self.write(last + b".\r\n")
        except BaseException:
            self.abort("the message was cut")
            raise
        replies: list[Reply] = []
        try:
            while len(replies) < answers:
                replies.append(await self.reply(self._delivery_timeout))
        except UpstreamError as error:
            if not replies:
                raise UnansweredError(error.cause) from None
            replies += [UNANSWERED] * (answers - len(replies))  # LMTP: the others are delivered
        return replies

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        if not self.quiet:  # RFC 3207 §6: it would pass for protected text
            raise UpstreamError("it sent text behind its STARTTLS reply")
        secured = await self._loop.start_tls(
            self._transport,
            self,
            context,
            server_hostname=host,
            ssl_handshake_timeout=self._timeout,
        )
        self._transport = cast(asyncio.Transport, secured)

    def close(self) -> None:
        """Leave politely, which also drops a transaction that has not reached DATA."""
        if not self.failure:
            self._transport.write(b"QUIT\r\n")
            self._transport.close()
            self._fail("the connection is closed")

    def abort(self, cause: str) -> None:
        self._fail(cause)
        self._transport.abort()

    def expire(self, now: float) -> None:
        if now > self.deadline:
            self.abort("it did not answer in time")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        data, at = self._buffer + data, 0
        while at < len(data) and (match := _REPLY.match(data, at)):
            lines, at = match[0], match.end()
            if lines.count(b"\r\n") != lines.count(b"\n"):
                lines = lines.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
            self._replies.append(Reply(int(match[1]), lines))
        self._buffer = rest = data[at:]
        if rest and (len(rest) > MAX_REPLY or not _REPLY_START.fullmatch(rest)):
            self.abort("its reply is not SMTP")
        elif len(self._replies) > MAX_REPLY:
            self.abort("it floods us with replies")
        elif self._replies:
            self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._fail(f"it closed the connection ({exc})" if exc else "it closed the connection")

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()

    def _wait(self, timeout: float) -> "asyncio.Future[None]":
        if self.failure:
            raise UpstreamError(self.failure)
        self.deadline = monotonic() + timeout
        self._waiter = self._loop.create_future()
        return self._waiter

    def _fail(self, cause: str) -> None:
        self.failure = self.failure or cause
        self.deadline = inf
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


def _stuffed(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Double each dot that starts a line (RFC 5321 §4.5.2)."""
    at_line_start = True
    for piece in pieces:
        lead = b"." if at_line_start and piece.startswith(b".") else b""
        at_line_start = piece.endswith(b"\n") if piece else at_line_start
        yield lead + _LEADING_DOT.sub(b"\n..", piece)
