"""What a front end does with a message on its way: judge it, hold it or learn from it, record it.

A front end calls `begin`, then `judge` or `take_report`, carries out the decision in its own
protocol, and always ends with `finish`.
"""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from time import monotonic
from typing import TypeVar

from msgspec import Struct

from .. import log
from ..config import Config
from ..counters import Count, Row
from ..errors import UserError
from ..judging.decision import UNSCORED, Decision
from ..judging.judge import Facts
from ..judging.self_learning import may_teach
from ..mail.envelope import Envelope
from ..mail.excerpt import Excerpt, take_excerpt
from ..mail.mime import Raw, unload
from ..mail.sandbox import MESSAGE_SECONDS, Sandbox, WouldWaitError
from ..relay.replies import SmtpError, UpstreamError
from ..safe import field
from ..store.quarantine import Held, Quarantine
from ..store.records import Delivery, Record, new_id
from .follower import Follower
from .recorder import Recorder
from .reports import Reports
from .scorer import Scorer
from .self_learning import SelfLearning

T = TypeVar("T")

_IMPATIENT = Sandbox(None)
_COUNTS = {count.name.lower(): int(count) for count in Count}


class Passage(Struct):
    """One message's way through the filter."""

    envelope: Envelope
    record: Record
    started: float
    excerpt: Excerpt | None = None


class Filter:
    def __init__(self, config: Config, follower: Follower, recorder: Recorder, row: Row) -> None:
        self.self_learning = SelfLearning(config, follower)
        self.policy, self.reports = follower.judge.policy, Reports(config)
        self._config, self._recorder, self._row = config, recorder, row
        self._scorer, self._quarantine = Scorer(follower), Quarantine(config)
        self._subject_tags = config.subject_tags
        # One thread each, so that only one large message at a time is in memory, and so that a
        # slow attachment or store holds up only the messages that need it.
        threads = (ThreadPoolExecutor(1) for _ in range(4))
        self._reading, self._opening, self._holding, self._learning = threads

    def begin(self, envelope: Envelope, size: int) -> Passage:
        deliveries = list(map(Delivery, envelope.recipients))
        record = Record(new_id(), envelope.client.address, envelope.sender, deliveries, size)
        return Passage(envelope, record, monotonic())

    async def judge(self, passage: Passage, raw: Raw) -> list[Decision]:
        """For each recipient. A failure of ours leaves the message unscored."""
        record, envelope = passage.record, passage.envelope
        try:
            excerpt = await self._read(raw)
            facts = Facts(excerpt, envelope.sender, envelope.recipients)
            decisions = await self._scorer.judge(facts, envelope.client)
            passage.excerpt = excerpt
            record.from_field, record.subject = excerpt.from_field, excerpt.subject
        except Exception as error:
            log.error(f"{record.id} could not be scored: {log.describe(error)}")
            decisions = [UNSCORED] * len(record.deliveries)
        for delivery, decision in zip(record.deliveries, decisions, strict=True):
            delivery.decision, delivery.outcome = decision, decision.action
        return decisions

    async def _read(self, raw: Raw) -> Excerpt:
        read, began = partial(take_excerpt, raw, self._subject_tags, False), monotonic()
        try:
            if isinstance(raw, bytes):
                return read(_IMPATIENT)
            return await _run(self._reading, partial(read, _IMPATIENT))  # large, mapped from a file
        except WouldWaitError:
            # Its time in the queue counts, so a run of bad attachments cannot back the mail up.
            deadline = began + MESSAGE_SECONDS
            return await _run(self._opening, lambda: read(Sandbox(deadline - monotonic())))
        finally:
            unload(raw)

    async def hold(self, passage: Passage, raw: Raw) -> None:
        """Durable on return."""
        record, envelope, hold = passage.record, passage.envelope, self._quarantine.hold
        try:
            await _run(self._holding, lambda: hold(Held(record, envelope, raw[:])))
        except UserError as error:
            raise SmtpError("452 4.3.1 Cannot store the message now", str(error)) from None

    async def take_report(self, passage: Passage, label: str, raw: Raw) -> int:
        """Learn the attached messages, and return how many there were."""
        for delivery in passage.record.deliveries:
            delivery.outcome = "learned"
        return await _run(self._learning, partial(self.reports.learn, passage.envelope, label, raw))

    def finish(self, passage: Passage, codes: Sequence[int], cause: str = "") -> None:
        """`codes` has the sender's answer: one for all recipients, or one for each."""
        record, seconds = passage.record, monotonic() - passage.started
        for delivery, code in zip(record.deliveries, cycle(codes)):
            delivery.reply = code
            if code >= 300 and delivery.outcome != "rejected":
                delivery.outcome = "deferred" if code < 500 else "refused"
        row, main = self._row, record.main
        score, verdict, outcome = main.decision.score, main.decision.verdict, main.outcome
        row[_COUNTS[outcome]] += 1
        row[_COUNTS[verdict]] += outcome != "learned"
        row[Count.BYTES] += record.size
        row[Count.SECONDS] += seconds
        first, more = record.deliveries[0].recipient, len(record.deliveries) - 1
        log.info(
            f"{record.id} client={record.client or 'local'} from=<{field(record.sender)}> "
            f"to=<{field(first)}>{f'+{more}' if more else ''} size={record.size} "
            f"score={score:.2f} verdict={verdict} ms={seconds * 1000:.1f} "
            f"reply={main.reply}{f' cause={cause!a}' if cause else ''} action={outcome}"
        )
        if passage.excerpt:
            self._recorder.add(record, passage.excerpt)
            if self.self_learning.on and may_teach([x.decision for x in record.deliveries]):
                self.self_learning.offer(passage.excerpt, record.client, record.sender)

    def note_failure(self, error: Exception) -> str:
        """Count it, and return its cause for the log."""
        if isinstance(error, UpstreamError):
            self._row[Count.UPSTREAM_ERRORS] += 1
            return f"upstream {self._config.upstream}: {error.cause}"
        return error.cause if isinstance(error, SmtpError) else log.describe(error)


async def _run(thread: ThreadPoolExecutor, work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(thread, work)
