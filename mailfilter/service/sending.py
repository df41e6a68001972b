"""Hand the mail server a message that is not to be judged: one that is released, or our own."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import structs

from ..errors import StoreError, UserError
from ..mail.envelope import Envelope
from ..mail.headers import Field, Message
from ..relay.replies import Reply, SmtpError
from .site import Site

OWN_SERVER = "smtp://127.0.0.1:25"  # where a milter's mail goes, if no upstream is named


class NotSentError(UserError):
    """The upstream is down, or broke off before it had the whole message."""


def check_route(site: Site, what: str) -> None:
    if not (site.config.upstream or site.config.milter):
        raise UserError(f"{what} needs the upstream: pass the daemon's --config, or --upstream")


def send(
    site: Site,
    envelope: Envelope,
    raw: bytes,
    fields: Sequence[Field] = (),
    before_data: Callable[[], None] = lambda: None,
) -> list[Reply]:
    """The reply for each recipient."""
    import asyncio

    from ..relay import send as relay

    config = structs.replace(site.config, upstream=site.config.upstream or OWN_SERVER)
    # The mail server will show it to our milter.
    ticket = site.tickets.issue("release", "", 3600) if config.milter else ""
    stamp = [(b"X-Mailfilter-Release", ticket.encode()), *fields] if ticket else fields
    try:
        return asyncio.run(
            relay.send(config, envelope, list(Message(raw).stamped(stamp)), before_data)
        )
    except SmtpError as error:
        raise NotSentError(f"upstream: {error}") from None
    finally:
        if ticket:
            with suppress(StoreError):  # it expires, and the caller must hear what was sent
                site.tickets.revoke(ticket)
