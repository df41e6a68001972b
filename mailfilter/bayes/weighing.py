"""How the `weighted` method decides what each lesson weighs."""

from collections.abc import Callable, Iterator, Sequence
from math import exp, nan

from ..progress import Tick
from .lessons import Lesson, Workspace
from .model import TRAINED_FROM, Model
from .tokens import Slots, Tokens, text_size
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
# With fewer lessons, a side may consist of little but wrong labels, and gets no special protection.
ESTABLISHED = 50

# A lesson that the rest of the ledger contradicts may well be mislabelled, so its cap falls
# along a logistic curve, to a floor that still lets repeated reports add up. With 3% of labels
# wrong this halves the error. The floor starts high, as a young model cannot doubt.
DOUBT_MIDPOINT, DOUBT_SLOPE, DOUBT_FLOOR = -0.4, 5.0, int(0.15 * UNIT)
# Doubt could feed on itself until a whole side is ignored. So it is dropped when, of this many
# lessons of that side, two have less than this margin.
PEERS, PEER_MARGIN = 5, 0.5

# While only spam is reported, new words look spammy merely because no new ham shows them. Once
# spam has run this many lessons ahead, scores are lowered, by up to the drift that was measured.
STREAK_LIMIT, STREAK_RAMP, STREAK_DRIFT = 30, 50, 0.2
# Past STREAK_LIMIT a spam lesson aims lower, and only ham is rehearsed.
CAUTIOUS_MARGIN = 0.8
STREAK_PER_HAM = 25  # what one ham lesson takes off a streak
FIRST_TRAINING = 200  # a batch of this much spam, or a quarter of the ham, completes it


def drift(model: Model) -> float:
    ahead = model.notes.get("streak", 0) - STREAK_LIMIT
    return STREAK_DRIFT * min(1, max(0, ahead) / STREAK_RAMP)


def weighed_slots(lesson: Lesson) -> Slots:
    """Spam in a streak teaches only its text.

    Its header names the site's newest relays, which no ham lesson has shown, and all new ham
    would pay for them.
    """
    slots = lesson.tokens.slots
    return slots[: text_size(slots)] if lesson.spam and lesson.streak > STREAK_LIMIT else slots


class Weighing:
    def __init__(self, model: Model, weights: Weights, work: Workspace, tick: Tick) -> None:
        self._model, self._weights, self._work, self._tick = model, weights, work, tick
        self._studied = [0, 0]  # ham and spam that can be rehearsed
        self._pick: Callable[[bool, int], Lesson] = lambda spam, place: work.pick(spam, [place])[0]

    def study(self, added: Sequence[Lesson], removed: Sequence[Lesson]) -> None:
        notes, spam = self._model.notes, sum(lesson.spam for lesson in added)
        new = [len(added) - spam, spam]
        sizes = self._studied = [len(t) - n for t, n in zip(self._work.tables, new, strict=True)]
        if removed:
            self._recall_streak(len(added))
        if added:
            notes["streak"] = streak = self._streak(sizes, new)
            for lesson in added:
                lesson.streak = streak
        bulk = any(n >= max(BULK, size // 8) for n, size in zip(new, sizes, strict=True))
        if self._lost_too_much(removed) or bulk:
            self.refit()
            return
        for lesson in added:
            self._study(lesson, self._model.one_sided)

    def refit(self) -> None:
        """Learn all again in an order that the contents fix, and a closing streak of spam last."""
        model, lessons = self._model, sorted(self._work.everything(), key=lambda x: x.number)
        calm, streak = len(lessons), int(model.notes.get("streak", 0))
        while calm and min(streak, lessons[calm - 1].streak) > STREAK_LIMIT:
            calm -= 1
        late = {x.number for x in lessons[calm:] if x.spam}
        self._weights.table[:] = 0
        for lesson in lessons:
            lesson.weight, lesson.score_before = 0, nan
        sides: tuple[list[Lesson], list[Lesson]] = [], []
        self._studied, self._pick = [0, 0], lambda spam, place: sides[spam][place]
        model.notes.clear()
        ordered, at = sorted(lessons, key=lambda x: (x.number in late, x.digest)), 0
        while some := ordered[at : (at := at + 1 + min(at // 50, 60))]:
            if min(self._studied) >= TRAINED_FROM:  # together is quicker, and at most 2% behind
                scores = model.scores(Tokens.join([lesson.tokens for lesson in some]))
                for lesson, score in zip(some, scores, strict=True):
                    lesson.score_before = score
            for lesson in some:
                self._study(lesson, lesson.number in late)
                sides[lesson.spam].append(lesson)
        model.notes["streak"] = streak

    def _lost_too_much(self, removed: Sequence[Lesson]) -> bool:
        notes, much = self._model.notes, False
        for spam in {lesson.spam for lesson in removed}:
            name = "spam lost" if spam else "ham lost"
            counts = (x.weight * len(x.tokens.slots) for x in removed if x.spam == spam)
            notes[name] = notes.get(name, 0) + sum(counts)
            much |= notes[name] > LOST_SHARE * int(self._weights.table[:, int(spam)].sum())
        return much

    def _recall_streak(self, added: int) -> None:
        """The newest lesson knows the streak, unless spam before it has been forgotten."""
        lessons = sorted(
            (number, spam, streak)
            for spam, table in enumerate(self._work.tables)
            for number, streak in table.rows[["number", "streak"]][-5000:].tolist()
        )
        left = last = 0
        for _, spam, last in lessons[: len(lessons) - added]:
            left = max(0, left + (1 if spam else -STREAK_PER_HAM)) if last > 0 else 0
        self._model.notes["streak"] = min(left, last)

    def _streak(self, sizes: list[int], new: list[int]) -> int:
        """How far spam has run ahead. Below 0, it is the room left for a first training."""
        (ham, spam), (new_ham, new_spam) = sizes, new
        streak = int(self._model.notes.get("streak", 0)) if spam else -ham
        if not spam and not new_spam:
            return streak - new_ham
        if streak < 0:
            finished = new_ham or new_spam >= max(BULK, min(FIRST_TRAINING, ham // 4))
            return 0 if finished else min(0, streak + new_spam)
        return max(0, streak + new_spam - STREAK_PER_HAM * new_ham) if ham >= ESTABLISHED else 0

    def _sample(self, seed: int, count: int, ham: bool, spam: bool) -> Iterator[Lesson]:
        hams = self._studied[0] * ham
        choices = hams + self._studied[1] * spam
        state = seed + choices
        for _ in range(min(count, choices)):
            state = (state * 6364136223846793005 + 1442695040888963407) & (1 << 64) - 1
            place = state * choices >> 64
            yield self._pick(False, place) if place < hams else self._pick(True, place - hams)

    def _study(self, lesson: Lesson, cautious: bool) -> None:
        """Weigh a new lesson, rehearse some earlier ones, and count it among them."""
        # Ham that scored past the margin needs no weight, unless a streak lowered its score.
        if lesson.spam or cautious or not lesson.score_before <= -MARGIN:
            self._weigh(lesson, CAUTIOUS_MARGIN if cautious and lesson.spam else MARGIN)
        rehearsals = HARD_REHEARSALS if lesson.weight else EASY_REHEARSALS
        for other in self._sample(lesson.digest, rehearsals, ham=True, spam=not cautious):
            # In a streak ham is never doubted: spam that keeps coming would outvote it all.
            self._weigh(other, MARGIN, believed=cautious)
        self._studied[lesson.spam] += 1
        self._tick()

    def _weigh(self, lesson: Lesson, margin: float, believed: bool = False) -> None:
        sizes, spam, reach = self._studied, lesson.spam, len(weighed_slots(lesson))
        outnumbers = (sizes[spam] + TRAINED_FROM) / (sizes[not spam] + TRAINED_FROM)
        most = max(DOUBT_FLOOR, int(MAX_WEIGHT * min(1, IMBALANCE / outnumbers)))
        weight, alone = self._weights.weigh(
            lesson.tokens.slots, self._shares(lesson), reach, spam, lesson.weight, margin, most
        )
        if alone is not None and not believed:
            trust = 1 / (1 + exp(min(50, DOUBT_SLOPE * (DOUBT_MIDPOINT - alone))))
            floor = DOUBT_FLOOR + (MAX_WEIGHT - DOUBT_FLOOR) // (1 + min(sizes))
            cap = max(floor, int(MAX_WEIGHT * trust))
            if weight > cap and not self._losing(spam, lesson.digest):
                weight = cap
        self._model.reweigh(lesson, weight)

    def _losing(self, spam: bool, seed: int) -> bool:
        """Whether many lessons of a side are misjudged. Then the model is at fault, not they."""
        if self._studied[spam] < ESTABLISHED:
            return False
        peers = self._sample(seed, PEERS, ham=not spam, spam=spam)
        leans = (self._weights.evidence(x.tokens.slots).dot(self._shares(x)) for x in peers)
        return sum((lean if spam else -lean) < PEER_MARGIN for lean in leans) >= 2

    def _shares(self, lesson: Lesson) -> Shares:
        if lesson.shares is None or self._model.settings.prunes:
            slots = lesson.tokens.slots
            lesson.shares = Weights.shares(slots, self._model.known(slots))
        return lesson.shares
