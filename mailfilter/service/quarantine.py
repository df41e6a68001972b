"""Look into the quarantine, and release from it."""

from collections.abc import Sequence

from msgspec import structs

from ..errors import NotFoundError, UserError
from ..judging.signals import RELEASED
from ..mail.excerpt import take_excerpt
from ..store.quarantine import Held
from ..store.records import clean_id
from . import header_fields, reporting, sending
from .site import Site


def held_ids(site: Site, pasted: Sequence[str]) -> list[str]:
    """Each id once, or an error if one is not held."""
    ids = list(dict.fromkeys(map(clean_id, pasted)))
    for message_id in ids:
        if not site.quarantine.record(message_id):
            raise _not_held(message_id)
    return ids


def get(site: Site, message_id: str, user: str = "") -> Held:
    """Only if it is held for that user, but with all its recipients."""
    held = site.quarantine.get(message_id)
    if not (held and site.places(held.record, user)):
        raise _not_held(message_id)
    return held


def release(site: Site, message_id: str, source: str, user: str = "") -> list[str]:
    """Deliver it with its original envelope, to one user or to all, and learn it as ham.

    It stays for each recipient whom the upstream has not taken; returns why.
    """
    sending.check_route(site, "a release")
    required = site.judge().thresholds().tag
    with site.alone("release"):  # or two commands could each deliver a copy
        held = get(site, message_id, user)
        problems = _deliver(site, held, user, required)
    excerpt = take_excerpt(held.message, site.config.subject_tags, delivered=False)
    try:
        if not excerpt.empty:
            reporting.correct(site, held.record, ("ham", excerpt), source, user)
    except UserError as error:
        raise UserError(
            "; ".join([f"{message_id} was released, but not learned: {error}", *problems])
        ) from None
    return problems


def discard(site: Site, message_id: str, user: str = "") -> None:
    """One user's copy, or all."""
    with site.alone("release"):
        held = get(site, message_id, user)
        _drop(site, held, site.places(held.record, user))


def _deliver(site: Site, held: Held, user: str, required: float) -> list[str]:
    places = site.places(held.record, user)
    record, envelope, raw = held.only(places)
    rescue = {"verdict": "ham", "label": "ham", "action": "delivered", "reason": "released"}
    decision = structs.replace(
        record.main.decision, required=required, signals=(RELEASED,), **rescue
    )
    fields = header_fields.fields(record.id, decision)
    fields.append(header_fields.received(record.id, envelope.client, site.config.hostname))
    try:
        replies = sending.send(site, envelope, raw, fields)
    except UserError as error:
        cause = "the mail server does not take it now; try again later" if user else error
        raise UserError(f"{record.id} stays in the quarantine: {cause}") from None
    problems = [
        f"{to}: {x}" for to, x in zip(envelope.recipients, replies, strict=True) if not x.ok
    ]
    if len(problems) == len(replies):
        raise UserError(f"{record.id} stays in the quarantine: {'; '.join(problems)}")
    _drop(site, held, [at for at, reply in zip(places, replies, strict=True) if reply.ok])
    return problems


def _drop(site: Site, held: Held, places: Sequence[int]) -> None:
    site.quarantine.narrow(held, sorted(set(range(len(held.record.deliveries))) - set(places)))


def _not_held(message_id: str) -> UserError:
    return NotFoundError(f"{message_id} is not in the quarantine")
