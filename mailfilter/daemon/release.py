"""Send a quarantined message on, with its original envelope."""

import asyncio

from msgspec import msgpack

from ..config import Config
from ..errors import UserError
from ..filter import Judgement
from ..mail.headers import Message
from ..smtp.envelope import Envelope
from ..smtp.relay import Transaction, begin
from ..smtp.replies import Reply, SmtpError
from ..smtp.upstream import Upstream
from ..store.quarantine import Quarantine
from . import stamp


def release(config: Config, quarantine: Quarantine, message_id: str, required: float) -> list[str]:
    """The message stays for each recipient that the upstream has not taken; returns why."""
    record, packed, raw = quarantine.get(message_id)
    envelope = msgpack.decode(packed, type=Envelope)
    judgement = Judgement(record.score, "ham", "ham", "delivered", required, "released")
    fields = stamp.fields(record.id, judgement, envelope.client, config.hostname)
    try:
        replies = asyncio.run(_send(config, envelope, list(Message(raw).stamped(fields))))
    except SmtpError as error:
        raise UserError(f"{message_id} stays in the quarantine: upstream: {error}") from None
    left = [at for at, reply in enumerate(replies) if not reply.ok]
    problems = [f"{envelope.recipients[at]}: {replies[at]}" for at in left]
    if len(left) == len(replies):
        raise UserError(f"{message_id} stays in the quarantine: {'; '.join(problems)}")
    if left:
        record.recipients = envelope.recipients = [envelope.recipients[at] for at in left]
        envelope.rcpts = [envelope.rcpts[at] for at in left]
        quarantine.narrow(record, msgpack.encode(envelope))
    else:
        quarantine.delete([message_id])
    return problems


async def _send(config: Config, envelope: Envelope, pieces: list[bytes]) -> list[Reply]:
    """The last word on each recipient."""
    upstream = Upstream(config) if config.upstream else None
    relay: Transaction = begin(config, upstream, envelope.client)
    sweeper = asyncio.create_task(upstream.keep_sweeping()) if upstream else None
    try:
        if not (reply := await relay.mail(envelope.mail)).ok:
            return [reply] * len(envelope.rcpts)
        replies = [await relay.rcpt(line) for line in envelope.rcpts]
        accepted = [at for at, reply in enumerate(replies) if reply.ok]
        final = await relay.send(pieces) if accepted else []
        for number, at in enumerate(accepted):
            replies[at] = final[min(number, len(final) - 1)]
        return replies
    finally:
        relay.drop()
        if sweeper:
            sweeper.cancel()
