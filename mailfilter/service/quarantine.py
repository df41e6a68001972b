"""Look into the quarantine, and release from it."""

from collections.abc import Callable, Sequence

from msgspec import structs

from ..errors import NotFoundError, StoreError, UserError
from ..judging.signals import RELEASED
from ..mail.excerpt import take_excerpt
from ..relay.replies import UNANSWERED, Reply
from ..store.ids import clean_id
from ..store.quarantine import Held
from ..store.records import Record
from . import header_fields, reporting, sending
from .site import Site

RESERVED_DAYS = 30
_NO_ANSWER = "the mail server did not answer, and may have taken it"


class NotLearnedError(UserError):
    """The message has been released all the same."""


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


def is_held(site: Site, message_id: str, user: str) -> bool:
    record = site.quarantine.record(message_id)
    return bool(record and site.places(record, user))


def gone(site: Site, recent: Sequence[Record], user: str) -> set[str]:
    """The ids of those that were held, and have since been released or deleted."""
    held = (x.id for x in recent if x.main.outcome == "quarantined")
    return {message_id for message_id in held if not is_held(site, message_id, user)}


def release(
    site: Site, message_id: str, source: str, user: str = "", again: bool = False
) -> list[str]:
    """Deliver it with its original envelope, to one user or to all, and learn it as ham.

    It stays for each recipient whom the upstream has not taken; returns why.
    """
    sending.check_route(site, "a release")
    held = get(site, message_id, user)
    if not held.sound:
        raise UserError(
            f"{message_id} is damaged in the store; `quarantine show --raw` gives what is left"
        )
    problems = _deliver_once(site, held.only(site.places(held.record, user)), user, again)
    excerpt = take_excerpt(held.message, site.config.subject_tags, delivered=False)
    try:
        if not excerpt.empty:
            reporting.correct(site, held.record, ("ham", excerpt), source, user)
    except UserError as error:
        raise NotLearnedError(
            "; ".join([f"{message_id} was released, but not learned: {error}", *problems])
        ) from None
    return problems


def discard(site: Site, message_id: str, user: str = "") -> None:
    """One user's copy, or all."""
    record = get(site, message_id, user).record
    site.quarantine.remove(message_id, record.only(site.places(record, user)).recipients)


def _deliver_once(site: Site, held: Held, user: str, again: bool) -> list[str]:
    """Each copy is reserved in the store just before it goes, and stays so once the upstream has
    taken it. Then neither a second node nor a failure to remove it afterwards sends it again."""
    message_id, required = held.record.id, site.judge().thresholds().tag
    copies: dict[str, str] = {}  # that we have reserved, by recipient

    def reserve() -> None:
        names = {to: f"{message_id} {to}" for to in held.record.recipients}
        if site.tickets.reserve(names.values(), RESERVED_DAYS * 86400):
            copies.update(names)
        elif not again:
            advice = "ask your mail administrator" if user else "add --again to send it once more"
            raise UserError(
                f"{message_id} has been handed to the mail server already; "
                f"if it has not arrived, {advice}"
            )

    try:
        replies = _send(site, held, required, reserve)
    except sending.NotSentError as error:
        site.tickets.revoke(*copies.values())
        cause = "the mail server does not take it now; try again later" if user else error
        raise UserError(f"{message_id} stays in the quarantine: {cause}") from None
    answers = list(zip(held.record.recipients, replies, strict=True))
    sent = {to for to, reply in answers if reply.ok}
    site.tickets.revoke(*(copies[to] for to in copies.keys() - sent))
    problems = [f"{to}: {_NO_ANSWER if x == UNANSWERED else x}" for to, x in answers if not x.ok]
    if not sent:
        raise UserError(f"{message_id} stays in the quarantine: {'; '.join(problems)}")
    try:
        site.quarantine.remove(message_id, sent)
    except StoreError as error:
        raise StoreError(f"{message_id} was released, but is still listed: {error}") from None
    return problems


def _send(site: Site, held: Held, required: float, before_data: Callable[[], None]) -> list[Reply]:
    record, envelope, raw, _ = held
    rescue = {"verdict": "ham", "label": "ham", "action": "delivered", "reason": "released"}
    decision = structs.replace(
        record.main.decision, required=required, signals=(RELEASED,), **rescue
    )
    fields = header_fields.fields(record.id, decision)
    fields.append(header_fields.received(record.id, envelope.client, site.config.hostname))
    return sending.send(site, envelope, raw, fields, before_data)


def _not_held(message_id: str) -> UserError:
    return NotFoundError(f"{message_id} is not in the quarantine")
