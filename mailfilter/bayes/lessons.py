"""A lesson, and what the trainer needs from the place where lessons are kept."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

from .model import STREAK_LIMIT, Model
from .tokens import Slots, TokenSet, text_size
from .weights import Shares


class Lesson(Struct, eq=False):
    key: int  # never reused
    seed: int  # from the content: fixes the order of a refit and the picks of a rehearsal
    label: str
    tokens: TokenSet
    weight: int = 0  # below 0, which forgetting can leave, counts as 0
    prior: float | None = None  # the score before it was learned, if the model was trained
    streak: int = 0  # how far spam had run ahead of ham, with this lesson
    caused: dict[int, int] = {}  # changes to other lessons' weights, by key
    priors: dict[int, float | None] = {}  # other lessons' prior scores that its refit overwrote
    shares: Shares | None = None

    def weighed(self, spam: bool) -> Slots:
        """The slots that its weight goes to.

        Spam in a streak teaches only its text. Its header names the site's newest relays, which
        no ham lesson has shown, and all new ham would pay for them.
        """
        slots = self.tokens.slots
        return slots[: text_size(slots)] if spam and self.streak > STREAK_LIMIT else slots


class Ledger(Protocol):
    """The lessons, wherever they are kept. The same key always gives the same object."""

    def get(self, key: int) -> Lesson | None: ...
    def pick(self, spam: bool, place: int) -> Lesson: ...
    def trail(self) -> list[tuple[str, int]]:
        """The labels and streaks of the lessons, from the last that had no streak."""

    def newest(self) -> int: ...
    def everything(self) -> list[Lesson]: ...
    def add(self, lessons: Sequence[Lesson]) -> None: ...
    def remove(self, lessons: Sequence[Lesson]) -> None: ...


class MemoryLedger:
    def __init__(self, model: Model) -> None:
        self._is_spam = model.is_spam
        self._lessons: dict[int, Lesson] = {}
        self._sides: tuple[list[Lesson], list[Lesson]] = [], []

    def get(self, key: int) -> Lesson | None:
        return self._lessons.get(key)

    def pick(self, spam: bool, place: int) -> Lesson:
        return self._sides[spam][place]

    def trail(self) -> list[tuple[str, int]]:
        trail = []
        for lesson in reversed(self._lessons.values()):
            trail.append((lesson.label, lesson.streak))
            if lesson.streak <= 0:
                break
        return trail[::-1]

    def newest(self) -> int:
        return next(reversed(self._lessons), 0)

    def everything(self) -> list[Lesson]:
        return list(self._lessons.values())

    def add(self, lessons: Sequence[Lesson]) -> None:
        for lesson in lessons:
            self._lessons[lesson.key] = lesson
            self._sides[self._is_spam(lesson.label)].append(lesson)

    def remove(self, lessons: Sequence[Lesson]) -> None:
        for lesson in lessons:
            del self._lessons[lesson.key]
            self._sides[self._is_spam(lesson.label)].remove(lesson)
