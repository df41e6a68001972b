"""The multinomial and Bernoulli methods: every lesson counts once."""

from collections.abc import Sequence

import numpy as np

from ..progress import Tick
from .counts import Counts, Floats
from .lessons import Lesson, Workspace
from .model import Model
from .settings import Settings
from .tokenizers import WordTokenizer
from .tokens import Tokens

LEAST_ALPHA = 1e-12  # stands for no smoothing, and keeps scores finite


class TextbookModel(Model):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.tokenizer = WordTokenizer(settings)
        self.counts = Counts(settings, max(settings.alpha, LEAST_ALPHA))

    def scores(self, tokens: Tokens) -> list[float]:
        """The log odds of spam."""
        if not all(self._sides):
            return [0.0] * len(tokens)
        joint = self.counts.log_joint(tokens, self.sizes)
        ham, spam = (np.logaddexp.reduce(joint[:, self._mask(s)], axis=1) for s in (False, True))
        scores: list[float] = (spam - ham).tolist()
        return scores

    def log_probabilities(self, tokens: Tokens) -> Floats:
        joint = self.counts.log_joint(tokens, self.sizes)
        result: Floats = joint - np.logaddexp.reduce(joint, axis=1, keepdims=True)
        return result

    def winners(self, tokens: Tokens, scores: Sequence[float] = ()) -> list[str]:
        names, joint = list(self.sizes), self.counts.log_joint(tokens, self.sizes)
        return [names[at] for at in joint.argmax(axis=1).tolist()]

    def scores_without(self, lessons: Sequence[Lesson]) -> list[float]:
        return list(map(self._score_without, lessons))

    def _score_without(self, lesson: Lesson) -> float:
        sizes = self.sizes
        self.count_tokens([lesson], -1)
        self.resize(sizes | {lesson.label: sizes[lesson.label] - 1})
        score = self.scores(Tokens.join([lesson.tokens]))[0]
        self.resize(sizes)
        self.count_tokens([lesson], +1)
        return score

    def reweigh(self, lesson: Lesson, weight: int) -> None:
        """There are no weights."""

    def study(
        self, work: Workspace, added: Sequence[Lesson], removed: Sequence[Lesson], tick: Tick
    ) -> None:
        """Counting them was all there is to it."""

    def refit(self, work: Workspace, tick: Tick) -> None:
        """The same."""
