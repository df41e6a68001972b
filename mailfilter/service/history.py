"""Look into recent mail."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple, get_args

from msgspec import structs

from ..config import Threshold
from ..errors import NotFoundError
from ..judging.decision import Action, mildest
from ..judging.judge import Judge
from ..judging.policy import Policy
from ..mail.excerpt import Excerpt, take_excerpt
from ..store.ids import clean_id
from ..store.records import Query, Record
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
    scores: list[float]


def message(site: Site, pasted: str, user: str = "") -> tuple[Record, Excerpt]:
    """The one with this id, from recent mail or the quarantine; for a user, only their part."""
    message_id, config = clean_id(pasted), site.config
    found = site.recent.get(message_id)
    if not found and (held := site.quarantine.get(message_id)):
        found = held.record, take_excerpt(held.message, config.subject_tags, delivered=False)
    if found and (places := site.places(found[0], user)):
        return found[0].only(places), found[1]
    days = config.limits.recent_days
    kept = f"incoming mail is kept for {days:g} days" if days else "limits.recent_days is 0"
    where = "your recent mail" if user else f"the recent mail of {config.state}"
    raise NotFoundError(f"{message_id} is not in {where}; {kept}")


def search(site: Site, query: Query, user: str = "", held: bool = False) -> Iterator[Record]:
    """Recent or held mail, newest first; for a user, only their part of their own."""
    mail = site.quarantine if held else site.recent
    if user:
        local, marks = user.rpartition("@")[0], "@" + (site.config.recipient_delimiter or "+")
        alike = [name for mark in marks for name in mail.recipients(local + mark)]
        own = [x for x in alike if site.user_of(x).casefold() == user.casefold()]
        query = structs.replace(query, among=own, recipient=None)
    return (x.only(places) for x in mail.find(query) if (places := site.places(x, user)))


def what_if(
    site: Site, query: Query, thresholds: Mapping[str, Threshold | None], most: int | None = None
) -> WhatIf:
    """What other thresholds would have done to the mail, or to the newest, with the same scores."""
    policy = Policy(structs.replace(site.config, **thresholds))
    result = WhatIf(Judge(policy, site.model()), Counter(), Counter(), [], [])
    result.judge.contacts.add(x.fact for x in site.people.of("listed"))
    for record in islice(site.recent.find(query), most):
        main = record.main
        if main.outcome in ACTIONS:
            decisions = [
                result.judge.reconsider(x.decision, record.sender, record.from_field, x.recipient)
                for x in record.deliveries
            ]
            action = mildest(decisions).action
            result.was[main.outcome] += 1
            result.would_be[action] += 1
            result.scores.append(main.decision.score)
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
            if disputed(record):
                found.append(record)
    return counts, found
