"""What a front end does with a message on its way: judge it, hold it or learn from it, record it.

A front end calls `begin` and `take_report`. If recipients are left and the message is not
outgoing, it calls `judge` and carries out each decision in its own protocol. It ends with `finish`.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from time import monotonic
from typing import TypeVar

from msgspec import Struct, structs

from .. import log
from ..config import Config
from ..config.network import within
from ..counters import Count, Tally
from ..errors import UserError
from ..judging.decision import UNSCORED, Decision
from ..judging.judge import Facts
from ..judging.self_learning import may_teach
from ..mail import signatures
from ..mail.authentication import UNKNOWN
from ..mail.envelope import Client, Envelope
from ..mail.excerpt import BLANK, Excerpt, take_excerpt
from ..mail.headers import Field, others_say_spam
from ..mail.mime import Raw, read_part, unload
from ..mail.outgoing import Outgoing, logged_in, outgoing
from ..mail.sandbox import MESSAGE_SECONDS, Sandbox, WouldWaitError
from ..relay.replies import LOCAL_ERROR, Reply, SmtpError, UpstreamError
from ..safe import printable
from ..store.database import LOCK_TIMEOUT
from ..store.ids import new_id
from ..store.quarantine import Held
from ..store.records import Delivery, Record
from . import header_fields, maillog
from .authenticating import Authenticator
from .connections import Connections
from .contacts import written
from .copies import Copy, Treatment, group
from .feedback_addresses import CANNOT_LEARN, FeedbackAddresses
from .follower import Follower
from .holding import Holder
from .recorder import Recorder
from .report_queue import Report, ReportQueue
from .scorer import Scorer
from .self_learning import SelfLearning

T = TypeVar("T")

REPORT_SECONDS = LOCK_TIMEOUT + 5  # with its time behind other reports

_IMPATIENT = Sandbox(None)
_COUNTS = {count.name.lower(): int(count) for count in Count}
_NO_REPORT = Reply.of("250 2.0.0 Ok")


class Passage(Struct):
    """One message's way through the filter."""

    envelope: Envelope
    record: Record
    started: float
    places: Sequence[int]  # on the envelope, of the recipients that are no feedback address
    excerpt: Excerpt = BLANK
    outgoing: Outgoing | None = None
    cause: str = ""  # of a failure, for the log


class Filter:
    def __init__(self, config: Config, follower: Follower, recorder: Recorder, row: Tally) -> None:
        self.self_learning = SelfLearning(config, follower)
        self.policy, self.feedback = follower.judge.policy, FeedbackAddresses(config)
        self._config, self._follower, self._recorder, self._row = config, follower, recorder, row
        self.connections = Connections(config.limits)
        self._scorer, self._holder = Scorer(follower, self.connections), Holder(config)
        self.report_queue = ReportQueue(config)
        self._authenticator = Authenticator(config, self._verify)
        self._subject_tags, self._outbound = config.subject_tags, within(config.outbound_clients)
        # One thread each, so that only one large message at a time is in memory, and so that a
        # slow attachment or store holds up only the messages that need it.
        threads = (ThreadPoolExecutor(1) for _ in range(3))
        self._reading, self._opening, self._learning = threads

    def is_ours(self, client: Client) -> bool:
        """Behind a mail server that names no client, all mail would seem to be its own."""
        named = client.forwarded or self._config.faces_clients
        return client.logged_in or (named and self._outbound(client.address))

    def begin(self, envelope: Envelope, size: int) -> Passage:
        deliveries = list(map(Delivery, envelope.recipients))
        record = Record(new_id(), envelope.client.address, envelope.sender, deliveries, size)
        return Passage(envelope, record, monotonic(), range(len(deliveries)))

    async def take_report(self, passage: Passage, raw: Raw) -> Reply:
        """Learn what is attached for a feedback address, and take that from `places`."""
        envelope = passage.envelope
        labels = [self.feedback.label(envelope, to) for to in envelope.recipients]
        if not (label := next(filter(None, labels), None)):
            return _NO_REPORT
        passage.places = [at for at, own in enumerate(labels) if not own]
        for delivery, own in zip(passage.record.deliveries, labels, strict=True):
            delivery.outcome = "learned" if own else delivery.outcome
        learn = partial(self.feedback.learn, envelope, label, raw)
        try:
            async with asyncio.timeout(REPORT_SECONDS):
                count = await _run(self._learning, learn)
        except TimeoutError:  # it may yet be learned, and a second time changes nothing
            passage.cause = f"the report was not learned within {REPORT_SECONDS} seconds"
            return Reply.of(CANNOT_LEARN)
        except SmtpError as error:
            passage.cause = error.cause or str(error)
            return error.reply
        return Reply.of(f"250 2.0.0 Learned {count} as {ascii(label)[1:-1]}")

    def is_outgoing(self, passage: Passage, raw: Raw, named: bool = False) -> bool:
        """Such mail is to pass as it is. With `named`, the front end knows of any login."""
        envelope, client = passage.envelope, passage.envelope.client
        ours = self.is_ours(client)
        if not (ours or (client.forwarded and client.address and not named)):
            return False
        top = read_part(raw, 0, len(raw) if ours else min(len(raw), 2000))
        if not (ours or logged_in(top, client.address)):
            return False
        recipients = [envelope.recipients[at] for at in passage.places]
        passage.outgoing = outgoing(read_part(raw, 0, len(raw)), recipients)
        for at in passage.places:
            passage.record.deliveries[at].outcome = "sent"
        return True

    def wave_through(self, passage: Passage) -> Reply:
        """For a message that passes with no more ado."""
        for delivery in passage.record.deliveries:
            delivery.outcome = "sent"
        return _NO_REPORT

    async def is_release(self, ticket: str) -> bool:
        """Whether it comes from our own quarantine, by way of the mail server."""
        try:
            return await self._holder.is_release(ticket)
        except UserError as error:
            raise SmtpError(LOCAL_ERROR, str(error)) from None

    async def queue_report(self, raw: Raw, label: str, user: str) -> bool:
        """Without a label, the user takes their report back. False if there is nothing to learn."""
        excerpt = await self._read(raw, delivered=True)
        if not excerpt.empty:
            owner = self.policy.senders.owners(printable(user) or "nobody")[0]
            await self.report_queue.add(Report(owner, label, excerpt))
        return not excerpt.empty

    def fields(self, passage: Passage, decision: Decision) -> list[Field]:
        return header_fields.fields(passage.record.id, decision, self._config.watch)

    async def read(self, passage: Passage, raw: Raw) -> Excerpt:
        """Take its excerpt for recent mail, as `judge` does."""
        excerpt = passage.excerpt = await self._read(raw)
        passage.record.from_field, passage.record.subject = excerpt.from_field, excerpt.subject
        return excerpt

    async def judge(
        self, passage: Passage, raw: Raw, apart: bool = False, advice: bool = False
    ) -> list[Copy]:
        """One copy for all, or with `apart` one for each way of treating it.

        With `advice` the front end can neither refuse nor hold it.
        """
        recipients = [passage.envelope.recipients[at] for at in passage.places]
        try:
            decisions = await self._decide(passage, raw, recipients)
        except Exception as error:
            log.error(f"{passage.record.id} could not be scored: {log.describe(error)}")
            decisions = [UNSCORED] * len(recipients)
        if self._config.watch:
            passage.record.others_say_spam = others_say_spam(raw)
        return self.treat(passage, decisions, apart, advice)

    def treat(
        self,
        passage: Passage,
        decisions: Sequence[Decision],
        apart: bool = False,
        advice: bool = False,
    ) -> list[Copy]:
        watch = self._config.watch
        treatments: list[Treatment] = []
        for at, decision in zip(passage.places, decisions, strict=True):
            delivery, tag = passage.record.deliveries[at], None
            delivery.decision = decision
            if decision.verdict == "spam" and not watch:
                tag = self.policy.rule(delivery.recipient).subject_tag
            if decision.verdict == "spam" and (watch or advice):
                decision = structs.replace(decision, action="delivered" if watch else "tagged")
            treatments.append((decision, tag))
        copies = group(passage.places, treatments, apart)
        for copy in copies:
            for at in copy.places:
                passage.record.deliveries[at].outcome = copy.decision.action
        return copies

    async def hold(self, passage: Passage, copy: Copy, raw: Raw) -> None:
        """Durable on return."""
        held = Held(passage.record, passage.envelope, b"").only(copy.places)
        try:
            await self._holder.hold(held, raw)
        except UserError as error:
            raise SmtpError("452 4.3.1 Cannot store the message now", str(error)) from None

    def finish(self, passage: Passage, codes: Sequence[int]) -> None:
        """`codes` has the sender's answer: one for all recipients, or one for each."""
        record, seconds = passage.record, monotonic() - passage.started
        for delivery, code in zip(record.deliveries, cycle(codes)):
            delivery.reply = code
            if code >= 300 and delivery.outcome != "rejected":
                delivery.outcome = "deferred" if code < 500 else "refused"
        row, main = self._row, record.main
        verdict, outcome = main.decision.verdict, main.outcome
        row[_COUNTS[outcome]] += 1
        row[_COUNTS[verdict]] += outcome not in ("learned", "sent")
        row[Count.BYTES] += record.size
        row[Count.SECONDS] += seconds
        log.info(maillog.line(record, seconds, passage.cause))
        if passage.outgoing and outcome == "sent" and record.sender:  # a bounce has none
            facts = list(written(self.policy.senders, [passage.outgoing]))
            contacts = self._follower.judge.contacts
            # Writing to someone takes back an earlier report of them.
            junked = [
                x for x in facts if x.topic == "written" and contacts.taste([x.owner], [x.subject])
            ]
            facts += [fact._replace(topic="taste", value="") for fact in junked]
            contacts.add(facts)
            self._recorder.add_facts(facts)
        self._recorder.count(record)
        if passage.places and outcome != "sent" and not passage.outgoing:
            self._recorder.add(record, passage.excerpt)
            if self.self_learning.on and may_teach([x.decision for x in record.deliveries]):
                self.self_learning.offer(passage.excerpt, record.client, record.sender)

    def note_failure(self, error: Exception) -> str:
        """Count it, and return its cause for the log."""
        if isinstance(error, UpstreamError):
            self._row[Count.UPSTREAM_ERRORS] += 1
            return f"upstream {self._config.upstream}: {error.cause}"
        return error.cause if isinstance(error, SmtpError) else log.describe(error)

    async def _decide(self, passage: Passage, raw: Raw, recipients: list[str]) -> list[Decision]:
        envelope, found, knows_senders = passage.envelope, UNKNOWN, self._follower.knows_senders
        together = await self._scorer.gather(envelope.client)
        excerpt = await self.read(passage, raw)
        case = await self._scorer.case(Facts(excerpt, envelope.sender, recipients), together)
        if not knows_senders:  # this one may be allowed, and a refusal cannot be taken back
            case = case.without_refusal()
        if case.needs_authentication:
            contacts = self._follower.judge.contacts
            found = await self._authenticator.check(raw, excerpt.author, envelope, contacts)
        if found.author == "fail":  # so that a report of it counts against nobody's address
            author = structs.replace(excerpt.author, forged=True)
            passage.excerpt = structs.replace(excerpt, author=author)
        return case.decide(found)

    async def _read(self, raw: Raw, delivered: bool = False) -> Excerpt:
        read = partial(take_excerpt, raw, self._subject_tags, delivered)
        try:
            if isinstance(raw, bytes):
                return read(_IMPATIENT)
            return await _run(self._reading, partial(read, _IMPATIENT))  # large, mapped from a file
        except WouldWaitError:
            return await self._in_sandbox(read)
        finally:
            unload(raw)

    async def _verify(self, request: bytes) -> dict[str, bool] | None:
        return await self._in_sandbox(
            lambda box: box.run(signatures.verified, request, dict[str, bool])
        )

    async def _in_sandbox(self, work: Callable[[Sandbox], T]) -> T:
        # Its time in the queue counts, so a run of bad attachments cannot back the mail up.
        deadline = monotonic() + MESSAGE_SECONDS
        return await _run(self._opening, lambda: work(Sandbox(deadline - monotonic())))


async def _run(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work)
