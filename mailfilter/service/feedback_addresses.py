"""Feedback addresses: users forward mail as an attachment, and the attachment is learned."""

import time
from functools import partial

from ..config import Config
from ..config.network import within
from ..errors import UserError
from ..mail.envelope import Envelope
from ..mail.excerpt import take_excerpt
from ..mail.mime import Raw, attached_messages
from ..relay.replies import SmtpError
from ..store.edit import Labelled
from . import reporting
from .helper import apart
from .site import Site

CANNOT_LEARN = "451 4.3.0 Cannot learn now, try again later"


class FeedbackAddresses:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._addresses = {} if config.watch else config.feedback.addresses
        self._allowed = within(config.feedback.clients)

    def label(self, envelope: Envelope, recipient: str) -> str | None:
        """What mail to this recipient teaches, or None if it is ordinary mail."""
        label = self._addresses.get(recipient.lower()) if self._addresses else None
        if label is None:
            return None
        # Behind a mail server our peer is that server; only XFORWARD names the real client.
        client = envelope.client
        real = client.forwarded or self._config.faces_clients
        if not (client.logged_in or (real and self._allowed(client.address))):
            if self._config.may_refuse:
                raise SmtpError("550 5.7.1 Reports are taken from trusted clients only")
            return None
        if {self._addresses.get(other.lower()) for other in envelope.recipients} - {None, label}:
            raise SmtpError("550 5.7.1 A report can have only one label")
        return label

    def learn(self, envelope: Envelope, label: str, raw: Raw) -> int:
        """Blocks until the lessons are durable."""
        tags = self._config.subject_tags
        excerpts = (take_excerpt(data, tags) for data in attached_messages(raw))
        messages = [(label, excerpt) for excerpt in excerpts if not excerpt.empty]
        if not messages:
            raise SmtpError("550 5.6.0 Forward the message as an attachment")
        allowance = self._config.feedback.per_hour
        if len(messages) > allowance:
            raise SmtpError(f"550 5.6.0 Attach at most {allowance} messages")
        source = f"report:{envelope.sender.lower() or envelope.client.address}"
        try:
            taken = apart(partial(_learn, self._config, messages, source, envelope.sender))
        except UserError as error:
            raise SmtpError(CANNOT_LEARN, str(error)) from None
        if not taken:
            raise SmtpError("451 4.7.1 Too many reports from you in the last hour")
        return len(messages)


def _learn(config: Config, messages: list[Labelled], source: str, sender: str) -> bool:
    site = Site(config)
    # Counted in the store, so the limit holds across workers, nodes and restarts.
    user, since = site.user_of(sender) if sender else source, time.time() - 3600
    earlier = sum(stated.time > since for stated in site.people.of("report", [user]))
    if allowed := earlier + len(messages) <= config.feedback.per_hour:
        reporting.report(site, user, messages, source)
    return allowed
