"""The library's front door: naive Bayes on any text, in memory."""

from collections.abc import Iterable
from functools import partial
from itertools import count

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from .lessons import Lesson
from .methods import new_model
from .model import Clue
from .settings import Method, Settings
from .tokens import Tokens
from .training import MemoryUndoLog, Trainer


class Classifier:
    """Learns labelled texts one at a time or in bulk, and forgets them exactly."""

    def __init__(
        self,
        method: Method = "weighted",
        *,
        stop_words: Iterable[str] = (),
        spam_labels: Iterable[str] = Settings().spam_labels,
        **options: object,
    ) -> None:
        """`options` are count, alpha, drop_top, min_count and min_length."""
        words = {"stop_words": _words(stop_words), "spam_labels": _words(spam_labels)}
        plain = {k: x.item() if isinstance(x, np.generic) else x for k, x in options.items()}
        self._model = new_model(msgspec.convert({"method": method, **words, **plain}, Settings))
        self._lessons: dict[int, Lesson] = {}
        self._copies: dict[int, list[Lesson]] = {}  # by the digest of their text
        self._numbers = count()
        self._trainer = Trainer(
            self._model, partial(map, self._lessons.__getitem__), MemoryUndoLog()
        )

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
        lessons = []
        for text, label, own in zip(texts, labels, tokens, strict=True):
            digest = _digest(text)
            copies = self._copies.setdefault(digest, [])
            if copies:  # each is a message of its own
                digest = copies[-1].digest + 1
            lessons.append(self._model.lesson(next(self._numbers), digest, label, own))
            copies.append(lessons[-1])
        self._lessons.update((lesson.number, lesson) for lesson in lessons)
        self._trainer.change(lessons)

    def forget(self, text: str, label: str | None = None) -> None:
        """Take back the latest lesson with this text, or raise KeyError."""
        copies = self._copies.get(_digest(text), [])
        for lesson in reversed(copies):
            if label in (None, lesson.label):
                copies.remove(lesson)
                self._trainer.change([], [self._lessons.pop(lesson.number)])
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


def _digest(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) >> 2


def _strings(values: Iterable[str]) -> list[str]:
    strings = list(values)
    if isinstance(values, str) or not all(isinstance(value, str) for value in strings):
        raise TypeError("texts and labels must be strings, and come in a list to the _many calls")
    return strings


def _words(words: Iterable[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(sorted(words))
