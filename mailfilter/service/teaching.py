"""Teach and forget. Each call is one transaction: it happens whole and durably, or not at all."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple, get_args

from ..bayes.model import Model
from ..bayes.tokens import TokenSet
from ..bayes.training import Trainer
from ..config import label_name
from ..errors import UserError, suggestion
from ..judging.self_learning import SOURCE
from ..mail.excerpt import Excerpt
from ..sources.labelled import Item
from ..store.edit import Edit, Labelled, leading
from ..store.ledger import Entry, Status
from ..store.undo import StoredUndoLog
from .batch import Batch
from .messages import Messages
from .site import Site

PAGE = 10_000  # messages
MAX_READY = 100_000  # whose tokens are kept for the learner; it reads the others from the store


class Learned(NamedTuple):
    before: Model
    after: Model
    labels: dict[str, int]
    relabelled: int
    known: int  # already there with the same label
    retired: int
    tokens: dict[int, TokenSet]  # by digest, of some of the new lessons

    def then(self, later: "Learned") -> "Learned":
        labels = dict(sorted((Counter(self.labels) + Counter(later.labels)).items()))
        counts = self.relabelled + later.relabelled, self.known + later.known
        retired = self.retired + later.retired
        return Learned(self.before, later.after, labels, *counts, retired, self.tokens)


class Selection(NamedTuple):
    """Lessons to forget: all on some messages, or those of a source or from some time on."""

    excerpts: Sequence[Excerpt] = ()
    numbers: Sequence[int] = ()
    source: str | None = None
    since: float | None = None

    @property
    def batch(self) -> bool:
        return self.source is not None or self.since is not None


class Forgettable(NamedTuple):
    entries: list[Entry]
    repeats: list[Entry]  # these only agreed with another lesson, or go with a named message
    self_taught: list[Entry]  # what the filter taught itself in the same time
    unknown: int  # messages that had not been learned

    @property
    def labels(self) -> dict[str, int]:
        return _by_label(self.entries)


class Forgotten(NamedTuple):
    before: Model
    after: Model
    lessons: Forgettable
    brought_back: dict[str, int]
    tastes: int  # what users had reported of senders


def read_lessons(site: Site, messages: Messages, label: str | None, new_labels: bool) -> Batch:
    """Without a label, the messages bring their own. The model is first refitted to the config."""
    try:
        label = label_name(label) if label else ""
    except ValueError as error:
        raise UserError(str(error)) from None
    site.refresh(to_config=True)
    if label and not new_labels:  # before a long read
        _check_labels(site, {label})
    items = Batch(site.config.state)
    for item in site.progress.track(messages.read(label), "reading"):
        if item.excerpt.empty:
            messages.skipped(item.name, "empty")
        else:
            items.append(item)
    if not new_labels:
        _check_labels(site, items.labels)
    return items


def paged(items: Iterable[Item]) -> Iterator[list[Labelled]]:
    remaining = iter(items)
    while page := [(item.label, item.excerpt) for item in islice(remaining, PAGE)]:
        yield page


def learn(site: Site, messages: Sequence[Labelled], source: str, user: str = "") -> Learned:
    return learn_pages(site, [(user, messages)], source)


def learn_pages(
    site: Site,
    pages: Iterable[tuple[str, Sequence[Labelled]]],
    source: str,
    cursors: Mapping[str, str] = {},
) -> Learned:
    """Each page has the user whose mail it is. Only one at a time is in memory."""
    check_source(source)
    labels, given, ready = Counter[str](), 0, dict[int, TokenSet]()
    with _editing(site) as (edit, before):
        for user, messages in pages:
            new = edit.sift(messages, source, user)
            tokens: list[TokenSet] = []
            scores: list[float | None] = []
            for batch in before.tokenizer.batches(x.document for _, x in new.values()):
                tokens += batch.split()
                scores += before.scores(batch) if before.trained else [None] * len(batch)
            edit.teach(new, scores, source, user)
            labels.update(label for label, _ in new.values())
            given += len(messages)
            ready.update(zip(new, tokens, strict=True))
            if len(ready) > MAX_READY:
                ready.clear()
        edit.move_cursors(cursors)
        edit.keep_to(site.config.limits.lessons)
        after = follow(site, edit, before, ready)
    counts = edit.relabelled, given - labels.total(), edit.retired
    return Learned(before, after, dict(sorted(labels.items())), *counts, ready)


def check_source(source: str) -> None:
    if source == SOURCE:
        raise UserError(
            f"the source {SOURCE} is for what the daemon teaches itself; choose another"
        )


def select(site: Site, selection: Selection) -> Forgettable:
    """What `forget` would take."""
    ledger = site.ledger
    if selection.batch:
        found = ledger.entries(selection.source, selection.since or 0, statuses=get_args(Status))
        own = [x for x in found if x.status == "self-taught" and selection.source != SOURCE]
        histories = ledger.histories([x.digest for x in found if x.status == "dormant"])
        latest = {digest: history[-1].label for digest, history in histories.items()}
        repeats = [x for x in found if x.status == "dormant" and x.label == latest.get(x.digest)]
        return Forgettable(sorted({*found} - {*own, *repeats}), repeats, own, 0)
    digests = ledger.digests(selection.excerpts)
    numbered = ledger.numbered(selection.numbers)
    chosen = {x for x in numbered if x.status == "self-taught"}
    digests += [x.digest for x in numbered if x not in chosen]
    histories = ledger.histories(digests)
    # A self-taught lesson that a person had overruled stays, so that the undo is exact.
    chosen |= {*ledger.on_messages(list({*digests} - histories.keys()))}
    chosen |= {*map(leading, histories.values())}
    others = [x for history in histories.values() for x in history if x not in chosen]
    return Forgettable(sorted(chosen), others, [], len({*digests} - {x.digest for x in chosen}))


def forget(site: Site, selection: Selection) -> Forgotten:
    with _editing(site) as (edit, before):
        chosen = select(site, selection)
        edit.forget(chosen.entries + chosen.repeats + chosen.self_taught)
        if not selection.batch:
            edit.keep_out([x.digest for x in chosen.entries if x.status != "self-taught"])
        edit.keep_to(site.config.limits.lessons)
        after = follow(site, edit, before)
    site.replica.db.scrub()
    digests = [x.digest for x in chosen.entries] + [x.digest for x in selection.excerpts]
    tastes = site.people.take_back(digests, selection.source, selection.since)
    return Forgotten(before, after, chosen, _by_label(edit.came.values()), tastes)


def withdraw(site: Site, user: str, digests: Sequence[int]) -> None:
    """Forget a user's lessons on these, but not what they have said of senders."""
    remove(site, [x.number for x in site.ledger.on_messages(digests) if x.user == user])


def remove(site: Site, numbers: Sequence[int]) -> None:
    """Just these lessons, as far as they are still there. Others on their messages stand."""
    with _editing(site) as (edit, before):
        edit.forget(site.ledger.existing(numbers))
        edit.keep_to(site.config.limits.lessons)
        follow(site, edit, before)


@contextmanager
def _editing(site: Site) -> Iterator[tuple[Edit, Model]]:
    site.model()  # most of the catching up need not hold the lock
    with site.replica.writing():
        model = site.replica.catch_up().model
        edit = Edit(site.ledger, model.sizes)
        yield edit, model
        edit.finish()


def follow(site: Site, edit: Edit, before: Model, ready: Mapping[int, TokenSet] = {}) -> Model:
    """Have the model follow the facts."""
    if not (edit.came or edit.went):
        return before
    model, ledger = before.copy(), site.ledger
    added, removed = (
        ledger.lessons(model, sorted(x.values()), ready) for x in (edit.came, edit.went)
    )
    with site.progress.task("learning") as tick:
        Trainer(model, ledger.reader(model), StoredUndoLog(ledger.db), tick).change(added, removed)
    site.replica.commit(model, before)
    return model


def _check_labels(site: Site, labels: set[str]) -> None:
    if labels := labels - set(site.config.labels):
        model = site.model()
        known = sorted({*site.config.labels, *model.sizes, *model.settings.spam_labels})
        if unknown := sorted(labels - set(known)):
            raise UserError(
                f"unknown label {unknown[0]}; {suggestion(unknown[0], known)} To start a new "
                "label, add it to ham_labels or spam_labels in the config, or pass --new-label."
            )


def _by_label(entries: Iterable[Entry]) -> dict[str, int]:
    return dict(sorted(Counter(entry.label for entry in entries).items()))
