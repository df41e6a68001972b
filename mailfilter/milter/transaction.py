"""One message from a mail server, and the edits and the answer that it gets."""

from collections import Counter

from ..judging.decision import UNSCORED
from ..mail.envelope import Envelope
from ..mail.headers import is_verdict, tagged
from ..relay.replies import REJECTED, Reply, reply_for
from ..service.copies import Copy
from ..service.filtering import Passage
from ..service.peers import Front
from ..service.spool import Spool
from . import packets as p
from .packets import packet


class Transaction:
    def __init__(self, front: Front, envelope: Envelope, spaced: bool) -> None:
        """With `spaced`, a field's value includes the space after its colon."""
        self.envelope, self._config, self._filter = envelope, front.config, front.filter
        self.spool = Spool(front.config.limits.message_size, front.config.state)
        self._space = b"" if spaced else b" "
        self._in_body = False
        self._foreign: Counter[bytes] = Counter()  # the fields to remove, by name
        self._subject: bytes | None = None
        self._ticket = b""

    def add_recipient(self, address: str, command: bytes) -> None:
        self._filter.feedback.label(self.envelope, address)  # raises if it is refused
        self.envelope.recipients.append(address)
        self.envelope.rcpts.append(command)

    def add_field(self, name: bytes, value: bytes) -> None:
        lower = name.lower()
        if lower.startswith(b"x-") and is_verdict(lower, self._config.watch):
            self._foreign[lower] += 1
            self._ticket = value.strip() if lower == b"x-mailfilter-release" else self._ticket
        elif lower == b"subject" and self._subject is None:
            self._subject = self._space + value
        if b"\n" in value:
            value = value.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        self.spool.add(b"%b:%b%b\r\n" % (name, self._space, value))

    def add_body(self, chunk: bytes) -> None:
        self.spool.add(chunk if self._in_body else b"\r\n" + chunk)
        self._in_body = True

    async def answer(self) -> bytes:
        """Whatever fails here, the sender is at worst told to try again."""
        passage = self._filter.begin(self.envelope, self.spool.size)
        try:
            reply, packets = await self._handle(passage)
        except Exception as error:
            passage.cause = self._filter.note_failure(error)
            reply, packets = reply_for(error), b""
        self._filter.finish(passage, [reply.code])
        return packets or refusal(reply.noting(f"mailfilter id {passage.record.id}"))

    async def _handle(self, passage: Passage) -> tuple[Reply, bytes]:
        filter, spool = self._filter, self.spool
        if spool.error:  # too large for us, or the disk is full; the mail server has taken it
            passage.cause = spool.error.cause or "it is over limits.message_size"
            if any(filter.feedback.label(self.envelope, to) for to in self.envelope.recipients):
                raise spool.error
            if filter.is_ours(self.envelope.client) or await self._is_released():
                return filter.wave_through(passage), _ACCEPT
            filter.treat(passage, [UNSCORED] * len(passage.places))
            return _OK, self._edits(passage, Copy(passage.places, UNSCORED, None)) + _ACCEPT
        raw = spool.message()
        if await self._is_released():
            return filter.wave_through(passage), packet(
                p.CHANGE_HEADER, 1, b"X-Mailfilter-Release", b""
            ) + _ACCEPT
        report = await filter.take_report(passage, raw)
        if not passage.places:
            return report, packet(p.DISCARD) if report.ok else b""
        rcpts = [x for at, x in enumerate(self.envelope.rcpts) if at not in passage.places]
        removed = b"".join(
            packet(p.DELETE_RCPT, x[8:].partition(b"> ")[0].rstrip(b">") + b">") for x in rcpts
        )
        if filter.is_outgoing(passage, raw, named=True):
            return _OK, removed + _ACCEPT
        (copy,) = await filter.judge(passage, raw)
        if copy.decision.action == "rejected":
            return Reply.of(REJECTED), b""
        if copy.decision.action == "quarantined":
            await filter.hold(passage, copy, raw)
            return _OK, packet(p.DISCARD)
        return _OK, removed + self._edits(passage, copy) + _ACCEPT

    async def _is_released(self) -> bool:
        return bool(self._ticket) and await self._filter.is_release(self._ticket.decode("latin-1"))

    def _edits(self, passage: Passage, copy: Copy) -> bytes:
        # The last first, or the others' numbers would change.
        edits = [
            packet(p.CHANGE_HEADER, number, name, b"")
            for name, count in self._foreign.items()
            for number in range(count, 0, -1)
        ]
        fields = self._filter.fields(passage, copy.decision)
        if copy.subject_tag and self._subject is None:
            fields.insert(0, (b"Subject", copy.subject_tag.encode()))
        elif copy.subject_tag and self._subject is not None:
            subject = tagged(self._subject, copy.subject_tag.encode())
            edits.append(packet(p.CHANGE_HEADER, 1, b"Subject", subject.removeprefix(self._space)))
        lead = b" ".removeprefix(self._space)
        edits += (
            packet(p.INSERT_HEADER, 0, name, lead + value) for name, value in reversed(fields)
        )
        return b"".join(edits)


def refusal(reply: Reply) -> bytes:
    return packet(p.REPLY, reply.lines.rstrip().replace(b"%", b"%%"))


_OK, _ACCEPT = Reply.of("250 2.0.0 Ok"), packet(p.ACCEPT)
