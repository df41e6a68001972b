"""Look into the quarantine, and release from it."""

import fcntl
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from ..errors import UserError
from ..judging.signals import RELEASED
from ..mail.excerpt import take_excerpt
from ..mail.headers import Message
from ..store import files
from ..store.quarantine import Held
from ..store.records import clean_id
from . import header_fields, reporting, teaching
from .site import Site

OWN_SERVER = "smtp://127.0.0.1:25"  # where a milter's held mail goes, if no upstream is named


def held_ids(site: Site, pasted: Sequence[str]) -> list[str]:
    """Each id once, or an error if one is not held."""
    ids = list(dict.fromkeys(map(clean_id, pasted)))
    for message_id in ids:
        if not site.quarantine.holds(message_id):
            raise _not_held(message_id)
    return ids


def get(site: Site, message_id: str) -> Held:
    if not (held := site.quarantine.get(message_id)):
        raise _not_held(message_id)
    return held


def release(site: Site, message_id: str, source: str) -> list[str]:
    """Deliver it with its original envelope, and learn it as ham.

    It stays for each recipient whom the upstream has not taken; returns why.
    """
    if not (site.config.upstream or site.config.milter):
        raise UserError("a release needs the upstream: pass the daemon's --config, or --upstream")
    required, lock = site.judge().thresholds().tag, Path(site.config.state, "release.lock")
    files.create(lock)
    with lock.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)  # or two commands could each deliver a copy
        held = get(site, message_id)
        problems = _deliver(site, held, required)
    excerpt = take_excerpt(held.message, site.config.subject_tags, delivered=False)
    try:
        teaching.learn(site, [("ham", excerpt)] * (not excerpt.empty), source)
        reporting.rescue(site, held.record.recipients, excerpt, source)
    except UserError as error:
        raise UserError(
            "; ".join([f"{message_id} was released, but not learned: {error}", *problems])
        ) from None
    return problems


def _deliver(site: Site, held: Held, required: float) -> list[str]:
    import asyncio

    from ..relay.replies import SmtpError
    from ..relay.send import send

    record, envelope, raw = held
    rescue = {"verdict": "ham", "label": "ham", "action": "delivered", "reason": "released"}
    decision = structs.replace(
        record.main.decision, required=required, signals=(RELEASED,), **rescue
    )
    config = structs.replace(site.config, upstream=site.config.upstream or OWN_SERVER)
    fields = header_fields.fields(record.id, decision)
    # The mail server will show it to our milter again.
    ticket = site.tickets.issue("release", record.id, 3600) if config.milter else ""
    fields[:0] = [(b"X-Mailfilter-Release", ticket.encode())] * bool(ticket)
    fields.append(header_fields.received(record.id, envelope.client, config.hostname))
    try:
        replies = asyncio.run(send(config, envelope, list(Message(raw).stamped(fields))))
    except SmtpError as error:
        raise UserError(f"{record.id} stays in the quarantine: upstream: {error}") from None
    finally:
        if ticket:
            site.tickets.revoke(ticket)
    left = [at for at, reply in enumerate(replies) if not reply.ok]
    problems = [f"{envelope.recipients[at]}: {replies[at]}" for at in left]
    if len(left) == len(replies):
        raise UserError(f"{record.id} stays in the quarantine: {'; '.join(problems)}")
    if left:
        site.quarantine.narrow(*held.only(left)[:2])
    else:
        site.quarantine.delete([record.id])
    return problems


def _not_held(message_id: str) -> UserError:
    return UserError(f"{message_id} is not in the quarantine")
