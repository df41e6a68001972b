"""Recent and held mail, one message, and a pasted one."""

from datetime import date, datetime, time, timedelta
from math import inf

from ..errors import StoreError, UserError
from ..service import history, quarantine, reporting, scanning
from ..service.marking import marked
from ..service.messages import Messages, Names
from ..sources.labelled import Item
from ..store.ids import clean_id
from ..store.records import Query
from ..wording import plural
from .visit import ROWS, STORE_TROUBLE, Done, Page, Visit

VERDICTS = "ham", "unsure", "spam", "untrained", "unscored"


def recent(visit: Visit) -> Page | Done:
    return _listing(visit, held=False)


def held(visit: Visit) -> Page | Done:
    return _listing(visit, held=True)


def message(visit: Visit) -> Page:
    site = visit.site
    record, excerpt = history.message(site, visit["id"], visit.user)
    values = _explained(visit, Item(record.id, "", excerpt), record.main.recipient)
    waiting = quarantine.is_held(site, record.id, visit.user)
    return Page("message", values | {"record": record, "waiting": waiting})


def teach(visit: Visit) -> Done:
    label = visit.choice("label", "ham", "spam")
    record, excerpt = history.message(visit.site, visit["id"], visit.user)
    if excerpt.empty:
        raise UserError("this message is empty, so there is nothing to learn from it")
    reporting.correct(visit.site, record, (label, excerpt), visit.source, visit.user)
    notice = "Reported as spam." if label == "spam" else "Reported as not spam."
    return Done(f"/messages/{record.id}", notice, [(f"taught as {label}", record.id)])


def act_on_held(visit: Visit) -> Done:
    action = visit.choice("action", "release", "spam", "delete")
    done = {"release": "released", "spam": "reported and deleted", "delete": "deleted"}[action]
    ids = list(dict.fromkeys(map(clean_id, visit.fields.get("id", ()))))
    changes, problems = [], [] if ids else ["select some messages first"]
    for message_id in ids:
        try:
            problems += _act(visit, action, message_id)
            changes.append((done, message_id))
        except (StoreError, quarantine.NotLearnedError) as error:
            if isinstance(error, quarantine.NotLearnedError):
                changes.append((done, message_id))
            elif not changes:
                raise
            problems.append(STORE_TROUBLE if visit.user else str(error))
            break  # each of the others would wait as long
        except UserError as error:
            if len(ids) == 1:
                raise
            problems.append(str(error))
    notice = f"{plural(len(changes), 'message')} {done}." if changes else ""
    return Done("/held", notice, changes, problems)


def check(visit: Visit) -> Page:
    """It changes nothing, and keeps nothing of the message."""
    if not (raw := visit.upload or visit["text"].encode()):
        return Page("check", {"now": None})
    item = Messages(visit.site, Names()).reader.item("", "", raw)
    return Page("check", _explained(visit, item, visit["to"]))


def _act(visit: Visit, action: str, message_id: str) -> list[str]:
    site, user = visit.site, visit.user
    if action == "release":
        left = quarantine.release(site, message_id, visit.source, user)
        return [f"{message_id} is still held for {problem}" for problem in left]
    if action == "spam":
        quarantine.get(site, message_id, user)  # the page may be older than a release
        record, excerpt = history.message(site, message_id, user)
        if not excerpt.empty:
            reporting.correct(site, record, ("spam", excerpt), visit.source, user)
    quarantine.discard(site, message_id, user)
    return []


def _explained(visit: Visit, item: Item, recipient: str) -> dict[str, object]:
    ((_, now, clues),) = scanning.explain(visit.site, [item], recipient)
    subject, _, text = item.excerpt.text.partition("\n")
    words = {"subject": list(marked(subject, clues)), "text": list(marked(text, clues))}
    return {"excerpt": item.excerpt, "now": now, "clues": clues[:12], **words}


def _listing(visit: Visit, held: bool) -> Page | Done:
    if visit["id"]:
        return Done(f"/messages/{clean_id(visit['id'])}")
    query = Query(
        sender=visit["from"],
        recipient=visit["to"],
        subject=visit["subject"],
        verdict=visit.choice("verdict", "", *VERDICTS),
        since=_midnight(visit["since"], 0) if visit["since"] else 0,
        before=_midnight(visit["until"], 1) if visit["until"] else inf,
        below=clean_id(visit["below"]) if visit["below"] else "G",
        batch=ROWS + 1,
    )
    found = history.search(visit.site, query, visit.user, held)
    records, more = visit.page_of(found, lambda record: record.id)
    searched = any(visit[name] for name in visit.fields if name != "below")
    values = {"records": records, "more": more, "held": held, "searched": searched}
    values["gone"] = set() if held else quarantine.gone(visit.site, records, visit.user)
    return Page("messages", values | {"verdicts": VERDICTS})


def _midnight(day: str, later: int) -> float:
    try:
        return datetime.combine(date.fromisoformat(day) + timedelta(later), time()).timestamp()
    except (ValueError, OverflowError):
        raise UserError(f"{day[:40]!r} is not a date; write it like 2027-01-31") from None
