"""How lessons change a model, and how they are taken back.

The model is always the sum of its lessons. A lesson also records what its arrival did to the
weights of other lessons, so forgetting the latest lessons puts every count back exactly.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import exp

from msgspec import Struct

from ..progress import Tick, silent
from .lessons import Ledger, Lesson
from .model import STREAK_LIMIT, Model
from .tokens import Slots, Tokens
from .weights import UNIT, Shares, Weights

MARGIN = 1.3
MAX_WEIGHT = 2 * UNIT
# Where one side has over this many times the lessons of the other, its cap shrinks to match.
IMBALANCE = 3
# Without rehearsal there are 15% more errors, and the label that came last takes over. A lesson
# that needed weight has moved the others, so more of them are rehearsed after it.
EASY_REHEARSALS, HARD_REHEARSALS = 1, 5
# A batch this large, or an eighth of its side's lessons if that is more, refits the ledger.
BULK = 20
# Later lessons lean on earlier ones, and most need no weight of their own. Once older lessons
# have taken this share of a side's counts away with them, the ledger is refitted.
LOST_SHARE = 0.03
# With fewer lessons of either side, the model is too weak to judge mail.
TRAINED_FROM = 10
# With fewer, a side may consist of little but wrong labels, and gets no special protection.
ESTABLISHED = 50

# A lesson that the rest of the ledger contradicts may well be mislabelled, so its cap falls
# along a logistic curve, to a floor that still lets repeated reports add up. With 3% of labels
# wrong this halves the error. The floor starts high, as a young model cannot doubt.
DOUBT_MIDPOINT, DOUBT_SLOPE, DOUBT_FLOOR = -0.4, 5.0, int(0.15 * UNIT)
# Doubt could feed on itself until a whole side is ignored. So it is dropped when, of this many
# lessons of that side, two have less than this margin.
PEERS, PEER_MARGIN = 5, 0.5

# Past STREAK_LIMIT a spam lesson aims lower, and only ham is rehearsed.
CAUTIOUS_MARGIN = 0.8
STREAK_PER_HAM = 25  # what one ham lesson takes off a streak
FIRST_TRAINING = 200  # a batch of this much spam, or a quarter of the ham, completes it


class _Shelf(Struct):
    """The lessons that came before the one being learned."""

    pick: Callable[[bool, int], Lesson]
    sizes: list[int]  # of ham and of spam

    def sample(self, seed: int, count: int, ham: bool, spam: bool) -> Iterator[Lesson]:
        hams = self.sizes[0] * ham
        choices = hams + self.sizes[1] * spam
        state = seed + choices
        for _ in range(min(count, choices)):
            state = (state * 6364136223846793005 + 1442695040888963407) & (1 << 64) - 1
            place = state * choices >> 64
            yield self.pick(False, place) if place < hams else self.pick(True, place - hams)


class Trainer:
    def __init__(self, model: Model, ledger: Ledger, tick: Tick = silent) -> None:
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
        shelf = _Shelf(self.ledger.pick, sizes)
        for lesson in lessons:
            self._take_priors([lesson], shelf)
            self._study(lesson, shelf, streak > STREAK_LIMIT, lesson.caused)

    def forget(self, lessons: Sequence[Lesson]) -> None:
        for lesson in sorted(lessons, key=lambda lesson: -lesson.key):
            for key, change in lesson.caused.items():
                if other := self.ledger.get(key):
                    self._reweigh(other, other.weight - change)
            for key, prior in lesson.priors.items():
                if other := self.ledger.get(key):
                    other.prior = prior
        self.retire(lessons)
        self.recall_streak()

    def mend(self) -> None:
        """Refit, if too much has left since the last refit."""
        model = self.model
        if model.weights and max(model.lessons(False), model.lessons(True)) >= ESTABLISHED:
            masses = (int(model.weights.table[:, side].sum()) for side in (0, 1) if any(model.lost))
            if any(lost > LOST_SHARE * m for lost, m in zip(model.lost, masses, strict=False)):
                model.weights.table[:] = 0
                self._start_over(self.ledger.everything())

    def reinstate(self, lessons: Sequence[Lesson]) -> None:
        """Put back lessons that were forgotten together, as they were before that."""
        for lesson in lessons:
            for key, change in lesson.caused.items():
                if other := self.ledger.get(key):
                    self._reweigh(other, other.weight + change)
        self.ledger.add(lessons)
        self._count(lessons, +1)
        for lesson in lessons:
            weight, lesson.weight = lesson.weight, 0
            self._reweigh(lesson, weight)

    def recall_streak(self) -> None:
        """The newest lesson knows the streak, unless spam before it has been forgotten."""
        trail, left = self.ledger.trail(), 0
        for label, streak in trail:
            left += 1 if self.model.is_spam(label) else -STREAK_PER_HAM
            left = max(0, left) if streak > 0 else 0
        self.model.streak = min(left, trail[-1][1]) if trail else 0

    def retire(self, lessons: Sequence[Lesson]) -> None:
        """Take lessons out, and leave the others as they are."""
        self.ledger.remove(lessons)
        newest, lost = self.ledger.newest(), list(self.model.lost)
        for lesson in lessons:
            if lesson.key < newest:  # or this is an undo, and nothing leans on it
                lost[self.model.is_spam(lesson.label)] += lesson.weight * len(lesson.tokens.slots)
            self._reweigh(lesson, 0)
        self.model.lost = tuple(lost)
        self._count(lessons, -1)

    def rebuild(self) -> None:
        """Fit an empty model to the whole ledger."""
        lessons = self.ledger.everything()
        self._count(lessons, +1)
        self._start_over(lessons)

    def _start_over(self, lessons: list[Lesson]) -> None:
        for lesson in lessons:
            lesson.weight, lesson.prior, lesson.caused, lesson.priors = 0, None, {}, {}
        self.model.lost = (0, 0)
        if self.model.weights:
            self.recall_streak()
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
        return max(0, streak + new_spam - STREAK_PER_HAM * new_ham) if ham >= ESTABLISHED else 0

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
        before = [(lesson.weight, lesson.prior) for lesson in lessons[: -len(batch)]]
        assert self.model.weights
        self.model.weights.table[:] = 0
        for lesson in lessons:
            lesson.weight, lesson.prior = 0, None
        self._refit(lessons)
        for at, (lesson, (weight, prior)) in enumerate(zip(lessons, before, strict=False)):
            cause = batch[at % len(batch)]
            cause.priors[lesson.key] = prior
            if lesson.weight != weight:
                cause.caused[lesson.key] = lesson.weight - weight

    def _refit(self, lessons: list[Lesson]) -> None:
        """Learn all again in an order that the contents fix, and a closing streak of spam last."""
        calm, streak = len(lessons), self.model.streak
        while calm and min(streak, lessons[calm - 1].streak) > STREAK_LIMIT:
            calm -= 1
        late = {x.key for x in lessons[calm:] if self.model.is_spam(x.label)}
        sides: tuple[list[Lesson], list[Lesson]] = [], []
        shelf = _Shelf(lambda spam, at: sides[spam][at], [0, 0])
        self.model.streak = 0  # while the prior scores are taken
        ordered, at = sorted(lessons, key=lambda x: (x.key in late, x.seed)), 0
        while some := ordered[at : (at := at + 1 + min(at // 50, 60))]:
            self._take_priors(some, shelf)  # together is quicker, and at most 2% behind
            for lesson in some:
                self._study(lesson, shelf, lesson.key in late, {})
                sides[self.model.is_spam(lesson.label)].append(lesson)
        self.model.streak = streak

    def _take_priors(self, lessons: list[Lesson], shelf: _Shelf) -> None:
        if min(shelf.sizes) >= TRAINED_FROM:
            scores = self.model.scores(Tokens.join([lesson.tokens for lesson in lessons]))
            for lesson, score in zip(lessons, scores, strict=True):
                lesson.prior = score

    def _study(self, lesson: Lesson, shelf: _Shelf, cautious: bool, caused: dict[int, int]) -> None:
        """Weigh a new lesson, rehearse some earlier ones, and count it among them."""
        spam = self.model.is_spam(lesson.label)
        # Ham whose prior score is past the margin needs no weight, unless a streak lowered it.
        if spam or cautious or (lesson.prior or 0) > -MARGIN:
            self._weigh(lesson, CAUTIOUS_MARGIN if cautious and spam else MARGIN, shelf)
        rehearsals = HARD_REHEARSALS if lesson.weight else EASY_REHEARSALS
        for other in shelf.sample(lesson.seed, rehearsals, ham=True, spam=not cautious):
            before = other.weight
            # In a streak ham is never doubted: spam that keeps coming would outvote it all.
            self._weigh(other, MARGIN, shelf, believed=cautious)
            if other.weight != before:
                caused[other.key] = caused.get(other.key, 0) + other.weight - before
        shelf.sizes[spam] += 1
        self._tick()

    def _weigh(self, lesson: Lesson, margin: float, shelf: _Shelf, believed: bool = False) -> None:
        weights, slots = self.model.weights, lesson.tokens.slots
        assert weights
        held, spam = max(0, lesson.weight), self.model.is_spam(lesson.label)
        reach = len(lesson.weighed(spam))
        outnumbers = (shelf.sizes[spam] + TRAINED_FROM) / (shelf.sizes[not spam] + TRAINED_FROM)
        most = max(DOUBT_FLOOR, int(MAX_WEIGHT * min(1, IMBALANCE / outnumbers)))
        weight, alone = weights.weigh(slots, self._shares(lesson), reach, spam, held, margin, most)
        if alone is not None and not believed:
            trust = 1 / (1 + exp(min(50, DOUBT_SLOPE * (DOUBT_MIDPOINT - alone))))
            floor = DOUBT_FLOOR + (MAX_WEIGHT - DOUBT_FLOOR) // (1 + min(shelf.sizes))
            cap = max(floor, int(MAX_WEIGHT * trust))
            if weight > cap and not self._losing(spam, lesson.seed, shelf):
                weight = cap
        if weight != held:
            self._reweigh(lesson, weight)

    def _losing(self, spam: bool, seed: int, shelf: _Shelf) -> bool:
        """Whether many lessons of a side are misjudged. Then the model is at fault, not they."""
        assert self.model.weights
        if shelf.sizes[spam] < ESTABLISHED:
            return False
        peers = shelf.sample(seed, PEERS, ham=not spam, spam=spam)
        leans = (self.model.weights.evidence(x.tokens.slots).dot(self._shares(x)) for x in peers)
        return sum((lean if spam else -lean) < PEER_MARGIN for lean in leans) >= 2

    def _shares(self, lesson: Lesson) -> Shares:
        if lesson.shares is None or self.model.settings.prunes:
            lesson.shares = Weights.shares(
                lesson.tokens.slots, self.model.known(lesson.tokens.slots)
            )
        return lesson.shares

    def _reweigh(self, lesson: Lesson, weight: int) -> None:
        change = max(0, weight) - max(0, lesson.weight)
        lesson.weight = weight
        if change and self.model.weights:
            spam = self.model.is_spam(lesson.label)
            self.model.weights.add(lesson.weighed(spam), spam, change)


def count(model: Model, lessons: Iterable[Lesson], sign: int = 1) -> None:
    """Add lessons to the model's plain counts, or take them away."""
    by_label: dict[str, list[Slots]] = {}
    for lesson in lessons:
        by_label.setdefault(lesson.label, []).append(lesson.tokens.slots)
    for label, documents in by_label.items():
        model.count(label, documents, sign)
