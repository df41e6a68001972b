"""What every method offers. Labels fall on two sides, ham and spam."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from typing import NamedTuple, Self

import numpy as np
from xxhash import xxh3_64_intdigest

from ..progress import Tick
from .counts import Counts, Floats, Ints
from .lessons import Lesson, LessonTable, Workspace
from .settings import Settings
from .tokenizers import Tokenizer
from .tokens import Document, Mask, Slots, Tokens, TokenSet

TRAINED_FROM = 10  # with fewer lessons of either side, a model is too weak to judge mail

Change = dict[
    str, tuple[Slots, Ints]
]  # per table of counts, the places that differ and by how much


class Clue(NamedTuple):
    token: str
    weight: float


class Guess(NamedTuple):
    """What a model would teach itself from a message."""

    score: float
    cap: float  # on that lesson's weight

    @property
    def spam(self) -> bool:
        return self.score > 0


class Model(ABC):
    tokenizer: Tokenizer
    counts: Counts  # plain counts by label, which also choose among the labels of one side
    # Whether a lesson may still score on the wrong side by design, so that its label must be
    # looked up. A textbook method gives the textbook's answer, also for its own lessons.
    caps_weights = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tables = [LessonTable() for _ in range(4)]
        self.fingerprint = 0  # the same for the same messages with the same labels
        self.notes: dict[str, float] = {}  # what the learner carries from one change to the next
        self.resize({})

    def is_spam(self, label: str) -> bool:
        return label in self.settings.spam_labels

    def lesson(
        self, number: int, digest: int, label: str, tokens: TokenSet, self_taught: bool = False
    ) -> Lesson:
        # A person may teach the same message, and undo must tell the two lessons apart.
        own = ~digest if self_taught else digest
        return Lesson(number, own, label, label in self.settings.spam_labels, tokens, self_taught)

    @property
    def lessons(self) -> list[LessonTable]:
        """The ham and the spam that people have taught."""
        return self.tables[:2]

    @property
    def self_taught(self) -> int:
        return sum(map(len, self.tables[2:]))

    @property
    def needs(self) -> dict[str, int]:
        """How many more lessons of each side it takes to be trained."""
        sides = zip(("ham", "spam"), self.lessons, strict=True)
        return {side: max(0, TRAINED_FROM - len(table)) for side, table in sides}

    @property
    def trained(self) -> bool:
        return min(map(len, self.lessons)) >= TRAINED_FROM

    # Answers

    @abstractmethod
    def scores(self, tokens: Tokens) -> list[float]:
        """Above 0 leans spam."""

    @abstractmethod
    def log_probabilities(self, tokens: Tokens) -> Floats:
        """As documents by labels, in the order of `sizes`."""

    @abstractmethod
    def winners(self, tokens: Tokens, scores: Sequence[float] = ()) -> list[str]:
        """The likeliest label of each document. Pass its score, if that is at hand."""

    def guesses(self, tokens: Tokens) -> list[Guess | None]:
        """None for each document that is unsure, or would teach it nothing."""
        return [None] * len(tokens)

    def labels(self, tokens: Tokens) -> list[tuple[str, str]]:
        """The likeliest ham label and the likeliest spam label of each document."""
        ham, spam = self._sides[0] or ["ham"], self._sides[1] or ["spam"]
        if len(ham) == len(spam) == 1:
            return [(ham[0], spam[0])] * len(tokens)
        joint = self.counts.log_joint(tokens, self.sizes)
        best = [
            joint[:, self._mask(side)].argmax(axis=1).tolist() if labels else [0] * len(tokens)
            for side, labels in zip((False, True), self._sides, strict=True)
        ]
        return [(ham[a], spam[b]) for a, b in zip(*best, strict=True)]

    def known(self, slots: Slots) -> Mask | None:
        """Which tokens the vocabulary options leave in, or None for all."""
        return self.counts.known(slots) if self.settings.prunes else None

    def clues(self, document: Document) -> list[Clue]:
        """Tokens by their pull, strongest first.

        Above 0 pulls toward spam or, where all labels are on one side, toward the winner.
        """
        tokens, names = self.tokenizer.tokenize([document]), self.tokenizer.spell(document)
        pulls, totals = self._pulls(tokens)
        for slot, pull in zip(tokens.slots.tolist(), pulls, strict=True):
            totals[names[slot]] = totals.get(names[slot], 0) + pull
        clues = [Clue(token, pull) for token, pull in totals.items() if pull]
        return sorted(clues, key=lambda clue: -abs(clue.weight))

    def _pulls(self, tokens: Tokens) -> tuple[list[float], dict[str, float]]:
        """Of each token of one document, and of whatever else is in its score."""
        if len(self.sizes) < 2:
            return [0.0] * len(tokens.slots), {}
        ranked = np.argsort(-self.counts.log_joint(tokens, self.sizes)[0]).tolist()
        if all(self._sides):
            spam = self._mask(True)
            ranked = [next(at for at in ranked if spam[at] == side) for side in (True, False)]
        terms, _ = self.counts.log_terms(tokens.slots, self.sizes)
        return (terms[ranked[0]] - terms[ranked[1]]).tolist(), {}

    def _mask(self, spam: bool) -> Mask:
        return np.array([self.is_spam(label) == spam for label in self.sizes])

    # Learning, as the trainer calls for it

    def resize(self, sizes: Mapping[str, int]) -> None:
        self.sizes = {label: size for label, size in sorted(sizes.items()) if size}
        self._sides = [[x for x in self.sizes if self.is_spam(x) == spam] for spam in (False, True)]

    def count(self, lessons: Sequence[Lesson], sign: int, work: Workspace) -> None:
        """Take note of lessons that have come or gone."""
        sizes = Counter(self.sizes)
        for lesson in lessons:
            sizes[lesson.label] += 0 if lesson.self_taught else sign
            self.fingerprint ^= xxh3_64_intdigest(lesson.label.encode(), lesson.digest) >> 1
        counted = self.keeps_counts
        self.resize(sizes)
        self.count_tokens(lessons if counted or not self.keeps_counts else work.everything(), sign)

    @property
    def keeps_counts(self) -> bool:
        return True

    def count_tokens(self, lessons: Sequence[Lesson], sign: int) -> None:
        if self.keeps_counts:
            lessons = [lesson for lesson in lessons if not lesson.self_taught]
            for label in {lesson.label for lesson in lessons}:
                own = np.concatenate([x.tokens.slots for x in lessons if x.label == label])
                slots, times = np.unique(own, return_counts=True)
                self.counts.add(label, slots, sign * times.astype(np.int32))

    @abstractmethod
    def reweigh(self, lesson: Lesson, weight: int) -> None: ...

    @abstractmethod
    def study(
        self, work: Workspace, added: Sequence[Lesson], removed: Sequence[Lesson], tick: Tick
    ) -> None:
        """Adjust the weights to a change. A removed lesson still tells the weight that it had."""

    @abstractmethod
    def refit(self, work: Workspace, tick: Tick) -> None:
        """Weigh all lessons afresh."""

    @abstractmethod
    def scores_without(self, lessons: Sequence[Lesson]) -> list[float]:
        """What the other lessons make of each of these, which are all of one side."""

    # Copies, and the differences between them

    def copy(self) -> Self:
        twin = copy(self)
        twin.tables = [table.copy() for table in self.tables]
        twin.notes, twin.counts = dict(self.notes), deepcopy(self.counts)
        return twin

    def change_since(self, earlier: "Model | None") -> Change:
        """The sparse difference that `apply` turns `earlier`, or an empty model, into this with."""
        old = earlier._count_tables() if earlier else {}
        new = self._count_tables()
        if self.keeps_counts:  # they may have been started anew, without a label that has gone
            new = {name: np.zeros_like(old[name]) for name in old.keys() - new.keys()} | new
        change = {}
        for name, table in new.items():
            places = np.flatnonzero(table != old.get(name, 0))
            before = old[name].take(places) if name in old else 0
            change[name] = places.astype(np.uint32), table.take(places) - before
        return change

    def apply(self, change: Change) -> None:
        for label, (places, amounts) in change.items():
            self.counts.add(label, places, amounts)

    def _count_tables(self) -> dict[str, Ints]:
        return dict(self.counts.tables)
