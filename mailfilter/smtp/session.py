"""The commands of one inbound SMTP or LMTP session."""

import asyncio
import re
from math import inf
from time import monotonic

from aiosmtpd.proxy_protocol import V2_CMD, ProxyData
from msgspec import structs

from ..config.network import plain_ip
from ..mail.envelope import Client, Envelope, helo_name
from ..relay.replies import Reply, SmtpError, UpstreamError, reply_for
from ..relay.transaction import Transaction
from ..service.spool import Spool
from .commands import read_path, read_xforward
from .data import Data
from .inbound import Inbound
from .proxy import Proxy

MAX_WASTED = 100  # commands between two messages, beyond two per recipient
PROXY_TIMEOUT = 10

_OK = b"250 2.0.0 Ok\r\n"
_SIZE = re.compile(r" SIZE=(\d{1,20})", re.I)
_COMMANDS = "HELO EHLO LHLO STARTTLS XFORWARD MAIL RCPT DATA RSET NOOP VRFY HELP QUIT"


class Session(Inbound):
    commands = {verb: f"smtp_{verb}" for verb in _COMMANDS.split()}

    def __init__(self, proxy: Proxy) -> None:
        config = proxy.config
        banner = "LMTP mailfilter" if proxy.lmtp else "ESMTP mailfilter"
        super().__init__(config.hostname, banner, config.limits.idle_timeout)
        self.proxy = proxy
        self.client = Client()
        self.progressed = monotonic()
        self.relay: Transaction | None = None
        self._envelope: Envelope | None = None
        self._forwarded: Client | None = None
        self._failure: Reply | None = None  # why the transaction broke off
        self._offered: list[str] = []
        self._secure = False
        self._max_replies = self.replies_left = MAX_WASTED + 2 * config.limits.recipients

    @property
    def waiting(self) -> bool:
        return self.deadline < inf

    @property
    def connected(self) -> bool:
        return self.transport is not None

    @property
    def in_transaction(self) -> bool:
        return self.relay is not None

    def park(self, now: float) -> None:
        if self.relay:
            self.relay.park(now)

    def opened(self, transport: asyncio.BaseTransport) -> None:
        peer, own = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        if isinstance(own, tuple):
            if not peer:  # already gone
                self.hang_up()
                return
            self.client = Client(plain_ip(peer[0]), peer[1], (own[0], own[1]))
        if self.proxy.is_balancer(self.client.address):
            self.expect_proxy_header(PROXY_TIMEOUT)
            self.proxy.connections.admit(self, None)
        else:
            self._admit()

    def closed(self) -> None:
        self._reset()
        self.proxy.connections.release(self)
        if self.proxy.upstream:
            self.proxy.upstream.part(self.client)

    def failed(self, error: Exception) -> None:
        reply = self._reply_to(error)
        if isinstance(error, UpstreamError) or not isinstance(error, SmtpError):
            # Recipients that were accepted may be gone with the connection. What is left of the
            # transaction must fail too, and with a 4xx, or a pipelining client could bounce it.
            self._reset()
            self._failure = reply
        self._answer(reply)

    async def handle_PROXY(self, _: object, __: object, ___: object, header: ProxyData) -> bool:
        if header.src_port is not None and header.command != V2_CMD.LOCAL:
            server = str(header.dst_addr), header.dst_port or 0
            self.client = Client(plain_ip(str(header.src_addr)), header.src_port, server)
        else:  # a health check, or a client that the balancer cannot name: never a trusted one
            self.client = Client(forwarded=True)
        self._admit()
        return True

    async def smtp_HELO(self, name: str | None) -> None:
        self._hello("HELO", name)
        self.say(b"250 %b\r\n" % self.hostname.encode())

    async def smtp_EHLO(self, name: str | None, command: str = "EHLO") -> None:
        self._hello(command, name)
        self.deadline = inf
        self._offered = await self.proxy.offers(self.client)
        lines = [self.hostname, *self._offered]
        if self.proxy.tls and not self._secure:
            lines.append("STARTTLS")
        if self.proxy.trusts(self.client):
            lines.append("XFORWARD NAME ADDR PORT PROTO HELO")
        last = lines.pop()
        self.say(("".join([f"250-{line}\r\n" for line in lines]) + f"250 {last}\r\n").encode())

    async def smtp_LHLO(self, name: str | None) -> None:
        await self.smtp_EHLO(name, "LHLO")

    async def smtp_STARTTLS(self, argument: str | None) -> None:
        if not self.proxy.tls or self._secure or argument:
            raise SmtpError("502 5.5.1 STARTTLS is not available")
        self._reset()
        self.say(b"220 2.0.0 Ready to start TLS\r\n")
        self._secure = True
        self.client = structs.replace(self.client, helo="")  # RFC 3207 §4.2
        await self.start_tls(self.proxy.tls)

    async def smtp_XFORWARD(self, argument: str | None) -> None:
        if not self.proxy.trusts(self.client):
            raise SmtpError("550 5.7.0 XFORWARD is for trusted peers only")
        if self._envelope:
            raise SmtpError("503 5.5.1 A transaction is in progress")
        self._forwarded = read_xforward(self._forwarded or self.client, argument or "")
        self._answer(Reply(250, _OK))

    async def smtp_MAIL(self, argument: str | None) -> None:
        if not self.client.helo:
            raise SmtpError(f"503 5.5.1 Send {'LHLO' if self.proxy.lmtp else 'EHLO'} first")
        if self._envelope:
            raise SmtpError("503 5.5.1 A transaction is in progress")
        self._failure = None
        sender, parameters, line = read_path("MAIL FROM", argument)
        size = _SIZE.search(parameters)
        if size and int(size[1]) > self.proxy.config.limits.message_size:
            raise SmtpError("552 5.3.4 Message too large")
        client = self._forwarded or self.client
        relay = self.proxy.begin(client)
        self.deadline = inf
        try:
            reply = await relay.mail(line)
            if reply.ok:
                self.relay, self._envelope = relay, Envelope(client, sender, line)
            self._check_offers(reply)
        finally:
            if not self._envelope:
                relay.drop()
        if 400 <= reply.code < 500:
            self._failure = reply
        self._answer(reply)

    async def smtp_RCPT(self, argument: str | None) -> None:
        envelope, proxy = self._envelope, self.proxy
        if not envelope or not self.relay:
            self._answer(self._failure or Reply.of("503 5.5.1 Send MAIL first"))
            return
        recipient, parameters, line = read_path("RCPT TO", argument)
        proxy.check_relaying(self.client, envelope.client, recipient)
        if len(envelope.recipients) >= proxy.max_recipients:
            raise SmtpError("452 4.5.3 Too many recipients")  # RFC 5321 §4.5.3.1.10
        reply = Reply(250, _OK)
        if proxy.handler.relays(envelope, recipient):
            self.deadline = inf
            reply = await self.relay.rcpt(line)
            if parameters:
                self._check_offers(reply)
        if reply.ok:
            envelope.recipients.append(recipient)
            envelope.rcpts.append(line)
        self._answer(reply)

    async def smtp_DATA(self, argument: str | None) -> None:
        envelope, relay, proxy = self._envelope, self.relay, self.proxy
        if not envelope or not relay or not envelope.recipients:
            self._answer(self._failure or Reply.of("503 5.5.1 No valid recipients"))
            return
        self.say(b"354 End data with <CR><LF>.<CR><LF>\r\n")
        limits = proxy.config.limits
        spool = Spool(limits.message_size, proxy.config.state)
        try:
            if not await self.read_data(Data(spool).feed, limits.data_timeout):
                return
            self.deadline = inf
            replies = await proxy.handler.deliver(envelope, spool, relay)
        except Exception as error:
            replies = [self._reply_to(error)]
        finally:
            if spool.on_disk:  # freeing a large file takes milliseconds
                self.loop.run_in_executor(None, spool.close)
            self._reset()
        if proxy.lmtp and len(replies) == 1:  # RFC 2033 §4.2
            replies *= len(envelope.recipients)
        self.replies_left, self.progressed = self._max_replies, monotonic()
        self.say(b"".join([reply.lines for reply in replies]))
        if replies[-1].code == 421:
            self.hang_up()

    async def smtp_RSET(self, argument: str | None) -> None:
        self._reset()
        self._answer(Reply(250, _OK))

    async def smtp_NOOP(self, argument: str | None) -> None:
        self._answer(Reply(250, _OK), now=True)

    async def smtp_VRFY(self, argument: str | None) -> None:
        self._answer(Reply.of("252 2.0.0 Send mail and see"), now=True)

    async def smtp_HELP(self, argument: str | None) -> None:
        self._answer(Reply.of("214 2.0.0 See RFC 5321"), now=True)

    async def smtp_QUIT(self, argument: str | None) -> None:
        self.hang_up(b"221 2.0.0 Bye\r\n")

    def _admit(self) -> None:
        self.proxy.connections.admit(self, self.proxy.counts_against(self.client))

    def _hello(self, command: str, name: str | None) -> None:
        if (command == "LHLO") != self.proxy.lmtp:  # RFC 2033 §4.1
            raise SmtpError(f"500 5.5.1 This is {'an LMTP' if self.proxy.lmtp else 'an SMTP'} port")
        if not name:
            raise SmtpError(f"501 5.5.4 Syntax: {command} hostname")
        self._reset()
        protocol = {"HELO": "SMTP", "EHLO": "ESMTP", "LHLO": "LMTP"}[command]
        protocol += "S" if self._secure and command != "HELO" else ""  # RFC 3848
        self.client = structs.replace(self.client, helo=helo_name(name), protocol=protocol)

    def _check_offers(self, reply: Reply) -> None:
        """A refusal must not bounce a message for using what we offered."""
        if reply.code >= 500 and self.proxy.withdrew(self._offered):
            raise UpstreamError("it has stopped offering an extension that we offered")

    def _answer(self, reply: Reply, now: bool = False) -> None:
        self.say(reply.lines, now or not reply.ok)
        if reply.code == 421:
            self.hang_up()

    def _reply_to(self, error: Exception) -> Reply:
        self.proxy.handler.trouble(self._forwarded or self.client, error)
        return reply_for(error)

    def _reset(self) -> None:
        if self.relay:
            self.relay.drop()
        self.relay = self._envelope = self._forwarded = self._failure = None
