"""A model: the counts that its settings call for, and the answers that they give.

Labels fall on two sides, ham and spam. With `weighted`, the weights give the score between the
sides, and plain counts choose among the labels of one side, so adding a label moves no score.
"""

from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .counts import Counts, Floats, Ints
from .settings import Settings
from .tokenizers import RichTokenizer, WordTokenizer
from .tokens import Document, Slots, Tokens
from .weights import OPENING_HANDICAP, Weights

# At a weighted score of 0.25, about ten messages in eleven are spam.
ODDS_PER_POINT = log(10) / 0.25

# While only spam is reported, new words look spammy merely because no new ham shows them. Once
# spam has run this many lessons ahead, scores are lowered, by up to the drift that was measured.
STREAK_LIMIT, STREAK_RAMP, STREAK_DRIFT = 30, 50, 0.2

WEIGHTS = ""  # the name of the weights among the tables, which no label can have
Change = dict[str, tuple[Slots, Ints]]  # per table, the places that differ and by how much


class Clue(NamedTuple):
    token: str
    weight: float


class Model:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tokenizer = (RichTokenizer if settings.method == "weighted" else WordTokenizer)(
            settings
        )
        self.sizes: dict[str, int] = {}  # lessons per label, sorted by label
        self.weights = Weights(settings.alpha) if settings.method == "weighted" else None
        self.counts: Counts | None = None
        self.streak = 0  # how far spam has run ahead of ham
        self.lost: tuple[int, ...] = (0, 0)  # counts that left each side since the last refit
        self.resize({})

    def is_spam(self, label: str) -> bool:
        return label in self.settings.spam_labels

    def side(self, spam: bool) -> list[str]:
        return self._sides[spam]

    def lessons(self, spam: bool) -> int:
        return self._lessons[spam]

    def resize(self, sizes: Mapping[str, int]) -> None:
        """Take new numbers of lessons. Plain counts are kept only while something reads them."""
        self.sizes = {label: size for label, size in sorted(sizes.items()) if size}
        self._sides = [[x for x in self.sizes if self.is_spam(x) == spam] for spam in (False, True)]
        self._lessons = [sum(self.sizes[label] for label in side) for side in self._sides]
        if self.weights and not self.settings.prunes and max(map(len, self._sides)) < 2:
            self.counts = None
        elif self.counts is None:
            self.counts = Counts(self.settings)

    def count(self, label: str, documents: Sequence[Slots], sign: int) -> None:
        """Add lessons to the plain counts, or take them away."""
        if self.counts:
            slots, times = np.unique(np.concatenate(documents), return_counts=True)
            self.counts.add(label, slots, sign * times.astype(np.int32))

    def known(self, slots: Slots) -> NDArray[np.bool_] | None:
        """Which tokens the vocabulary options leave in, or None for all."""
        return self.counts.known(slots) if self.counts and self.settings.prunes else None

    def scores(self, tokens: Tokens) -> list[float]:
        """Above 0 leans spam."""
        if self.weights:
            return self.weights.scores(tokens, self.known(tokens.slots), self._drift())
        if not all(self._lessons):
            return [0.0] * len(tokens)
        joint = self._joint(tokens)
        ham, spam = (np.logaddexp.reduce(joint[:, self._mask(s)], axis=1) for s in (False, True))
        scores: list[float] = (spam - ham).tolist()
        return scores

    def labels(self, tokens: Tokens) -> list[tuple[str, str]]:
        """The likeliest ham label and the likeliest spam label of each document."""
        ham, spam = self._sides[0] or ["ham"], self._sides[1] or ["spam"]
        if len(ham) == len(spam) == 1:
            return [(ham[0], spam[0])] * len(tokens)
        joint = self._joint(tokens)
        best = [
            joint[:, self._mask(side)].argmax(axis=1).tolist() if labels else [0] * len(tokens)
            for side, labels in zip((False, True), self._sides, strict=True)
        ]
        return [(ham[a], spam[b]) for a, b in zip(*best, strict=True)]

    def log_probabilities(self, tokens: Tokens) -> Floats:
        """As documents by labels, in the order of `sizes`."""
        joint = self._joint(tokens)
        if self.weights and all(self._lessons):
            odds = np.array(self.scores(tokens))[:, None] * ODDS_PER_POINT
            for spam in (False, True):
                side = joint[:, self._mask(spam)]
                side -= np.logaddexp.reduce(side, axis=1, keepdims=True)
                joint[:, self._mask(spam)] = side + (odds if spam else 0)
        result: Floats = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
        return result

    def winners(self, tokens: Tokens, scores: Sequence[float] = ()) -> list[str]:
        """The likeliest label of each document. Pass its score, if that is at hand."""
        if self.weights:
            sides = [bool(self._lessons[1])] * len(tokens)
            if all(self._lessons):
                sides = [score > 0 for score in scores or self.scores(tokens)]
            return [pair[side] for pair, side in zip(self.labels(tokens), sides, strict=True)]
        names = list(self.sizes)
        return [names[at] for at in self._joint(tokens).argmax(axis=1).tolist()]

    def clues(self, document: Document) -> list[Clue]:
        """Tokens by their pull, strongest first.

        Above 0 pulls toward spam or, where all labels are on one side, toward the winner.
        """
        tokens = self.tokenizer.tokenize([document])
        totals: dict[str, float] = {}
        if self.weights and (all(self._lessons) or len(self.sizes) < 2):
            shares, by_opening = self.weights.pulls(tokens, self.known(tokens.slots))
            pulls = shares.tolist()
            totals["<only the opening counts>"] = -OPENING_HANDICAP * by_opening
            totals["<only spam was taught lately>"] = -self._drift()
        elif self.counts and len(self.sizes) > 1:
            ranked = np.argsort(-self._joint(tokens)[0]).tolist()
            if all(self._lessons):
                spam = self._mask(True)
                ranked = [next(at for at in ranked if spam[at] == side) for side in (True, False)]
            terms, _ = self.counts.log_terms(tokens.slots, self.sizes)
            pulls = (terms[ranked[0]] - terms[ranked[1]]).tolist()
        else:
            return []
        names = self.tokenizer.spell(document)
        for slot, pull in zip(tokens.slots.tolist(), pulls, strict=True):
            totals[names[slot]] = totals.get(names[slot], 0) + pull
        clues = [Clue(token, pull) for token, pull in totals.items() if pull]
        return sorted(clues, key=lambda clue: -abs(clue.weight))

    def copy(self) -> "Model":
        twin = copy(self)
        twin.weights, twin.counts = deepcopy((self.weights, self.counts))
        return twin

    def change_since(self, earlier: "Model | None") -> Change:
        """The sparse difference that `apply` turns `earlier`, or an empty model, into this with."""
        old = earlier._tables() if earlier else {}
        new = self._tables()
        if self.counts:  # they may have been started anew, without a label that has gone
            new = {name: np.zeros_like(old[name]) for name in old.keys() - new.keys()} | new
        change = {}
        for name, table in new.items():
            places = np.flatnonzero(table != old.get(name, 0))
            before = old[name].take(places) if name in old else 0
            change[name] = places.astype(np.uint32), table.take(places) - before
        return change

    def apply(self, change: Change) -> None:
        for name, (places, amounts) in change.items():
            if name == WEIGHTS and self.weights:
                self.weights.table.reshape(-1)[places.astype(np.intp)] += amounts
            elif self.counts:
                self.counts.add(name, places, amounts)

    def _drift(self) -> float:
        return STREAK_DRIFT * min(1, max(0, self.streak - STREAK_LIMIT) / STREAK_RAMP)

    def _tables(self) -> dict[str, Ints]:
        tables = {WEIGHTS: self.weights.table.reshape(-1)} if self.weights else {}
        return tables | (self.counts.tables if self.counts else {})

    def _mask(self, spam: bool) -> NDArray[np.bool_]:
        return np.array([self.is_spam(label) == spam for label in self.sizes])

    def _joint(self, tokens: Tokens) -> Floats:
        if self.counts:
            return self.counts.log_joint(tokens, self.sizes)
        return np.zeros((len(tokens), len(self.sizes)))
