"""What happens to each message: judge it, act on the verdict, and log one line."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from time import monotonic
from typing import TypeVar

from msgspec.structs import astuple

from .. import log
from ..config import Config
from ..counters import Count, Row
from ..errors import UserError
from ..judging.decision import UNSCORED, Decision
from ..judging.policy import Rule
from ..mail.envelope import Client, Envelope
from ..mail.excerpt import Excerpt, take_excerpt
from ..mail.headers import HeaderTooLargeError, Message
from ..relay.replies import LOCAL_ERROR, Reply, SmtpError, UpstreamError
from ..relay.transaction import Transaction
from ..safe import field
from ..smtp.spool import Spool
from ..store.quarantine import Held, Quarantine
from ..store.records import Delivery, Record, new_id
from . import header_fields
from .follower import Follower
from .recorder import Recorder
from .reports import Reports
from .scorer import Scorer

T = TypeVar("T")

_COUNTS = {count.name.lower(): int(count) for count in Count}


class Gate:
    def __init__(self, config: Config, follower: Follower, recorder: Recorder, row: Row) -> None:
        self._config, self._recorder, self._row = config, recorder, row
        self._subject_tags = config.subject_tags
        self._scorer = Scorer(follower)
        self._policy = follower.judge.policy
        self._reports = Reports(config)
        self._quarantine = Quarantine(config)
        # One thread each, so that only one large message at a time is in memory, and so that a
        # slow store holds up only the messages that need it.
        self._reading, self._holding, self._learning = (ThreadPoolExecutor(1) for _ in range(3))

    def relays(self, envelope: Envelope, recipient: str) -> bool:
        treatment = self._treatment(envelope, recipient)
        if envelope.recipients and treatment != self._treatment(envelope, envelope.recipients[0]):
            # One message gets one answer, so its recipients must share a rule. The sender tries
            # the others in a transaction of their own (RFC 5321 §4.5.3.1.10).
            raise SmtpError("452 4.5.3 Send to this recipient separately")
        return isinstance(treatment, Rule)

    def trouble(self, client: Client, error: Exception) -> None:
        if cause := self._cause(error):
            log.warning(f"client={client.address or 'local'} {cause}")

    async def deliver(self, envelope: Envelope, spool: Spool, relay: Transaction) -> list[Reply]:
        started = monotonic()
        deliveries = list(map(Delivery, envelope.recipients))
        record = Record(new_id(), envelope.client.address, envelope.sender, deliveries, spool.size)
        excerpt, cause = None, ""
        try:
            if spool.error:
                raise spool.error
            treatment = self._treatment(envelope, envelope.recipients[0])
            if isinstance(treatment, Rule):
                message = self._message(spool)
                excerpt, decision = await self._judge(record, envelope, message, spool)
                replies = await self._act(
                    record, envelope, message, decision, treatment, spool, relay
                )
            else:
                raw = spool.message()
                for delivery in deliveries:
                    delivery.outcome = "learned"
                learn = self._reports.learn
                replies = [await _run(self._learning, lambda: learn(envelope, treatment, raw))]
        except Exception as error:
            replies = [error.reply if isinstance(error, SmtpError) else Reply.of(LOCAL_ERROR)]
            cause = self._cause(error)
        self._account(record, replies, cause, monotonic() - started)
        if excerpt:
            self._recorder.add(record, excerpt)
        return [reply.noting(f"mailfilter id {record.id}") for reply in replies]

    def _treatment(self, envelope: Envelope, recipient: str) -> Rule | str:
        """A recipient's rule, or the label that mail to it teaches."""
        label = self._reports.label(envelope.client, recipient)
        return label or self._policy.rule(envelope.sender, recipient)

    def _message(self, spool: Spool) -> Message:
        try:
            message = Message(spool.message())
        except HeaderTooLargeError:
            raise SmtpError("552 5.3.4 Header too large") from None
        if message.hops > self._config.limits.hops:  # RFC 5321 §6.3
            raise SmtpError("554 5.4.6 Too many hops")
        return message

    async def _judge(
        self, record: Record, envelope: Envelope, message: Message, spool: Spool
    ) -> tuple[Excerpt | None, Decision]:
        read = partial(take_excerpt, message.raw, self._subject_tags, delivered=False)
        excerpt: Excerpt | None
        try:
            if spool.on_disk:
                ready = await _run(self._reading, read)
                spool.unload()
            excerpt, decisions = await self._scorer.judge(
                (lambda: ready) if spool.on_disk else read, envelope
            )
            record.from_field, record.subject = excerpt.from_field, excerpt.subject
        except Exception as error:
            log.error(f"{record.id} could not be scored: {log.describe(error)}")
            excerpt, decisions = None, [UNSCORED] * len(record.deliveries)
        for delivery, decision in zip(record.deliveries, decisions, strict=True):
            delivery.decision, delivery.outcome = decision, decision.action
        return excerpt, decisions[0]

    async def _act(
        self,
        record: Record,
        envelope: Envelope,
        message: Message,
        decision: Decision,
        rule: Rule,
        spool: Spool,
        relay: Transaction,
    ) -> list[Reply]:
        action = decision.action
        if action == "rejected":
            return [Reply.of("550 5.7.1 Rejected as spam")]
        if action == "quarantined":
            relay.drop()
            await _run(self._holding, lambda: self._hold(record, envelope, message))
            return [Reply.of("250 2.0.0 Ok")]
        fields = header_fields.fields(record.id, decision, envelope.client, self._config.hostname)
        pieces = message.stamped(fields, rule.subject_tag if action == "tagged" else None)
        return await relay.send(spool.streaming(pieces) if spool.on_disk else pieces)

    def _hold(self, record: Record, envelope: Envelope, message: Message) -> None:
        try:
            self._quarantine.hold(Held(record, envelope, message.raw[:]))
        except UserError as error:
            raise SmtpError("452 4.3.1 Cannot store the message now", str(error)) from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, UpstreamError):
            self._row[Count.UPSTREAM_ERRORS] += 1
            return f"upstream {self._config.upstream}: {error.cause}"
        return error.cause if isinstance(error, SmtpError) else log.describe(error)

    def _account(self, record: Record, replies: list[Reply], cause: str, seconds: float) -> None:
        for delivery, reply in zip(record.deliveries, cycle(replies)):  # LMTP has one for each
            delivery.reply = reply.code
            if not reply.ok and delivery.outcome != "rejected":
                delivery.outcome = "deferred" if reply.code < 500 else "refused"
        row, (_, decision, outcome, code) = self._row, astuple(record.main)
        row[_COUNTS[outcome]] += 1
        row[_COUNTS[decision.verdict]] += outcome != "learned"
        row[Count.BYTES] += record.size
        row[Count.SECONDS] += seconds
        more = len(record.recipients) - 1
        log.info(
            f"{record.id} client={record.client or 'local'} from=<{field(record.sender)}> "
            f"to=<{field(record.recipients[0])}>{f'+{more}' if more else ''} size={record.size} "
            f"score={decision.score:.2f} verdict={decision.verdict} ms={seconds * 1000:.1f} "
            f"reply={code}{f' cause={cause!a}' if cause else ''} action={outcome}"
        )


async def _run(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work)
