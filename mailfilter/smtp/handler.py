"""Translates between an SMTP transaction and the filter."""

from .. import log
from ..config import Config
from ..judging.policy import Rule
from ..mail.envelope import Client, Envelope
from ..mail.headers import HeaderTooLargeError, Message
from ..relay.replies import LOCAL_ERROR, Reply, SmtpError
from ..relay.transaction import Transaction
from ..service import header_fields
from ..service.filtering import Filter, Passage
from .spool import Spool


class Handler:
    def __init__(self, config: Config, filter: Filter) -> None:
        self._config, self._filter = config, filter

    def relays(self, envelope: Envelope, recipient: str) -> bool:
        """Whether the upstream is to be asked about a recipient. Raises SmtpError to refuse."""
        treatment = self._treatment(envelope, recipient)
        if envelope.recipients and treatment != self._treatment(envelope, envelope.recipients[0]):
            # One message gets one answer, so its recipients must share a rule. The sender tries
            # the others in a transaction of their own (RFC 5321 §4.5.3.1.10).
            raise SmtpError("452 4.5.3 Send to this recipient separately")
        return isinstance(treatment, Rule)

    def trouble(self, client: Client, error: Exception) -> None:
        """Told of each error that a client is answered for."""
        if cause := self._filter.note_failure(error):
            log.warning(f"client={client.address or 'local'} {cause}")

    async def deliver(self, envelope: Envelope, spool: Spool, relay: Transaction) -> list[Reply]:
        """Deal with a message that has arrived whole."""
        passage, cause = self._filter.begin(envelope, spool.size), ""
        try:
            if spool.error:
                raise spool.error
            treatment = self._treatment(envelope, envelope.recipients[0])
            if isinstance(treatment, Rule):
                replies = await self._pass_on(passage, treatment, spool, relay)
            else:
                count = await self._filter.take_report(passage, treatment, spool.message())
                replies = [Reply.of(f"250 2.0.0 Learned {count} as {ascii(treatment)[1:-1]}")]
        except Exception as error:
            replies = [error.reply if isinstance(error, SmtpError) else Reply.of(LOCAL_ERROR)]
            cause = self._filter.note_failure(error)
        self._filter.finish(passage, [reply.code for reply in replies], cause)
        return [reply.noting(f"mailfilter id {passage.record.id}") for reply in replies]

    def _treatment(self, envelope: Envelope, recipient: str) -> Rule | str:
        """A recipient's rule, or the label that mail to it teaches."""
        label = self._filter.reports.label(envelope.client, recipient)
        return label or self._filter.policy.rule(envelope.sender, recipient)

    async def _pass_on(
        self, passage: Passage, rule: Rule, spool: Spool, relay: Transaction
    ) -> list[Reply]:
        try:
            message = Message(spool.message())
        except HeaderTooLargeError:
            raise SmtpError("552 5.3.4 Header too large") from None
        if message.hops > self._config.limits.hops:  # RFC 5321 §6.3
            raise SmtpError("554 5.4.6 Too many hops")
        decision = (await self._filter.judge(passage, message.raw))[0]
        if decision.action == "rejected":
            return [Reply.of("550 5.7.1 Rejected as spam")]
        if decision.action == "quarantined":
            relay.drop()
            await self._filter.hold(passage, message.raw)
            return [Reply.of("250 2.0.0 Ok")]
        client, hostname = passage.envelope.client, self._config.hostname
        fields = header_fields.fields(passage.record.id, decision, client, hostname)
        tag = rule.subject_tag if decision.action == "tagged" else None
        return await relay.send(message.stamped(fields, tag))
