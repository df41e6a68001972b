"""All the sessions of one process: who gets in, what they are offered, and their deadlines."""

import asyncio
import socket
import ssl
from collections import Counter
from pathlib import Path
from time import monotonic
from typing import Protocol

from ..config import Config
from ..config.network import within
from ..mail.envelope import Client, Envelope
from ..relay.maildir import MaildirDelivery
from ..relay.replies import Reply
from ..relay.transaction import Relay, Transaction
from ..relay.upstream import Upstream
from .commands import Domains
from .session import Session
from .spool import Spool

BACKLOG = 4096
_HEADROOM = 1024  # bytes that our header fields may add to a message
_PASSED_ON = ("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES")  # if the upstream has them


class Handler(Protocol):
    def relays(self, envelope: Envelope, recipient: str) -> bool:
        """Whether the upstream is to be asked about a recipient. Raises SmtpError to refuse."""

    async def deliver(self, envelope: Envelope, spool: Spool, relay: Transaction) -> list[Reply]:
        """Deal with a message that has arrived whole."""

    def trouble(self, client: Client, error: Exception) -> None:
        """Told of each error that a client is answered for."""


class Server:
    def __init__(self, config: Config, handler: Handler, tls: ssl.SSLContext | None) -> None:
        self.config, self.handler, self.tls = config, handler, tls
        self.lmtp = config.mode == "lmtp"
        self.domains = Domains(config.domains)
        self.is_balancer = within(config.balancers)
        self.upstream = Upstream(config) if config.upstream else None
        # An LMTP upstream answers per recipient, and an SMTP client can be told only one answer.
        single = self.upstream and self.upstream.lmtp and not self.lmtp
        self.max_recipients = 1 if single else config.limits.recipients
        self.sessions: dict[Session, str | None] = {}  # and the address that each counts against
        self._is_trusted = within(config.trusted_peers)
        self._per_client: Counter[str | None] = Counter()
        self._listeners: list[asyncio.Server] = []

    async def listen(self, sockets: list[socket.socket]) -> None:
        loop = asyncio.get_running_loop()
        for sock in sockets:
            if sock.family == socket.AF_UNIX:  # the path belongs to whoever bound it
                start = loop.create_unix_server(  # type: ignore[call-arg]
                    lambda: Session(self), sock=sock, backlog=BACKLOG, cleanup_socket=False
                )
            else:
                start = loop.create_server(lambda: Session(self), sock=sock, backlog=BACKLOG)
            self._listeners.append(await start)

    def stop_listening(self) -> None:
        for listener in self._listeners:
            listener.close()

    def sweep(self) -> None:
        """Enforce the deadlines. Call it a few times a second."""
        now = monotonic()
        for session in list(self.sessions):
            if now > session.deadline:
                session.hang_up(b"421 4.4.2 Timeout\r\n")
            elif session.relay and session.waiting:
                session.relay.park(now)
        if self.upstream:
            self.upstream.sweep(now)

    def dismiss(self, in_transaction_too: bool) -> None:
        """Send waiting clients away. A message that is going upstream always gets its answer."""
        for session in list(self.sessions):
            if session.waiting and (in_transaction_too or not session.relay):
                session.hang_up(b"421 4.3.2 Shutting down\r\n")

    def admit(self, session: Session, counted: bool = True) -> None:
        limits, client = self.config.limits, session.client
        address = client.address if counted and not self._is_near(client) else None
        if address and self._per_client[address] >= limits.connections_per_client:
            session.hang_up(b"421 4.7.0 Too many connections from your address\r\n")
            return
        if session not in self.sessions and len(self.sessions) >= limits.connections:
            # The client that has got nowhere for longest makes room, so idlers lock nobody out.
            idlers = [other for other in self.sessions if other.waiting and other.transport]
            leaving = min(idlers, key=lambda other: other.progressed, default=session)
            leaving.hang_up(b"421 4.3.2 Too many connections\r\n")
        self.sessions[session] = address
        self._per_client[address] += bool(address)

    def release(self, session: Session) -> None:
        if address := self.sessions.pop(session, None):
            self._per_client[address] -= 1
            if not self._per_client[address]:
                del self._per_client[address]
        if self.upstream:
            self.upstream.part(session.client)

    def trusts(self, client: Client) -> bool:
        """To name another client with XFORWARD. An MX has no mail server in front of it."""
        return self.config.mode != "mx" and self._is_near(client)

    def begin(self, client: Client) -> Transaction:
        if self.upstream:
            return Relay(self.upstream, client)
        return MaildirDelivery(Path(self.config.state, "Maildir"))

    async def offers(self, client: Client) -> list[str]:
        size, upstream = self.config.limits.message_size, self.upstream
        if upstream and upstream.extensions is None:
            await upstream.probe(client)
        # While the upstream is unknown we offer all: MAIL is deferred anyway, whereas a missing
        # SMTPUTF8 would make the sender bounce its message.
        if not upstream or upstream.extensions is None:
            return ["PIPELINING", f"SIZE {size}", *_PASSED_ON]
        theirs = upstream.extensions.get("SIZE", "")
        if theirs.isdecimal() and int(theirs):
            size = min(size, max(int(theirs) - _HEADROOM, int(theirs) // 2))
        return ["PIPELINING", f"SIZE {size}", *(e for e in _PASSED_ON if e in upstream.extensions)]

    def withdrew(self, offered: list[str]) -> bool:
        """Whether the upstream lacks an extension that a client was promised."""
        extensions = (self.upstream and self.upstream.extensions) or {}
        return any(e in offered and e not in extensions for e in _PASSED_ON)

    def _is_near(self, client: Client) -> bool:
        return self._is_trusted(client.address) if client.address else not client.forwarded
