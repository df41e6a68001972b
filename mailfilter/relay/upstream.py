"""The mail server behind us: opening connections to it, and keeping a few for reuse."""

import asyncio
import os
import re
import ssl
from contextlib import suppress
from time import monotonic

from ..config import Config
from ..config.network import trusting
from ..errors import UserError
from ..mail.envelope import Client
from .link import Link
from .replies import UpstreamError

# An idle connection ties up one of the server's processes, so it is kept only briefly.
IDLE_SECONDS, IDLE_LINKS, MAX_USES = 2.0, 32, 1000
FEW_LINKS = 20


class Upstream:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._endpoint = config.upstream_endpoint
        self.name = config.upstream
        self.lmtp = str(config.upstream).startswith("lmtp:")
        self.extensions: dict[str, str] | None = None  # as last seen
        self._links: set[Link] = set()
        self._idle: list[tuple[Link, float]] = []
        self._greetings: dict[Link, float] = {}  # that we wait for, and since when
        self._tls = tls_context(config)
        self._used = 0  # transactions

    async def take(self, client: Client) -> Link:
        for at in reversed(range(len(self._idle))):
            if self._idle[at][0].client in (None, client) and (link := self._idle.pop(at)[0]).quiet:
                return link
        return await self.open(client)

    def give_back(self, link: Link) -> None:
        """Take back a link that is between transactions."""
        link.uses += 1
        self._used += 1
        spent = link.uses >= MAX_USES or (link.client and link.client.forwarded)
        # A server with few processes greets the next connection only when one of these ends.
        if link.quiet and not (spent or self._greetings) and len(self._idle) < IDLE_LINKS:
            self._idle.append((link, monotonic()))
        else:
            link.close()

    def crowded(self, now: float) -> bool:
        return len(self._links) > FEW_LINKS or now - next(iter(self._greetings.values()), now) > 1

    async def probe(self, client: Client) -> None:
        """Learn the extensions, if the server is there."""
        with suppress(UpstreamError):
            self.give_back(await self.open(client))

    async def trouble(self, client: Client, seconds: float) -> str:
        """Why it takes no mail just now, if it does not."""
        used = self._used
        try:
            async with asyncio.timeout(seconds):
                (await self.open(client)).close()
        except UpstreamError as error:
            return error.cause
        except TimeoutError:  # its processes may all be busy with our mail
            return "it does not answer" if used == self._used else ""
        return ""

    def part(self, client: Client) -> None:
        """Close the links that only this client could have used."""
        for link, _ in self._idle:
            if link.client == client:
                link.close()

    def sweep(self, now: float) -> None:
        for link, since in self._idle:
            if now - since > IDLE_SECONDS or self._greetings or not link.quiet:
                link.close()
        for link in self._links:
            link.expire(now)
        self._idle = [entry for entry in self._idle if not entry[0].failure]
        self._links = {link for link in self._links if not link.failure}

    async def keep_sweeping(self) -> None:
        """For a command that has no server to do it. Cancel it to close the idle links."""
        try:
            while True:
                await asyncio.sleep(0.25)
                self.sweep(monotonic())
        finally:
            self.close()

    def close(self) -> None:
        for link, _ in self._idle:
            link.close()

    def introduction(self, link: Link, client: Client) -> list[bytes]:
        """XFORWARD, for the server's log. It holds for one transaction."""
        offered = link.extensions.get("XFORWARD")
        if not offered or link.client or client.address in ("", "127.0.0.1", "::1"):
            return []
        return _attributes("XFORWARD", client, offered)

    async def open(self, client: Client) -> Link:
        limits, (host, port) = self._config.limits, self._endpoint
        loop = asyncio.get_running_loop()
        link = Link(limits.upstream_timeout, limits.delivery_timeout)
        try:
            async with asyncio.timeout(limits.upstream_timeout):
                if port is None:
                    await loop.create_unix_connection(lambda: link, host)
                else:
                    await loop.create_connection(lambda: link, host, port)
        except OSError as error:
            refused = isinstance(error, ConnectionError) and error.errno
            cause = os.strerror(refused) if refused else error.strerror or str(error) or "timeout"
            raise UpstreamError(f"cannot connect: {cause}") from None
        self._links.add(link)
        try:
            await self._greet(link, client)
        except asyncio.CancelledError:
            link.abort("nobody waits for it")
            raise
        except (UpstreamError, OSError) as error:
            link.abort(str(error))
            raise UpstreamError(str(error) or "the TLS handshake failed") from None
        self.extensions = link.extensions
        return link

    async def _greet(self, link: Link, client: Client) -> None:
        passing = self._config.pass_client
        if passing == "proxy":
            link.speak_for(client)
            link.preface(_proxy_header(client))
        self._greetings[link] = monotonic()
        try:
            reply = await link.reply()
        finally:
            del self._greetings[link]
        if not reply.ok:
            raise UpstreamError(f"it greeted with {reply}")
        # After PROXY, the server applies its HELO rules to what we say, so we say the client's.
        await self._hello(link, client.helo if passing == "proxy" else "")
        if self._tls:
            if "STARTTLS" not in link.extensions or not (await link.command(b"STARTTLS")).ok:
                raise UpstreamError("it offers no STARTTLS; set upstream_tls: false to go without")
            await link.start_tls(self._tls, self._endpoint.host)
            await self._hello(link, client.helo if passing == "proxy" else "")
        offered = link.extensions.get("XCLIENT", "")
        # Postfix's milters see only the port behind us, and trust a client that looks local.
        wanted = self._config.mode == "before-queue" and offered and not passing
        if passing == "xclient" or wanted:
            link.speak_for(client)
            if "ADDR" not in offered.split():
                raise UpstreamError("it offers no XCLIENT; see smtpd_authorized_xclient_hosts")
            for line in _attributes("XCLIENT", client, offered):
                if not (reply := await link.command(line)).ok:
                    raise UpstreamError(f"it answered XCLIENT with {reply}")
            await self._hello(link, client.helo)

    async def _hello(self, link: Link, name: str) -> None:
        own = (name or self._config.hostname).encode()
        reply = await link.command((b"LHLO " if self.lmtp else b"EHLO ") + own)
        if reply.code in (500, 502) and not self.lmtp:  # RFC 5321 §3.2
            reply = await link.command(b"HELO " + own)
        if not reply.ok:
            raise UpstreamError(f"it answered our greeting with {reply}")
        lines = reply.lines.decode("ascii", "replace").upper().splitlines()[1:]
        link.extensions = dict(line[4:].partition(" ")[::2] for line in lines)


def tls_context(config: Config) -> ssl.SSLContext | None:
    """Mail to another machine travels under verified TLS, unless the config says otherwise."""
    wanted = (
        not config.upstream_endpoint.local if config.upstream_tls is None else config.upstream_tls
    )
    try:
        return trusting(config.upstream_ca_file) if wanted else None
    except OSError as error:
        raise UserError(
            f"upstream_ca_file: cannot load {config.upstream_ca_file}: {error}"
        ) from None


def _proxy_header(client: Client) -> bytes:
    six = ":" in client.address
    host, port = client.server
    if not host or (":" in host) != six:
        host = "::1" if six else "127.0.0.1"
    return f"PROXY TCP{6 if six else 4} {client.address} {host} {client.port} {port}\r\n".encode()


def _xtext(value: str) -> str:
    """RFC 3461 §4, cut so that a command stays within its limit."""
    return re.sub(
        "[ +=]",
        lambda match: f"+{ord(match[0]):02X}",
        value[: 80 if re.search("[ +=]", value) else 255],
    )


def _attributes(command: str, client: Client, offered: str) -> list[bytes]:
    """Commands of at most 512 bytes. The address comes last: it ends our right to say more."""
    groups = [
        {"HELO": client.helo, "PROTO": "SMTP" if client.protocol == "SMTP" else "ESMTP"},
        {
            # Without NAME, Postfix would go on calling the client localhost.
            "NAME": client.name,
            "ADDR": f"IPV6:{client.address}" if ":" in client.address else client.address,
            "PORT": str(client.port or ""),
        },
    ]
    words = [
        " ".join(
            f"{k}={_xtext(v) or '[UNAVAILABLE]'}" for k, v in group.items() if k in offered.split()
        )
        for group in groups
    ]
    lines = [" ".join(words).strip()] if len("".join(words)) < 490 else words
    return [f"{command} {line}".encode() for line in lines if line]
