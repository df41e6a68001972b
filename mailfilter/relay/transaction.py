"""One transaction with the upstream, in step with the client's."""

import re
from collections.abc import Iterable, Sequence
from time import monotonic
from typing import Protocol

from ..mail.envelope import Client
from .link import Link
from .replies import Reply, UpstreamError
from .upstream import Upstream

# A client that takes longer than this gives up its upstream connection; MAIL and RCPT are
# replayed when the message is complete. So slow clients cannot use up the mail server's processes.
PARK_AFTER = 10.0

_SIZE = re.compile(rb" +SIZE=\d+(?=(?: +[\w-]+(?:=\S*)?)* *$)", re.I)


class Transaction(Protocol):
    async def mail(self, line: bytes) -> Reply: ...
    async def rcpt(self, line: bytes) -> Reply: ...
    async def send(self, pieces: Iterable[bytes]) -> list[Reply]: ...
    def narrow(self, mail: bytes, rcpts: Sequence[bytes]) -> None: ...
    def park(self, now: float) -> None: ...
    def drop(self) -> None: ...


class Relay:
    def __init__(self, upstream: Upstream, client: Client) -> None:
        self._upstream, self._client = upstream, client
        self._link: Link | None = None
        self._accepted: list[bytes] = []
        self._since = 0.0

    async def mail(self, line: bytes) -> Reply:
        link = self._link = await self._upstream.take(self._client)
        self._since = monotonic()
        try:
            reply = await self._start(link, line)
            if reply.code == 421 and link.uses:
                raise UpstreamError(str(reply))
        except UpstreamError:
            link.close()
            if not link.uses:
                raise
            # The server closed this connection while we kept it for reuse.
            link = self._link = await self._upstream.open(self._client)
            reply = await self._start(link, line)
        if reply.code >= 500 and "SIZE" not in link.extensions and _SIZE.search(line):
            line = _SIZE.sub(b"", line)  # SIZE was our offer, not the server's
            reply = await self._start(link, line)
        return self._note(line, reply)

    async def rcpt(self, line: bytes) -> Reply:
        link = self._link or await self._resume()
        return self._note(line, await link.command(line))

    async def send(self, pieces: Iterable[bytes]) -> list[Reply]:
        """One reply from SMTP; one per accepted recipient from LMTP (RFC 2033 §4.2)."""
        link = self._link or await self._resume()
        replies = await link.send(pieces, len(self._accepted) - 1 if self._upstream.lmtp else 1)
        self._link = None
        if any(reply.code == 421 or 300 <= reply.code < 400 for reply in replies):
            link.close()
        self._upstream.give_back(link)
        return [_final(reply) for reply in replies]

    def narrow(self, mail: bytes, rcpts: Sequence[bytes]) -> None:
        """Have the next message go to only these of the recipients, in a transaction of its own."""
        self.drop()
        self._accepted = [mail, *rcpts]

    def park(self, now: float) -> None:
        """Called while we wait for the client."""
        # A server that knows the client would count a second connection against its rate.
        spare = self._link and self._link.client and not self._upstream.crowded(now)
        if (
            self._link
            and self._link.quiet
            and now - self._since > PARK_AFTER * (12 if spare else 1)
        ):
            self.drop()

    def drop(self) -> None:
        if self._link:
            self._link.close()
            self._link = None

    async def _start(self, link: Link, line: bytes) -> Reply:
        for attributes in self._upstream.introduction(link, self._client):
            if not (reply := await link.command(attributes)).ok:
                raise UpstreamError(f"it answered XFORWARD with {reply}")
        return await link.command(line)

    async def _resume(self) -> Link:
        lines, self._accepted = self._accepted, []
        try:
            for line in lines:
                reply = await (self.rcpt if self._accepted else self.mail)(line)
                if not reply.ok:  # the client was told 250, so it cannot be told otherwise now
                    raise UpstreamError(f"it took back an address that it had accepted: {reply}")
        except UpstreamError:
            self.drop()
            raise
        finally:
            self._accepted = lines
        assert self._link
        return self._link

    def _note(self, line: bytes, reply: Reply) -> Reply:
        if reply.ok:
            self._accepted.append(line)
        return _final(reply)


def _final(reply: Reply) -> Reply:
    if 300 <= reply.code < 400:
        return UpstreamError("").reply
    return reply
