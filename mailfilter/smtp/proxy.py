"""What the sessions of one process share: the upstream, whom to trust and what to offer."""

import ssl
from pathlib import Path
from time import monotonic

from ..config import Config
from ..config.network import within
from ..mail.addresses import Domains
from ..mail.envelope import Client
from ..relay.maildir import MaildirDelivery
from ..relay.transaction import Relay, Transaction
from ..relay.upstream import Upstream
from ..service.connections import Connections
from .commands import check_recipient
from .handler import Handler

_HEADROOM = 1024  # bytes that our header fields may add to a message
_PASSED_ON = ("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES")  # if the upstream has them


class Proxy:
    def __init__(
        self, config: Config, handler: Handler, connections: Connections, tls: ssl.SSLContext | None
    ) -> None:
        self.config, self.handler, self.tls = config, handler, tls
        self.lmtp = config.mode == "lmtp"
        self._domains = Domains(config.domains)
        self.is_balancer = within(config.balancers)
        self.upstream = Upstream(config) if config.upstream else None
        # An LMTP upstream answers per recipient, and an SMTP client can be told only one answer.
        single = self.upstream and self.upstream.lmtp and not self.lmtp
        self.max_recipients = 1 if single else config.limits.recipients
        self.connections = connections
        self._is_trusted = within(config.trusted_peers)

    def sweep(self) -> None:
        """Enforce the upstream's deadlines. Call it a few times a second."""
        if self.upstream:
            self.upstream.sweep(monotonic())

    def counts_against(self, client: Client) -> str | None:
        """The address whose connections are limited, unless it is trusted."""
        return None if self._is_near(client) else client.address

    def trusts(self, client: Client) -> bool:
        """To name another client with XFORWARD. An MX has no mail server in front of it."""
        return self.config.mode != "mx" and self._is_near(client)

    def check_relaying(self, peer: Client, client: Client, recipient: str) -> None:
        """A mail server in front of us has checked, and sends outgoing mail our way too."""
        behind = not self.config.faces_clients and self._is_near(peer)
        if not (behind or self.handler.is_ours(client)):
            check_recipient(recipient, self._domains)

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
        # Behind a queue, the message has been accepted: promising less would only bounce more.
        if theirs.isdecimal() and int(theirs) and self.config.may_refuse:
            size = min(size, max(int(theirs) - _HEADROOM, int(theirs) // 2))
        return ["PIPELINING", f"SIZE {size}", *(e for e in _PASSED_ON if e in upstream.extensions)]

    def withdrew(self, offered: list[str]) -> bool:
        """Whether the upstream lacks an extension that a client was promised."""
        extensions = (self.upstream and self.upstream.extensions) or {}
        return any(e in offered and e not in extensions for e in _PASSED_ON)

    def _is_near(self, client: Client) -> bool:
        return self._is_trusted(client.address) if client.address else not client.forwarded
