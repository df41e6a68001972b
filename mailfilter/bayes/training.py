"""How lessons change a model, and how they are taken back.

The model is always the sum of its lessons. A lesson also records what its arrival did to the
weights of other lessons, so forgetting it puts every count back exactly.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from msgspec import Struct

from .model import STREAK_LIMIT, Model
from .tokens import Slots, Tokens, TokenSet
from .weights import Shares

MARGIN = 1.3
# Without rehearsal there are 15% more errors, and the label that came last takes over.
REHEARSALS = 3
# A batch this large, or an eighth of its side's lessons if that is more, refits the ledger.
BULK = 20
# With fewer lessons of either side, the model is too weak to judge mail.
TRAINED_FROM = 10

# Past STREAK_LIMIT a spam lesson aims lower, and only ham is rehearsed.
CAUTIOUS_MARGIN = 0.8
STREAK_PER_HAM = 25
FIRST_TRAINING = 200


class Lesson(Struct, eq=False):
    key: int  # never reused
    seed: int  # from the content: fixes the order of a refit and the picks of a rehearsal
    label: str
    tokens: TokenSet
    weight: int = 0  # below 0, which forgetting can leave, counts as 0
    prior: float | None = None  # the score before it was learned, if the model was trained
    streak: int = 0  # how far spam had run ahead of ham, with this lesson
    caused: dict[int, int] = {}  # changes to other lessons' weights, by key
    shares: Shares | None = None


class Ledger(Protocol):
    """The lessons, wherever they are kept. The same key always gives the same object."""

    def get(self, key: int) -> Lesson | None: ...
    def pick(self, spam: bool, place: int) -> Lesson: ...
    def newest(self) -> Lesson | None: ...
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

    def newest(self) -> Lesson | None:
        return next(reversed(self._lessons.values()), None)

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


class Trainer:
    def __init__(self, model: Model, ledger: Ledger, tick: Callable[[], object] = bool) -> None:
        self.model, self.ledger = model, ledger
        self._tick = tick  # called for each lesson weighed, to show progress

    def learn(self, lessons: Sequence[Lesson]) -> None:
        model = self.model
        sizes = [model.lessons(False), model.lessons(True)]
        spam = sum(model.is_spam(lesson.label) for lesson in lessons)
        new = [len(lessons) - spam, spam]
        streak = self._streak(sizes, new) if model.weights else 0
        for lesson in lessons:
            lesson.streak = streak
        self.ledger.add(lessons)
        self._count(lessons, +1)
        if not model.weights:
            return
        model.streak = streak
        if any(n >= max(BULK, size // 8) for n, size in zip(new, sizes, strict=True)):
            self._refit_for(lessons)
            return
        for lesson in lessons:
            self._study(lesson, self.ledger.pick, sizes, streak > STREAK_LIMIT, lesson.caused)
            sizes[model.is_spam(lesson.label)] += 1

    def forget(self, lessons: Sequence[Lesson]) -> None:
        for lesson in lessons:
            for key, change in lesson.caused.items():
                if other := self.ledger.get(key):
                    self._reweigh(other, other.weight - change)
        self.retire(lessons)
        newest = self.ledger.newest()
        self.model.streak = newest.streak if newest else 0

    def retire(self, lessons: Sequence[Lesson]) -> None:
        """Take lessons out, and leave the others as they are."""
        for lesson in lessons:
            self._reweigh(lesson, 0)
        self.ledger.remove(lessons)
        self._count(lessons, -1)

    def rebuild(self) -> None:
        """Fit an empty model to the whole ledger."""
        lessons = self.ledger.everything()
        for lesson in lessons:
            lesson.weight, lesson.caused, lesson.prior = 0, {}, None
        self._count(lessons, +1)
        if self.model.weights:
            self._refit(lessons)

    def support(self, lesson: Lesson) -> float:
        """How far the other lessons agree with this one's side; below 0 they contradict it."""
        model, weight = self.model, lesson.weight
        sizes = model.sizes
        self._reweigh(lesson, 0)
        if not model.weights:
            model.count(lesson.label, [lesson.tokens.slots], -1)
            model.resize(sizes | {lesson.label: sizes[lesson.label] - 1})
        score = model.scores(Tokens.join([lesson.tokens]))[0]
        self._reweigh(lesson, weight)
        if not model.weights:
            model.resize(sizes)
            model.count(lesson.label, [lesson.tokens.slots], +1)
        return score if model.is_spam(lesson.label) else -score

    def _streak(self, sizes: list[int], new: list[int]) -> int:
        """How far spam has run ahead. Below 0, it is the room left for a first training."""
        (ham, spam), (new_ham, new_spam) = sizes, new
        streak = self.model.streak if spam else -ham
        if not spam and not new_spam:
            return streak - new_ham
        if streak < 0:
            finished = new_ham or new_spam >= max(BULK, min(FIRST_TRAINING, ham // 4))
            return 0 if finished else min(0, streak + new_spam)
        return max(0, streak + new_spam - STREAK_PER_HAM * new_ham) if ham >= BULK else 0

    def _count(self, lessons: Sequence[Lesson], sign: int) -> None:
        model = self.model
        sizes = Counter(model.sizes)
        for lesson in lessons:
            sizes[lesson.label] += sign
        counted = model.counts
        model.resize(sizes)
        if model.counts:
            count(model, lessons if counted else self.ledger.everything(), sign)

    def _refit_for(self, batch: Sequence[Lesson]) -> None:
        """Refit, and share the changes to older lessons among the batch that brought them."""
        lessons = self.ledger.everything()
        before = [lesson.weight for lesson in lessons[: -len(batch)]]
        assert self.model.weights
        self.model.weights.table[:] = 0
        for lesson in lessons:
            lesson.weight, lesson.prior = 0, None
        self._refit(lessons)
        for at, (lesson, weight) in enumerate(zip(lessons, before, strict=False)):
            if lesson.weight != weight:
                batch[at % len(batch)].caused[lesson.key] = lesson.weight - weight

    def _refit(self, lessons: list[Lesson]) -> None:
        """Learn all again in an order that the contents fix, and a closing streak of spam last."""
        calm = len(lessons)
        while calm and lessons[calm - 1].streak > STREAK_LIMIT:
            calm -= 1
        late = {x.key for x in lessons[calm:] if self.model.is_spam(x.label)}
        sides: tuple[list[Lesson], list[Lesson]] = [], []
        sizes = [0, 0]
        self.model.streak = 0  # while the prior scores are taken
        for lesson in sorted(lessons, key=lambda x: (x.key in late, x.seed)):
            self._study(lesson, lambda spam, at: sides[spam][at], sizes, lesson.key in late, {})
            spam = self.model.is_spam(lesson.label)
            sides[spam].append(lesson)
            sizes[spam] += 1
        self.model.streak = lessons[-1].streak if lessons else 0

    def _study(
        self,
        lesson: Lesson,
        pick: Callable[[bool, int], Lesson],
        sizes: list[int],
        cautious: bool,
        caused: dict[int, int],
    ) -> None:
        """Weigh a new lesson, then rehearse some earlier ones."""
        ham, spam = sizes
        fewest = min(sizes)
        is_spam = self.model.is_spam(lesson.label)
        if fewest >= TRAINED_FROM:
            lesson.prior = self.model.scores(Tokens.join([lesson.tokens]))[0]
        self._weigh(lesson, CAUTIOUS_MARGIN if cautious and is_spam else MARGIN, fewest)
        choices = ham if cautious else ham + spam
        state = lesson.seed + choices
        for _ in range(min(REHEARSALS, choices)):
            state = (state * 6364136223846793005 + 1442695040888963407) & (1 << 64) - 1
            place = state * choices >> 64
            other = pick(False, place) if place < ham else pick(True, place - ham)
            before = other.weight
            self._weigh(other, MARGIN, fewest)
            if other.weight != before:
                caused[other.key] = caused.get(other.key, 0) + other.weight - before
        self._tick()

    def _weigh(self, lesson: Lesson, margin: float, fewest: int) -> None:
        model = self.model
        assert model.weights
        if lesson.shares is None or model.settings.prunes:
            lesson.shares = model.weights.shares(
                lesson.tokens.slots, model.known(lesson.tokens.slots)
            )
        held = max(0, lesson.weight)
        spam = model.is_spam(lesson.label)
        weight = model.weights.weigh(lesson.tokens.slots, lesson.shares, spam, held, margin, fewest)
        if weight != held:
            self._reweigh(lesson, weight)

    def _reweigh(self, lesson: Lesson, weight: int) -> None:
        change = max(0, weight) - max(0, lesson.weight)
        lesson.weight = weight
        if change and self.model.weights:
            self.model.weights.add(lesson.tokens.slots, self.model.is_spam(lesson.label), change)


def count(model: Model, lessons: Iterable[Lesson], sign: int = 1) -> None:
    """Add lessons to the model's plain counts, or take them away."""
    by_label: dict[str, list[Slots]] = {}
    for lesson in lessons:
        by_label.setdefault(lesson.label, []).append(lesson.tokens.slots)
    for label, documents in by_label.items():
        model.count(label, documents, sign)
