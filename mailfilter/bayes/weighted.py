"""The `weighted` method.

The weights give the score between the two sides, and plain counts choose among the labels of one
side, so adding a label moves no score.
"""

from collections.abc import Mapping, Sequence
from math import log
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..progress import Tick
from . import self_taught
from .calibration import UNSURE, Calibration
from .counts import Counts, Floats, Ints
from .lessons import Lesson, Workspace
from .model import Change, Guess, Model
from .settings import Settings
from .tokenizers import RichTokenizer
from .tokens import Tokens
from .weighing import Weighing
from .weights import Weights, deciding_shares, evidence, passages

ODDS_PER_POINT = log(10) / 0.25  # at a score of 0.25, about ten messages in eleven are spam
LABEL_ALPHA = 0.1  # for choosing among one side's labels; 1 makes a third more errors

_WEIGHTS = ""  # their name among the tables of counts, which no label can have


class WeightedModel(Model):
    caps_weights = True

    def __init__(self, settings: Settings) -> None:
        self.tokenizer = RichTokenizer(settings)
        self.weights = Weights(settings.alpha)
        self.counts = Counts(settings, LABEL_ALPHA)
        super().__init__(settings)

    def scores(self, tokens: Tokens) -> list[float]:
        return self._scores(tokens, self.weights.counts(tokens.slots))

    def scores_without(self, lessons: Sequence[Lesson]) -> list[float]:
        tokens, own = Tokens.join([x.tokens for x in lessons]), [x.weight for x in lessons]
        return self._scores(tokens, self.weights.counts_without(tokens, lessons[0].spam, own))

    def _scores(self, tokens: Tokens, counts: NDArray[np.float32]) -> list[float]:
        calibration, scores = Calibration.of(self.notes), []
        texts, headers = passages(tokens, counts, self.known(tokens.slots))
        raw = zip(texts.max(axis=1).tolist(), headers.tolist(), strict=True)
        for at, (text, header) in enumerate(raw):
            text -= calibration.shift
            if text > UNSURE and calibration.familiarity:
                seen = self.weights.seen(counts[tokens.text(at)])
                text -= calibration.held_back(text, float(seen.sum()) / len(seen))
            scores.append(text + header)
        return scores

    def guesses(self, tokens: Tokens) -> list[Guess | None]:
        if not self.trained:
            return super().guesses(tokens)
        counts = self.weights.counts(tokens.slots)
        pulls, shift = evidence(counts), Calibration.of(self.notes).shift
        scores = enumerate(self._scores(tokens, counts))
        return [self_taught.guess(score, shift, pulls[tokens.text(at)]) for at, score in scores]

    def log_probabilities(self, tokens: Tokens) -> Floats:
        joint = np.zeros((len(tokens), len(self.sizes)))
        if self.keeps_counts:
            joint = self.counts.log_joint(tokens, self.sizes)
        if all(self._sides):
            odds = np.array(self.scores(tokens))[:, None] * ODDS_PER_POINT
            for spam in (False, True):
                side = joint[:, self._mask(spam)]
                side -= np.logaddexp.reduce(side, axis=1, keepdims=True)
                joint[:, self._mask(spam)] = side + (odds if spam else 0)
        result: Floats = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
        return result

    def winners(self, tokens: Tokens, scores: Sequence[float] = ()) -> list[str]:
        sides = [bool(self._sides[1])] * len(tokens)
        if all(self._sides):
            sides = [score > 0 for score in scores or self.scores(tokens)]
        return [pair[side] for pair, side in zip(self.labels(tokens), sides, strict=True)]

    def _pulls(self, tokens: Tokens) -> tuple[list[float], dict[str, float]]:
        if len(self.sizes) > 1 and not all(self._sides):
            return super()._pulls(tokens)
        counts = self.weights.counts(tokens.slots)
        shares, for_passage = deciding_shares(tokens, counts, self.known(tokens.slots))
        own = evidence(counts) * shares
        others = {
            "<only a passage counts>": for_passage,
            "<calibration>": -Calibration.of(self.notes).shift,
        }
        rest = self._scores(tokens, counts)[0] - float(own.sum()) - sum(others.values())
        return own.tolist(), others | {"<unfamiliar text>": round(rest, 4)}

    @property
    def keeps_counts(self) -> bool:
        """They take 8 MB a label, so only while something reads them."""
        return self.settings.prunes or max(map(len, self._sides)) > 1

    def resize(self, sizes: Mapping[str, int]) -> None:
        super().resize(sizes)
        if self.counts.tables and not self.keeps_counts:
            self.counts = Counts(self.settings, LABEL_ALPHA)

    def reweigh(self, lesson: Lesson, weight: int) -> None:
        if change := weight - lesson.weight:
            self.weights.add(lesson.tokens.slots, lesson.spam, change)
            lesson.weight = weight

    def study(
        self, work: Workspace, added: Sequence[Lesson], removed: Sequence[Lesson], tick: Tick
    ) -> None:
        Weighing(self, self.weights, work, tick).study(added, removed)

    def refit(self, work: Workspace, tick: Tick) -> None:
        Weighing(self, self.weights, work, tick).refit()

    def copy(self) -> Self:
        twin = super().copy()
        twin.weights = self.weights.copy()
        return twin

    def apply(self, change: Change) -> None:
        places, amounts = change[_WEIGHTS]
        self.weights.table.reshape(-1)[places.astype(np.intp)] += amounts
        super().apply({name: part for name, part in change.items() if name != _WEIGHTS})

    def _count_tables(self) -> dict[str, Ints]:
        return {_WEIGHTS: self.weights.table.reshape(-1)} | super()._count_tables()
