"""The lessons by source, the suspect ones, and taking some back."""

from datetime import datetime

from ..errors import UserError
from ..service import lessons, teaching
from ..wording import plural
from .visit import ROWS, Done, Page, Visit

PREVIEW = 10


def listing(visit: Visit) -> Page:
    site, source, support = visit.site, visit["source"], {}
    if visit["suspect"]:
        support = lessons.suspects(site, lessons.find(site, source or None, 0, None))
        entries, more = visit.page_at(list(support))
    else:
        newest = site.ledger.newest(source, visit.number("below", 2**62), ROWS + 1)
        entries, more = visit.page_of(newest, lambda entry: entry.number)
    sources = {} if source or visit["suspect"] or visit["below"] else lessons.by_source(site)
    values = {"rows": lessons.show(site, entries), "more": more, "support": support}
    return Page("lessons", values | {"sources": sources})


def preview(visit: Visit) -> Page:
    chosen = teaching.select(visit.site, _selection(visit))
    rows = lessons.show(visit.site, chosen.entries[::-1][:PREVIEW])
    return Page("undo", {"chosen": chosen, "rows": rows, "support": {}})


def undo(visit: Visit) -> Done:
    count = len(teaching.forget(visit.site, _selection(visit)).lessons.entries)
    kind, colon, name = visit["source"].partition(":")
    source = f"{kind}:<{name}>" if colon else kind
    what = f"{plural(count, 'lesson')} of {source}" if source else f"lesson {visit['number']}"
    return Done("/lessons", f"Forgot {plural(count, 'lesson')}.", [("forgot", what)])


def _selection(visit: Visit) -> teaching.Selection:
    if not visit["source"]:
        return teaching.Selection(numbers=[visit.number("number")])
    try:
        since = datetime.fromisoformat(visit["since"]).timestamp() if visit["since"] else None
    except ValueError:
        raise UserError("write the time like 2027-01-31T14:00") from None
    return teaching.Selection(source=visit["source"], since=since)
