"""Ways to test the real tokenizer, trainer and judge on labelled messages.

Every message is scored as new mail: the memory of what was taught, which gives a lesson its own
label back, is not used, and copies of a message count as separate lessons.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from random import Random
from typing import NamedTuple

from ..bayes.lessons import Lesson
from ..bayes.methods import new_model
from ..bayes.settings import Settings
from ..bayes.tokens import Document, Tokens, TokenSet
from ..bayes.training import Trainer
from ..errors import UserError
from ..judging.self_learning import KEPT, SIDES
from ..progress import Tick, silent
from ..sources.labelled import Item


class Sample(NamedTuple):
    name: str
    label: str
    digest: int
    tokens: TokenSet


class Result(NamedTuple):
    name: str
    label: str
    score: float
    guess: str


def prepare(
    items: Iterable[Item], settings: Settings, ready: Mapping[int, TokenSet] = {}
) -> list[Sample]:
    known: list[tuple[str, str, int]] = []

    def documents() -> Iterator[Document]:
        for item in items:
            known.append((item.source, item.label, item.excerpt.digest))
            if item.excerpt.digest not in ready:
                yield item.excerpt.document

    made = iter(list(new_model(settings).tokenizer.each(documents())))
    return [
        Sample(name, label, digest, ready[digest] if digest in ready else next(made))
        for name, label, digest in known
    ]


class Trial:
    """A model of its own."""

    def __init__(self, settings: Settings) -> None:
        self.model = new_model(settings)
        self._lessons: list[Lesson] = []
        self._own: list[Lesson] = []
        self._trainer = Trainer(self.model, partial(map, self._lessons.__getitem__))

    def learn(self, samples: Sequence[Sample]) -> None:
        self._trainer.change([self._lesson(sample, sample.label, False) for sample in samples])

    def forget(self, numbers: Sequence[int]) -> None:
        """Lessons are numbered from 0, as they came."""
        self._trainer.change([], [self._lessons[number] for number in numbers])

    def teach_itself(self, samples: Sequence[Sample]) -> None:
        """From mail that has passed, as the daemon does. Its labels are not looked at."""
        guesses = self.model.guesses(Tokens.join([sample.tokens for sample in samples]))
        pairs = zip(samples, guesses, strict=True)
        new = [self._lesson(sample, SIDES[guess.spam], True) for sample, guess in pairs if guess]
        self._own += new
        old, self._own = self._own[:-KEPT], self._own[-KEPT:]
        if new:
            self._trainer.change(new, old)

    def _lesson(self, sample: Sample, label: str, self_taught: bool) -> Lesson:
        number = len(self._lessons)
        self._lessons.append(
            self.model.lesson(number, sample.digest, label, sample.tokens, self_taught)
        )
        return self._lessons[number]

    def test(self, samples: Sequence[Sample], blind: str = "ham") -> list[Result]:
        results: list[Result] = []
        for at in range(0, len(samples), 256):
            some = samples[at : at + 256]
            tokens = Tokens.join([sample.tokens for sample in some])
            scores = self.model.scores(tokens)
            guesses = (
                self.model.winners(tokens, scores) if self.model.sizes else [blind] * len(some)
            )
            results += (
                Result(sample.name, sample.label, score, guess)
                for sample, score, guess in zip(some, scores, guesses, strict=True)
            )
        return results


def online(samples: Sequence[Sample], settings: Settings, tick: Tick = silent) -> list[Result]:
    """Score, then learn, each message in order."""
    trial, results = Trial(settings), []
    blind = min(sample.label for sample in samples)  # the guess before any lesson
    for sample in samples:
        results += trial.test([sample], blind)
        trial.learn([sample])
        tick()
    return results


def split(samples: Sequence[Sample], settings: Settings, tested: Iterable[int]) -> list[Result]:
    """Learn the others in bulk, then score the messages at these places."""
    places = set(tested)
    if not 0 < len(places) < len(samples):
        raise UserError(f"{len(samples)} messages are too few to both learn from and test on")
    trial = Trial(settings)
    trial.learn([sample for at, sample in enumerate(samples) if at not in places])
    return trial.test([samples[at] for at in sorted(places)])


def holdouts(size: int, share: float, repeats: int, random: Random) -> list[list[int]]:
    return [random.sample(range(size), round(size * share)) for _ in range(repeats)]


def folds(size: int, count: int, random: Random) -> list[list[int]]:
    order = random.sample(range(size), size)
    return [order[start::count] for start in range(count)]
