"""Teach and forget. Each call is one transaction: it happens whole and durably, or not at all."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .bayes import model as models
from .bayes.methods import new_model
from .bayes.model import Model
from .bayes.settings import Settings
from .bayes.tokens import TokenSet
from .bayes.training import Trainer
from .config import Config
from .errors import UserError, suggestion
from .mail.excerpt import Excerpt
from .progress import Tick, silent
from .store.edit import Edit, Labelled, leading
from .store.ledger import Entry, Ledger
from .store.replica import Replica, read_revision
from .store.state import Revision
from .store.undo import StoredUndoLog


class Learned(NamedTuple):
    before: Model
    after: Model
    labels: dict[str, int]
    relabelled: int
    known: int  # already there with the same label
    retired: int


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
    unknown: int  # messages that had not been learned

    @property
    def labels(self) -> dict[str, int]:
        return _by_label(self.entries)


class Forgotten(NamedTuple):
    before: Model
    after: Model
    lessons: Forgettable
    brought_back: dict[str, int]


class Learner:
    """With `settings`, the store is refitted to them. Without, it keeps those it has."""

    def __init__(self, config: Config, settings: Settings | None = None) -> None:
        self.replica = Replica(config)
        self.db, self.ledger = self.replica.db, Ledger(self.replica.db)
        self._config, self._settings = config, settings

    def outdated(self) -> str:
        """Why the counts need a refit, if they do."""
        return self._outdated(read_revision(self.db))

    def refresh(self, tick: Tick = silent) -> None:
        if self.outdated():
            self.rebuild(tick, only_if_outdated=True)

    def rebuild(self, tick: Tick = silent, only_if_outdated: bool = False) -> None:
        with self.replica.writing() as revision:
            if not only_if_outdated or self._outdated(revision):  # or another process came first
                self.replica.commit(self._fit(revision, tick), None)

    def preview(self, tick: Tick = silent) -> Model:
        """What a refit would give, leaving the store as it is."""
        with self.db.transaction(write=False):
            return self._fit(read_revision(self.db), tick)

    def check_labels(self, labels: set[str]) -> None:
        if labels := labels - set(self._config.labels):
            model = self.replica.current().model
            known = sorted({*self._config.labels, *model.sizes, *model.settings.spam_labels})
            if unknown := sorted(labels - set(known)):
                raise UserError(
                    f"unknown label {unknown[0]}; {suggestion(unknown[0], known)} To start a new "
                    "label, add it to ham_labels or spam_labels in the config, or pass --new-label."
                )

    def learn(
        self,
        messages: Sequence[Labelled],
        source: str,
        tick: Tick = silent,
        cursors: Mapping[str, str] = {},
        user: str = "",
    ) -> Learned:
        self.refresh()
        with self.replica.writing():
            before = self._start()
            edit = Edit(self.ledger, before.sizes)
            new = edit.sift(messages, source, user)
            tokens: list[TokenSet] = []
            scores: list[float | None] = []
            for batch in before.tokenizer.batches(x.document for _, x in new.values()):
                tokens += batch.split()
                scores += before.scores(batch) if before.trained else [None] * len(batch)
            edit.teach(new, scores, source, user)
            edit.move_cursors(cursors)
            after = self._finish(edit, before, tick, dict(zip(new, tokens, strict=True)))
        labels = dict(sorted(Counter(label for label, _ in new.values()).items()))
        return Learned(
            before, after, labels, edit.relabelled, len(messages) - len(new), edit.retired
        )

    def select(self, selection: Selection) -> Forgettable:
        ledger = self.ledger
        if selection.batch:
            found = ledger.entries(selection.source, selection.since or 0, status=None)
            histories = ledger.histories([x.digest for x in found if x.status == "dormant"])
            counted = {
                x.number
                for x in found
                if x.status != "dormant" or x.label != histories[x.digest][-1].label
            }
            unknown = 0
        else:
            digests = ledger.digests(selection.excerpts)
            digests += [entry.digest for entry in ledger.numbered(selection.numbers)]
            histories = ledger.histories(digests)
            found = [entry for history in histories.values() for entry in history]
            counted = {leading(history).number for history in histories.values()}
            unknown = len(set(digests)) - len(histories)
        entries = [entry for entry in found if entry.number in counted]
        return Forgettable(entries, [x for x in found if x.number not in counted], unknown)

    def forget(self, selection: Selection, tick: Tick = silent) -> Forgotten:
        self.refresh()
        with self.replica.writing():
            before, chosen = self._start(), self.select(selection)
            edit = Edit(self.ledger, before.sizes)
            edit.forget(chosen.entries + chosen.repeats)
            after = self._finish(edit, before, tick, {})
        self.db.scrub()
        return Forgotten(before, after, chosen, _by_label(edit.came.values()))

    def support(self) -> dict[int, float]:
        """For each lesson's number, how far the rest of the ledger agrees with it."""
        with self.db.transaction(write=False):
            model = self.replica.catch_up().model.copy()
            return Trainer(model, self.ledger.reader(model)).support()

    def _start(self) -> Model:
        return self.replica.catch_up().model

    def _finish(
        self, edit: Edit, before: Model, tick: Tick, ready: Mapping[int, TokenSet]
    ) -> Model:
        """Have the model follow the facts."""
        edit.keep_to(self._config.limits.lessons)
        model = before
        if edit.came or edit.went:
            model, ledger = before.copy(), self.ledger
            added, removed = (
                ledger.lessons(model, sorted(entries.values()), ready)
                for entries in (edit.came, edit.went)
            )
            Trainer(model, ledger.reader(model), StoredUndoLog(self.db), tick).change(
                added, removed
            )
            self.replica.commit(model, before)
        edit.finish()
        return model

    def _fit(self, revision: Revision, tick: Tick) -> Model:
        model = new_model(self._settings or revision.settings)
        lessons = self.ledger.lessons(model, self.ledger.entries())
        Trainer(model, self.ledger.reader(model), tick=tick).fit(lessons)
        return model

    def _outdated(self, revision: Revision) -> str:
        if revision.version != models.VERSION:
            return "mailfilter has been upgraded" if revision.version < models.VERSION else ""
        return "the model settings have changed" * (self._settings not in (None, revision.settings))


def _by_label(entries: Iterable[Entry]) -> dict[str, int]:
    return dict(sorted(Counter(entry.label for entry in entries).items()))
