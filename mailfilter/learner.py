"""Teach and forget. Each call is one transaction: it happens whole and durably, or not at all."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from .bayes import tokens
from .bayes.lessons import Lesson
from .bayes.settings import Settings
from .bayes.training import Trainer
from .config import Config, ModelOptions
from .errors import UserError, suggestion
from .mail.excerpt import Excerpt
from .progress import Tick, silent
from .sources.textfile import read_text
from .store import ledger
from .store.ledger import Arrival, Entry, Replaced, StoredLedger
from .store.log import Log, read_head
from .store.state import Head, State, mark


class Outcome(NamedTuple):
    before: State
    after: State
    learned: Counter[str]  # by label
    relabelled: int = 0
    known: int = 0  # already there with the same label
    retired: int = 0


def settings_of(options: ModelOptions, spam_labels: Sequence[str]) -> Settings:
    fields = structs.asdict(options)
    words = read_text(Path(options.stop_words)).replace(",", " ") if options.stop_words else ""
    fields["stop_words"] = tuple(sorted(set(words.lower().split())))
    try:
        return Settings(**fields, spam_labels=tuple(spam_labels))
    except ValueError as error:
        raise UserError(f"model: {error}") from None


class Learner:
    """With `settings`, the store is refitted to them. Without, it keeps those it has."""

    def __init__(self, config: Config, settings: Settings | None = None) -> None:
        self.log = Log(config)
        self.db = self.log.db
        self._config, self._settings = config, settings
        self._state: State | None = None

    def current(self) -> State:
        self._state = self.log.current(self._state)
        return self._state

    def outdated(self) -> str:
        """Why the counts need a refit, if they do."""
        return self._outdated(read_head(self.db))

    def refresh(self, tick: Tick = silent) -> None:
        if self.outdated():
            self.rebuild(tick, only_if_outdated=True)

    def rebuild(self, tick: Tick = silent, only_if_outdated: bool = False) -> None:
        with self.log.changing() as turn:
            if only_if_outdated and not self._outdated(turn.head):  # another process came first
                return
            state, lessons = self._refit(turn.head, tick)
            lessons.save()
            turn.commit(state, None)
        self._state = state

    def preview(self, tick: Tick = silent) -> State:
        """What a refit would give, leaving the store as it is."""
        with self.db.transaction(write=False):
            return self._refit(read_head(self.db), tick)[0]

    def check_labels(self, labels: set[str]) -> None:
        head = read_head(self.db)
        known = sorted({*self._config.labels, *head.sizes, *head.settings.spam_labels})
        if unknown := sorted(labels - set(known)):
            raise UserError(
                f"unknown label {unknown[0]}; {suggestion(unknown[0], known)} To start a new "
                "label, add it to ham_labels or spam_labels in the config, or pass --new-label."
            )

    def learn(
        self,
        messages: Sequence[tuple[str, Excerpt]],
        source: str,
        tick: Tick = silent,
        cursors: Mapping[str, str] | None = None,
    ) -> Outcome:
        """Learn labelled excerpts. Of several copies of one message, the last counts."""
        wanted = {excerpt.digest(): (label, excerpt) for label, excerpt in messages}
        with self._changing(tick) as (before, state, lessons, trainer):
            found = ledger.find(self.db, list(wanted))
            wrong = [entry for digest, entry in found.items() if entry.label != wanted[digest][0]]
            replaced = {
                entry.digest: Replaced(entry, old.weight, old.streak, old.caused)
                for entry, old in zip(wrong, lessons.load([e.key for e in wrong]), strict=True)
            }
            lost = state.model.lost  # a relabelled message stays, so it is not counted
            self._remove(state, lessons, wrong, trainer.forget)
            state.model.lost = lost
            for entry in found.values():
                if entry.label == wanted[entry.digest][0]:
                    del wanted[entry.digest]

            new, now = self._lessons(state, wanted), time.time()
            trainer.learn(new)
            arrivals = [
                Arrival(lesson, digest, excerpt, source, now, replaced.get(digest))
                for lesson, (digest, (_, excerpt)) in zip(new, wanted.items(), strict=True)
            ]
            self._insert(state, lessons, arrivals)
            old = self._oldest(state) if new else []
            self._remove(state, lessons, old, trainer.retire)
            self.db.many(
                "INSERT INTO cursors VALUES (?, ?) "
                "ON CONFLICT (name) DO UPDATE SET value = excluded.value",
                (cursors or {}).items(),
            )
        learned = Counter(lesson.label for lesson in new)
        return Outcome(before, state, learned, len(wrong), len(messages) - len(new), len(old))

    def forget(
        self, digests: Sequence[bytes], brings_back: Callable[[Entry], bool] | None = None
    ) -> tuple[Outcome, list[Entry]]:
        """`brings_back` chooses among the lessons that the forgotten ones had replaced."""
        with self._changing(silent) as (before, state, lessons, trainer):
            found = list(ledger.find(self.db, list(set(digests))).values())
            earlier = ledger.replaced(self.db, [entry.key for entry in found])
            earlier = {
                k: old for k, old in earlier.items() if brings_back and brings_back(old.entry)
            }
            texts = ledger.excerpts(self.db, list(earlier))
            self._remove(state, lessons, found, trainer.forget)

            arrivals = []
            slots = state.model.tokenizer.each(texts[key] for key in earlier)
            for (key, old), own in zip(earlier.items(), slots, strict=True):
                number, digest, label, source, when, prior = old.entry
                facts = old.weight, prior, old.streak, old.caused
                lesson = Lesson(number, ledger.seed(digest), label, own, *facts)
                arrivals.append(Arrival(lesson, digest, texts[key], source, when))
            if arrivals:
                trainer.reinstate([arrival.lesson for arrival in arrivals])
                self._insert(state, lessons, arrivals)
                trainer.recall_streak()
        self.db.scrub()
        return Outcome(before, state, Counter(a.lesson.label for a in arrivals)), found

    def cursor(self, name: str) -> str | None:
        """How far a remote mailbox has been learned."""
        value: str | None = self.db.value("SELECT value FROM cursors WHERE name = ?", name)
        return value

    def taught_by(self, source: str, since: float) -> int:
        return len(ledger.entries(self.db, source, since))

    def support(self) -> dict[int, float]:
        """For each lesson's key, how far the rest of the ledger agrees with it."""
        with self.db.transaction(write=False):
            model = self.log.catch_up(self._state).model.copy()
            lessons = StoredLedger(self.db, model)
            trainer = Trainer(model, lessons)
            return {x.key: trainer.support(x) for page in lessons.scan() for x in page}

    def _refit(self, head: Head, tick: Tick) -> tuple[State, StoredLedger]:
        settings = self._settings or head.settings
        state = State(Head(tokenizer=tokens.VERSION, settings=settings, next_key=head.next_key))
        lessons = StoredLedger(self.db, state.model)
        Trainer(state.model, lessons, tick).rebuild()
        state.toggle(lessons.marks())
        return state, lessons

    def _outdated(self, head: Head) -> str:
        if head.tokenizer != tokens.VERSION:
            return "the tokenizer has changed" if head.tokenizer < tokens.VERSION else ""
        return "the model settings have changed" * (self._settings not in (None, head.settings))

    @contextmanager
    def _changing(self, tick: Tick) -> Iterator[tuple[State, State, StoredLedger, Trainer]]:
        self.refresh()
        with self.log.changing() as turn:
            before = self.log.catch_up(self._state)
            state = before.copy()
            lessons = StoredLedger(self.db, state.model)
            trainer = Trainer(state.model, lessons, tick)
            yield before, state, lessons, trainer
            if lessons.changed:
                trainer.mend()
                lessons.save()
                turn.commit(state, before if turn.head.tokenizer == tokens.VERSION else None)
        self._state = state

    @staticmethod
    def _lessons(state: State, wanted: Mapping[bytes, tuple[str, Excerpt]]) -> list[Lesson]:
        model, first = state.model, state.head.next_key
        state.head = structs.replace(state.head, next_key=first + len(wanted))
        slots, priors = [], []
        for batch in model.tokenizer.batches(excerpt for _, excerpt in wanted.values()):
            slots += batch.split()
            # The trainer finds a weighted lesson's prior score as it weighs it.
            priors += model.scores(batch) if state.trained and not model.weights else []
        return [
            Lesson(
                first + at, ledger.seed(digest), label, slots[at], 0, priors[at] if priors else None
            )
            for at, (digest, (label, _)) in enumerate(wanted.items())
        ]

    @staticmethod
    def _insert(state: State, lessons: StoredLedger, arrivals: Sequence[Arrival]) -> None:
        lessons.insert(arrivals)
        state.toggle([mark(a.digest, state.model.is_spam(a.lesson.label)) for a in arrivals])

    @staticmethod
    def _remove(
        state: State,
        lessons: StoredLedger,
        entries: Sequence[Entry],
        how: Callable[[Sequence[Lesson]], None],
    ) -> None:
        if entries:
            how(lessons.load([entry.key for entry in entries]))
            state.toggle([mark(e.digest, state.model.is_spam(e.label)) for e in entries])

    def _oldest(self, state: State) -> list[Entry]:
        """The lessons past the ledger's bound. Taking from the largest label starves none."""
        sizes = Counter(state.model.sizes)
        leaving: Counter[str] = Counter()
        for _ in range(sizes.total() - self._config.limits.lessons):
            label = max(sizes, key=sizes.__getitem__)
            sizes[label] -= 1
            leaving[label] += 1
        return [e for label, n in leaving.items() for e in ledger.oldest(self.db, label, n)]
