"""Hand one message to the upstream, from outside the daemon."""

import asyncio
from collections.abc import Callable

from ..config import Config
from ..mail.envelope import Envelope
from .replies import Reply, UnansweredError
from .transaction import Relay
from .upstream import Upstream


async def send(
    config: Config, envelope: Envelope, pieces: list[bytes], before_data: Callable[[], None]
) -> list[Reply]:
    """The last word on each recipient. If `before_data` raises, nothing is sent."""
    upstream = Upstream(config)
    relay = Relay(upstream, envelope.client)
    sweeper = asyncio.create_task(upstream.keep_sweeping())
    try:
        if not (reply := await relay.mail(envelope.mail)).ok:
            return [reply] * len(envelope.rcpts)
        replies = [await relay.rcpt(line) for line in envelope.rcpts]
        accepted = [at for at, reply in enumerate(replies) if reply.ok]
        if not accepted:
            return replies
        before_data()
        try:
            final = await relay.send(pieces)
        except UnansweredError as error:
            final = [error.reply]
        for number, at in enumerate(accepted):
            replies[at] = final[min(number, len(final) - 1)]
        return replies
    finally:
        relay.drop()
        sweeper.cancel()
