"""The library's front door: naive Bayes on any text, in memory."""

from collections.abc import Iterable
from itertools import count
from typing import Literal

import numpy as np
from xxhash import xxh3_64_intdigest

from .lessons import Lesson, MemoryLedger
from .model import Clue, Model
from .settings import Settings
from .tokens import Tokens
from .training import Trainer


class Classifier:
    """Learns labelled texts one at a time or in bulk, and forgets them exactly."""

    def __init__(
        self,
        method: Literal["weighted", "multinomial", "bernoulli"] = "weighted",
        *,
        count: Literal["set", "bag"] = "set",
        alpha: float = 1.0,
        stop_words: Iterable[str] = (),
        drop_top: int = 0,
        min_count: int = 1,
        min_length: int = 1,
        spam_labels: Iterable[str] = ("phishing", "spam"),
    ) -> None:
        settings = Settings(
            method=method,
            count=count,
            alpha=alpha,
            stop_words=_words(stop_words),
            drop_top=drop_top,
            min_count=min_count,
            min_length=min_length,
            spam_labels=_words(spam_labels),
        )
        self._model = Model(settings)
        self._trainer = Trainer(self._model, MemoryLedger(self._model))
        self._by_text: dict[int, list[Lesson]] = {}

    @property
    def labels(self) -> dict[str, int]:
        """The number of lessons of each label."""
        return dict(self._model.sizes)

    def learn(self, text: str, label: str) -> None:
        """Add one lesson. A text that is learned twice counts twice."""
        self.learn_many([text], [label])

    def learn_many(self, texts: Iterable[str], labels: Iterable[str]) -> None:
        texts, labels = _strings(texts), _strings(labels)
        if len(texts) != len(labels):
            raise ValueError(f"{len(texts)} texts came with {len(labels)} labels")
        if not all(labels):
            raise ValueError("a label must not be empty")
        tokens = self._model.tokenizer.each([(text, "") for text in texts])
        lessons = list(map(Lesson, _keys, map(_seed, texts), labels, tokens))
        self._trainer.learn(lessons)
        for lesson in lessons:
            self._by_text.setdefault(lesson.seed, []).append(lesson)

    def forget(self, text: str, label: str | None = None) -> None:
        """Take back the latest lesson with this text, or raise KeyError."""
        lessons = self._by_text.get(_seed(text), [])
        for lesson in reversed(lessons):
            if label in (None, lesson.label):
                lessons.remove(lesson)
                self._trainer.forget([lesson])
                self._trainer.mend()
                return
        raise KeyError("this text was not learned" + (f" as {label}" if label else ""))

    def classify(self, text: str) -> str:
        """The likeliest label."""
        return self._model.winners(self._tokens(text))[0]

    def classify_many(self, texts: Iterable[str]) -> list[str]:
        self._require_lessons()
        batches = self._model.tokenizer.batches((text, "") for text in _strings(texts))
        return [label for batch in batches for label in self._model.winners(batch)]

    def score(self, text: str) -> float:
        """A signed number: above 0 leans toward the spam labels."""
        return self._model.scores(self._tokens(text))[0]

    def log_probabilities(self, text: str) -> dict[str, float]:
        logs = self._model.log_probabilities(self._tokens(text))[0]
        return dict(zip(self._model.sizes, logs.tolist(), strict=True))

    def probabilities(self, text: str) -> dict[str, float]:
        return {label: float(np.exp(p)) for label, p in self.log_probabilities(text).items()}

    def explain(self, text: str) -> list[Clue]:
        """The tokens that decided, strongest first.

        A weight above 0 pulls toward spam or, without a spam label, toward the winner.
        """
        return self._model.clues((text, ""))

    def _tokens(self, text: str) -> Tokens:
        self._require_lessons()
        return self._model.tokenizer.tokenize([(text, "")])

    def _require_lessons(self) -> None:
        if not self._model.sizes:
            raise ValueError("nothing has been learned yet")


_keys = count()


def _seed(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))


def _strings(values: Iterable[str]) -> list[str]:
    strings = list(values)
    if isinstance(values, str) or not all(isinstance(value, str) for value in strings):
        raise TypeError("texts and labels must be strings, and come in a list to the _many calls")
    return strings


def _words(words: Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(sorted(words))
