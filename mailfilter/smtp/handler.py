"""Translates between an SMTP transaction and the filter."""

from collections.abc import Sequence

from .. import log
from ..config import Config
from ..mail.envelope import Client, Envelope
from ..mail.headers import HeaderTooLargeError, Message, pieces_of
from ..relay.replies import REJECTED, Reply, SmtpError, reply_for
from ..relay.transaction import Transaction
from ..service import header_fields
from ..service.copies import Copy
from ..service.filtering import Filter, Passage
from ..service.spool import Spool


class Handler:
    def __init__(self, config: Config, filter: Filter) -> None:
        self._config, self._filter = config, filter
        self.is_ours = filter.is_ours
        self._apart = config.mode == "lmtp"  # only LMTP has an answer for each recipient

    def relays(self, envelope: Envelope, recipient: str) -> bool:
        """Whether the upstream is to be asked about a recipient. Raises SmtpError to refuse."""
        return not self._filter.feedback.label(envelope, recipient)

    def trouble(self, client: Client, error: Exception) -> None:
        """Told of each error that a client is answered for."""
        if cause := self._filter.note_failure(error):
            log.warning(f"client={client.address or 'local'} {cause}")

    async def deliver(self, envelope: Envelope, spool: Spool, relay: Transaction) -> list[Reply]:
        """Deal with a message that has arrived whole. One reply for all, or one for each."""
        passage = self._filter.begin(envelope, spool.size)
        try:
            if spool.error:
                raise spool.error
            raw = spool.message()
            report = await self._filter.take_report(passage, raw)
            replies = await self._pass_on(passage, spool, relay) if passage.places else {}
            if self._apart or not replies:
                answers = [replies.get(at) or report for at in range(len(envelope.recipients))]
            else:
                answers = [replies[passage.places[0]]]
        except Exception as error:
            answers = [self._failure(passage, error)]
        self._filter.finish(passage, [reply.code for reply in answers])
        answers = answers if self._apart else answers[:1]
        return [reply.noting(f"mailfilter id {passage.record.id}") for reply in answers]

    async def _pass_on(
        self, passage: Passage, spool: Spool, relay: Transaction
    ) -> dict[int, Reply]:
        """By each recipient's place on the envelope."""
        raw = spool.message()
        if self._filter.is_outgoing(passage, raw):
            return _by_place(passage.places, await relay.send(pieces_of(raw)))
        try:
            message = Message(raw, self._config.watch)
        except HeaderTooLargeError:
            raise SmtpError("552 5.3.4 Header too large") from None
        if message.hops > self._config.limits.hops:  # RFC 5321 §6.3
            await self._filter.read(passage, raw)
            raise SmtpError("554 5.4.6 Too many hops")
        replies: dict[int, Reply] = {}
        for copy in await self._filter.judge(passage, raw, self._apart):
            try:
                answers = await self._carry_out(passage, copy, message, relay)
            except Exception as error:  # what the other copies were answered stands
                answers = [self._failure(passage, error)]
            replies |= _by_place(copy.places, answers)
        return replies

    async def _carry_out(
        self, passage: Passage, copy: Copy, message: Message, relay: Transaction
    ) -> list[Reply]:
        if copy.decision.action == "rejected":
            return [Reply.of(REJECTED)]
        if copy.decision.action == "quarantined":
            relay.drop()
            await self._filter.hold(passage, copy, message.raw)
            return [Reply.of("250 2.0.0 Ok")]
        fields = self._filter.fields(passage, copy.decision)
        if not self._config.watch:
            client, hostname = passage.envelope.client, self._config.hostname
            fields.append(header_fields.received(passage.record.id, client, hostname))
        if len(copy.places) < len(passage.places):
            relay.narrow(passage.envelope.mail, [passage.envelope.rcpts[at] for at in copy.places])
        return await relay.send(message.stamped(fields, copy.subject_tag))

    def _failure(self, passage: Passage, error: Exception) -> Reply:
        passage.cause = self._filter.note_failure(error)
        return reply_for(error)


def _by_place(places: Sequence[int], replies: Sequence[Reply]) -> dict[int, Reply]:
    return {place: replies[min(at, len(replies) - 1)] for at, place in enumerate(places)}
