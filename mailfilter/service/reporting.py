"""A user's report. It always holds for that user, and teaches the shared model if that is safe.

Two things keep it from the model: others here keep the sender's mail, or most of the user's
reports contradict a model that was sure.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from ..judging.contacts import Fact
from ..judging.senders import subjects
from ..mail.excerpt import Excerpt
from ..store.edit import Labelled
from ..store.records import Query, Record
from . import stats, teaching
from .batch import Batch
from .messages import Messages
from .site import Site

# A report of spam, or of ham, is odd if the message scored beyond this on the other side.
SURE = {True: -0.5, False: 0.5}
# Where most of a user's reports in 30 days are odd: so many of those are still shared, as two make
# a campaign, and from so many on the user teaches only themselves.
ODD_SHARED, ODD_LIMIT = 2, 5
# An odd report of ham counts for less: the model needs them most when it is surely wrong.
_ODDNESS = {"odd spam": 1, "odd ham": 0.25}

Known = Sequence[tuple[Record, Labelled]]  # lessons on mail that the daemon has seen


class Reported(NamedTuple):
    learned: teaching.Learned
    personal: int  # reports that the shared model did not get


def learn_named(site: Site, messages: Messages, items: Batch, source: str, user: str) -> Reported:
    """As the site's lessons, or with a `user` as that one's reports."""
    records = messages.records
    known = (
        [(records[x.name], (x.label, x.excerpt)) for x in items if x.name in records]
        if records
        else []
    )
    if user:
        reported = report(site, user, [(x.label, x.excerpt) for x in items], source, known)
        teaching.learn_pages(site, [], source, messages.cursors)
        return reported
    pages = (("", page) for page in teaching.paged(items))
    return Reported(_teach(site, pages, source, known, messages.cursors), 0)


def correct(site: Site, record: Record, lesson: Labelled, source: str, user: str = "") -> None:
    """Teach one message that the daemon has seen: as the site, or as a user who received it."""
    if user:
        report(site, user, [lesson], source, [(record, lesson)])
    else:
        _teach(site, [("", [lesson])], source, [(record, lesson)])


def _teach(
    site: Site,
    pages: Iterable[tuple[str, Sequence[Labelled]]],
    source: str,
    known: Known,
    cursors: Mapping[str, str] = {},
) -> teaching.Learned:
    histories = site.ledger.histories([excerpt.digest for _, (_, excerpt) in known])
    learned, corrections = teaching.learn_pages(site, pages, source, cursors), []
    for record, (label, excerpt) in known:
        spam = learned.after.is_spam(label)
        wronged = _misjudged(record, spam)
        if not spam:
            rescue(site, wronged, excerpt, source)
        if all(entry.label != label for entry in histories.get(excerpt.digest, ())):
            corrections.append((spam, wronged))
    stats.count_corrections(site, corrections)
    return learned


def _misjudged(record: Record, spam: bool) -> list[str]:
    return [x.recipient for x in record.deliveries if (x.decision.verdict == "spam") != spam]


def report(
    site: Site, user: str, messages: Sequence[Labelled], source: str, known: Known = ()
) -> Reported:
    teaching.check_source(source)
    judge, people = site.judge(), site.people
    spam = [judge.model.is_spam(label) for label, _ in messages]
    decisions = judge.judge_files([excerpt for _, excerpt in messages])
    scores = [decision.model_score or 0 for decision in decisions]
    odd = [
        judge.model.trained and (x < SURE[side]) == side
        for x, side in zip(scores, spam, strict=True)
    ]
    facts = []
    for (_, excerpt), side, contradicts in zip(messages, spam, odd, strict=True):
        kind = f"odd {'spam' if side else 'ham'}" if contradicts else "usual"
        facts.append(Fact("report", f"{excerpt.digest:x}", user, kind, excerpt.digest))
        facts += taste(user, excerpt, side)
    if judge.model.trained:
        called_spam = {
            x.digest: y.verdict == "spam" for (_, x), y in zip(messages, decisions, strict=True)
        }
        _count(
            site,
            user,
            {x.digest: y for (_, x), y in zip(messages, spam, strict=True)},
            called_spam,
            known,
        )
    people.state(facts, source)

    recent = people.of("report", [user])
    weights = [_ODDNESS[x.fact.value] for x in recent if x.fact.value in _ODDNESS]
    strange = sum(weights) if 2 * len(weights) > len(recent) else 0
    if strange >= ODD_LIMIT:
        teaching.withdraw(site, user, [x.fact.message for x in recent])
        shared = []
    else:
        shared = [
            message
            for message, side, contradicts in zip(messages, spam, odd, strict=True)
            if not (contradicts and strange > ODD_SHARED)
            and not (side and _others_keep(site, user, message[1], contradicts))
        ]
    return Reported(teaching.learn(site, shared, source, user), len(messages) - len(shared))


def _count(
    site: Site, user: str, spam: dict[int, bool], called_spam: dict[int, bool], known: Known
) -> None:
    """By digest. Where we do not know what was done, the model's present verdict stands in."""
    for record, (_, excerpt) in known:
        if places := site.places(record, user):
            called_spam[excerpt.digest] = record.only(places).main.decision.verdict == "spam"
    earlier = site.people.about("report", [f"{digest:x}" for digest in spam])
    repeated = {fact.message for fact in earlier if fact.owner == user}
    for fact, *_ in site.people.of("taste", [user]) if repeated else ():
        if fact.message in repeated and spam[fact.message] != (fact.value == "spam"):
            repeated.remove(fact.message)  # they have changed their mind
    new = spam.keys() - repeated
    stats.count_corrections(site, [(spam[x], [user]) for x in new if spam[x] != called_spam[x]])


def taste(user: str, excerpt: Excerpt, spam: bool) -> list[Fact]:
    """A forgery says nothing of the one whose address it bears."""
    author, label = excerpt.author, "spam" if spam else "ham"
    about = [] if spam and (author.forged or author.others) else subjects(author, spam)
    return [Fact("taste", subject, user, label, excerpt.digest) for subject in about]


def rescue(site: Site, recipients: Sequence[str], excerpt: Excerpt, source: str) -> None:
    """For the recipients of a message that was wrongly kept from them."""
    owners = {site.user_of(x) for x in recipients}
    if facts := [x for owner in owners for x in taste(owner, excerpt, False)]:
        site.people.state(facts, source)


def _others_keep(site: Site, user: str, excerpt: Excerpt, contradicts: bool) -> bool:
    author, owners = excerpt.author, site.policy.senders.owners
    if author.forged or not author.address:
        return False

    def another(name: str) -> bool:
        return not name or (user not in owners(name) and name not in owners(user))

    said = [x for x in site.people.about("taste", subjects(author)) if another(x.owner)]
    junking = {x.owner for x in said if x.value == "spam"}
    keeping = {x.owner for x in said + site.people.about("written", [author.address])}
    keeping |= site.ledger.teachers(author.address, site.config.spam_labels)
    if any(map(another, keeping - junking)):
        return True
    # Mail that merely reached others may be a campaign that we missed: a second report settles it.
    delivered = site.recent.find(Query(sender=f"<{author.address}>", verdict="ham"))
    reached = any(another(x) for record in islice(delivered, 50) for x in record.recipients)
    return not junking and (reached or (author.bulk and contradicts))
