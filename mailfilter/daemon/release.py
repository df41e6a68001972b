"""Send a quarantined message on, with its original envelope."""

import asyncio
import fcntl
from pathlib import Path

from msgspec import structs

from ..config import Config
from ..errors import UserError
from ..mail.envelope import Envelope
from ..mail.headers import Message
from ..relay.replies import Reply, SmtpError
from ..relay.transaction import Relay
from ..relay.upstream import Upstream
from ..store import files
from ..store.quarantine import Quarantine
from . import header_fields


def release(config: Config, quarantine: Quarantine, message_id: str, required: float) -> list[str]:
    """The message stays for each recipient that the upstream has not taken; returns why."""
    if not config.upstream:
        raise UserError("a release needs the upstream: pass the daemon's --config, or --upstream")
    lock = Path(config.state, "release.lock")
    files.create(lock)
    with lock.open("rb") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)  # or two commands could each deliver a copy
        return _release(config, quarantine, message_id, required)


def _release(config: Config, quarantine: Quarantine, message_id: str, required: float) -> list[str]:
    if not (held := quarantine.get(message_id)):
        raise UserError(f"{message_id} is not in the quarantine")
    record, envelope, raw = held
    decision = structs.replace(
        record.main.decision,
        required=required,
        verdict="ham",
        label="ham",
        action="delivered",
        reason="released",
    )
    fields = header_fields.fields(record.id, decision, envelope.client, config.hostname)
    try:
        replies = asyncio.run(_send(config, envelope, list(Message(raw).stamped(fields))))
    except SmtpError as error:
        raise UserError(f"{message_id} stays in the quarantine: upstream: {error}") from None
    left = [at for at, reply in enumerate(replies) if not reply.ok]
    problems = [f"{envelope.recipients[at]}: {replies[at]}" for at in left]
    if len(left) == len(replies):
        raise UserError(f"{message_id} stays in the quarantine: {'; '.join(problems)}")
    if left:
        record.deliveries = [record.deliveries[at] for at in left]
        envelope.recipients = [envelope.recipients[at] for at in left]
        envelope.rcpts = [envelope.rcpts[at] for at in left]
        quarantine.narrow(record, envelope)
    else:
        quarantine.delete([message_id])
    return problems


async def _send(config: Config, envelope: Envelope, pieces: list[bytes]) -> list[Reply]:
    """The last word on each recipient."""
    upstream = Upstream(config)
    relay = Relay(upstream, envelope.client)
    sweeper = asyncio.create_task(upstream.keep_sweeping())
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
        sweeper.cancel()
