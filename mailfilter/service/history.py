"""Look into recent mail."""

from collections import Counter
from typing import NamedTuple, get_args

from ..errors import UserError
from ..judging.decision import Action, mildest
from ..judging.judge import Judge
from ..mail.excerpt import Excerpt, take_excerpt
from ..store.records import Query, Record, clean_id
from .site import Site

ACTIONS = get_args(Action)
_AGREEMENT = {
    (False, False): "neither",
    (True, True): "both",
    (True, False): "only mailfilter",
    (False, True): "only the old filter",
}


class WhatIf(NamedTuple):
    judge: Judge
    was: Counter[str]
    would_be: Counter[str]
    changes: list[tuple[Record, Action]]


def message(site: Site, pasted: str) -> tuple[Record, Excerpt]:
    """The one with this id, from recent mail or from the quarantine."""
    message_id, config = clean_id(pasted), site.config
    if found := site.recent.get(message_id):
        return found
    if held := site.quarantine.get(message_id):
        return held.record, take_excerpt(held.message, config.subject_tags, delivered=False)
    days = config.limits.recent_days
    kept = f"it is kept for {days:g} days" if days else "limits.recent_days is 0"
    raise UserError(f"{message_id} is not in the recent mail of {config.state}; {kept}")


def what_if(site: Site, query: Query) -> WhatIf:
    """What the site's present thresholds would have done to the mail, with the same scores."""
    result = WhatIf(site.judge(), Counter(), Counter(), [])
    result.judge.contacts.add(x.fact for x in site.people.of("listed"))
    for record in site.recent.find(query):
        main = record.main
        if main.outcome in ACTIONS:
            decisions = [
                result.judge.reconsider(x.decision, record.sender, record.from_field, x.recipient)
                for x in record.deliveries
            ]
            action = mildest(decisions).action
            result.was[main.outcome] += 1
            result.would_be[action] += 1
            if action != main.outcome:
                result.changes.append((record, action))
    return result


def disputed(record: Record) -> bool:
    """Whether we and the filter that we were watching disagree on it."""
    decision, theirs = record.main.decision, record.others_say_spam
    return (
        theirs is not None
        and decision.verdict != "untrained"
        and theirs != (decision.verdict == "spam")
    )


def compare(site: Site, query: Query) -> tuple[Counter[str], list[Record]]:
    """How often each filter said spam, and the messages on which they differ."""
    counts, found = Counter(dict.fromkeys(_AGREEMENT.values(), 0)), []
    for record in site.recent.find(query):
        if record.others_say_spam is not None:
            counts[_AGREEMENT[record.main.decision.verdict == "spam", record.others_say_spam]] += 1
            found += [record] * disputed(record)
    return counts, found
