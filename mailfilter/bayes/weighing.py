"""How the `weighted` method decides what each lesson weighs.

docs/model.md gives each rule in a sentence, and benchmarks/rules.py measures what it is worth.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from math import nan
from typing import Any

import numpy as np

from ..progress import Tick
from . import self_taught
from .calibration import calibrate, ramp
from .lessons import CONFIRMED, DOUBTED, PLAIN, Lesson, Workspace, resembling
from .model import TRAINED_FROM, Model
from .tokens import Tokens
from .weights import UNIT, Shares, Weights, evidence, needed, shares

MARGIN = 1.3
TOLERANCE = 0.1  # nearer to the margin than this, a lesson is left alone, which is quicker
MAX_WEIGHT = 3 * UNIT

REHEARSALS = 5  # of each side, for each lesson that gets weight or goes with some

# Some labels are wrong. As the other lessons' margin for one falls from the second figure to the
# first, its cap falls to this weight.
DOUBT, DOUBTED_WEIGHT = (-1.0, -0.3), int(0.3 * UNIT)
# A new lesson is compared with so many of the latest surprising ones. Two this alike are
# both believed, and aim further, as the mail between them is what users want caught.
WITNESSES, AGREEMENT = 10, 0.45
CONFIRMED_MARGIN, CONFIRMED_WEIGHT = 1.6, 6 * UNIT

# All is weighed afresh when this share of a side's lessons comes at once, or when this share of
# its weight has gone since the last time.
REFIT_SHARE, LEAST_BATCH = 1 / 8, 20

_GROUP = 64  # lessons that are scored together; more are hardly quicker


class Weighing:
    def __init__(self, model: Model, weights: Weights, work: Workspace, tick: Tick) -> None:
        self._model, self._weights, self._work, self._tick = model, weights, work, tick
        self._surprises: dict[bool, list[Lesson]] = {}
        # What can be rehearsed: all lessons, or in a refit those that it has come to.
        self._size: Callable[[bool], int] = lambda spam: len(model.lessons[spam])
        self._pick: Callable[[bool, list[int]], list[Lesson]] = work.pick

    def study(self, added: Sequence[Lesson], removed: Sequence[Lesson]) -> None:
        taught = sorted((x for x in added if not x.self_taught), key=lambda x: x.digest)
        if self._unsettled(taught, [x for x in removed if not x.self_taught]):
            self.refit()
            return
        gone = [lesson for lesson in removed if lesson.weight]
        for group in _groups(gone, _GROUP):
            self._withdraw([(x, x.spam) for x in group if not x.self_taught])
            self._rehearse_after(group)
        for group in _groups(taught, _GROUP):
            hard = self._short_of_margin(group)
            self._withdraw([(lesson, not lesson.spam) for lesson in hard])
            for lesson in hard:
                self._hear(lesson)
            self._rehearse_after(group)
        self._teach_itself([lesson for lesson in added if lesson.self_taught])
        self._note_moves([*taught, *gone])

    def refit(self) -> None:
        """In an order that the contents fix, so that the order of arrival does not matter."""
        model, lessons, own = self._model, self._work.everything(), self._work.self_taught()
        self._weights.table[:] = 0
        model.notes.clear()
        for lesson in [*lessons, *own]:
            lesson.weight, lesson.score_before, lesson.trust = 0, nan, PLAIN
        studied: tuple[list[Lesson], list[Lesson]] = [], []
        self._size = lambda spam: len(studied[spam])
        self._pick = lambda spam, places: [studied[spam][place] for place in places]
        self._surprises, calibrated_at = {False: [], True: []}, TRAINED_FROM
        for group in _groups(sorted(lessons, key=lambda x: x.digest), 1):
            for lesson in self._short_of_margin(group, min(map(len, studied)) >= TRAINED_FROM):
                self._weigh(lesson)
            for lesson in group:
                studied[lesson.spam].append(lesson)
            self._rehearse_after(group)
            if (done := sum(map(len, studied))) > 1.5 * calibrated_at:
                calibrated_at = done
                self._calibrate()
        for lesson in [x for x in lessons if _surprising(x.weight, x.trust)]:  # as they came
            self._hear(lesson)
        self._calibrate()
        self._teach_itself(own)

    def _unsettled(self, added: Sequence[Lesson], removed: Sequence[Lesson]) -> bool:
        notes, unsettled = self._model.notes, False
        for spam in {lesson.spam for lesson in [*added, *removed]}:
            table, name = self._model.lessons[spam], "spam gone" if spam else "ham gone"
            new = sum(lesson.spam == spam for lesson in added)
            unsettled |= new >= max(LEAST_BATCH, REFIT_SHARE * (len(table) - new))
            if gone := sum(lesson.weight for lesson in removed if lesson.spam == spam):
                notes[name] = notes.get(name, 0) + gone
                unsettled |= notes[name] > REFIT_SHARE * int(table.rows["weight"].sum())
        return unsettled

    def _short_of_margin(self, group: Sequence[Lesson], note: bool = False) -> list[Lesson]:
        scores = self._model.scores(Tokens.join([lesson.tokens for lesson in group]))
        shift, short = self._model.notes.get("shift", 0), []
        for lesson, score in zip(group, scores, strict=True):
            self._tick()
            if note:
                lesson.score_before = score
            if (score + shift) * (1 if lesson.spam else -1) < MARGIN - TOLERANCE:
                short.append(lesson)
        return short

    def _hear(self, lesson: Lesson) -> None:
        """Weigh a new lesson. A doubted one is believed once another one resembles it."""
        self._weigh(lesson)
        witnesses = self._witnesses(lesson.spam)
        others = [x for x in witnesses if DOUBTED in (x.trust, lesson.trust) and x is not lesson]
        if alike := resembling(others, [lesson], AGREEMENT):
            for each in [*alike, lesson]:
                each.trust = CONFIRMED
                self._weigh(each)
        if _surprising(lesson.weight, lesson.trust):
            witnesses[:] = [*witnesses, lesson][-WITNESSES:]

    def _witnesses(self, spam: bool) -> list[Lesson]:
        if spam not in self._surprises:
            rows = self._model.lessons[spam].rows
            places = np.flatnonzero(_surprising(rows["weight"], rows["trust"]))[-WITNESSES:]
            self._surprises[spam] = self._work.pick(spam, places.tolist())
        return self._surprises[spam]

    def _weigh(self, lesson: Lesson) -> None:
        counts = self._weights.counts(lesson.tokens.slots)
        own, rival = counts[:, int(lesson.spam)], counts[:, int(not lesson.spam)]
        weight, alone = needed(own, rival, self._shares(lesson), lesson.weight, _margin(lesson))
        cap = float(CONFIRMED_WEIGHT)
        if lesson.trust != CONFIRMED:
            # On the calibrated scale, or a small side would be doubted whole and never recover.
            alone -= self._model.notes.get("shift", 0) * (1 if lesson.spam else -1)
            cap = max(DOUBTED_WEIGHT, MAX_WEIGHT * ramp(alone, *DOUBT))
            lesson.trust = DOUBTED if alone < DOUBT[1] else PLAIN
        self._model.reweigh(lesson, round(min(weight, cap)))

    def _rehearse_after(self, lessons: Sequence[Lesson]) -> None:
        if count := REHEARSALS * sum(lesson.weight > 0 for lesson in lessons):
            self._rehearse(count, lessons[0].digest)

    def _rehearse(self, count: int, seed: int) -> None:
        """Weigh so many lessons of each side again, taking turns."""
        sides = [
            self._pick(spam, list(_places(seed + spam, min(count, 4 * size), size)))
            for spam in (False, True)
            if (size := self._size(spam))
        ]
        turns = [side[at] for at in range(count) for side in sides if at < len(side)]
        for group in _groups(turns, _GROUP):
            for lesson, margin in zip(group, self._margins(group), strict=True):
                if (short := _margin(lesson) - margin) > TOLERANCE or (
                    lesson.weight and short < -TOLERANCE
                ):
                    self._weigh(lesson)

    def _margins(self, lessons: Sequence[Lesson]) -> list[float]:
        slots = [lesson.tokens.slots for lesson in lessons]
        pulls = evidence(self._weights.counts(np.concatenate(slots)))
        pulls *= np.concatenate([self._shares(lesson) for lesson in lessons])
        sums = np.add.reduceat(pulls, list(accumulate(map(len, slots[:-1]), initial=0))).tolist()
        return [x if lesson.spam else -x for x, lesson in zip(sums, lessons, strict=True)]

    def _teach_itself(self, lessons: Sequence[Lesson]) -> None:
        for group in _groups(self._uncontested(lessons), 8):
            guesses = self._model.guesses(Tokens.join([lesson.tokens for lesson in group]))
            for lesson, guess in zip(group, guesses, strict=True):
                if guess and guess.spam == lesson.spam:
                    counts = self._weights.counts(lesson.tokens.slots)
                    own, rival = counts[:, int(lesson.spam)], counts[:, int(not lesson.spam)]
                    weight, _ = needed(own, rival, self._shares(lesson), 0, MARGIN)
                    self._model.reweigh(lesson, round(min(weight, guess.cap)))
            self._rehearse_after(group)
            self._note_moves(group)

    def _uncontested(self, lessons: Sequence[Lesson]) -> list[Lesson]:
        """Without those that are like mail which people have lately put on the other side."""
        contested = set()
        for spam in {lesson.spam for lesson in lessons}:
            places = np.flatnonzero(self._model.lessons[not spam].rows["correction"])
            corrections = self._work.pick(not spam, places[-self_taught.HEEDED :].tolist())
            own = [lesson for lesson in lessons if lesson.spam == spam]
            contested |= {*resembling(own, corrections, self_taught.CONTESTED)}
        return [lesson for lesson in lessons if lesson not in contested]

    def _withdraw(self, lessons: Sequence[tuple[Lesson, bool]]) -> None:
        """Each comes with the side whose self-taught lessons it takes out, if they resemble it."""
        for spam in {side for _, side in lessons}:
            own = [lesson for lesson in self._work.self_taught([spam]) if lesson.weight]
            for lesson in resembling(
                own, [x for x, side in lessons if side == spam], self_taught.RESEMBLANCE
            ):
                self._model.reweigh(lesson, 0)

    def _note_moves(self, lessons: Sequence[Lesson]) -> None:
        """Calibrate again once a whole lesson's weight has come or gone, or a tenth of a young
        model's lessons."""
        notes, young = self._model.notes, 10 * UNIT / (1 + sum(map(len, self._model.lessons)))
        notes["moved"] = notes.get("moved", 0) + sum(max(x.weight, young) for x in lessons)
        if notes["moved"] >= UNIT:
            self._calibrate()

    def _calibrate(self) -> None:
        self._model.notes |= calibrate(self._model, self._weights, self._work)._asdict()
        self._model.notes["moved"] = 0

    def _shares(self, lesson: Lesson) -> Shares:
        if lesson.shares is None or self._model.settings.prunes:
            lesson.shares = shares(lesson.tokens.slots, self._model.known(lesson.tokens.slots))
        return lesson.shares


def _surprising(weight: Any, trust: Any) -> Any:
    """Of one lesson, or of a table's columns."""
    return (weight >= UNIT) | (trust == DOUBTED)


def _margin(lesson: Lesson) -> float:
    return CONFIRMED_MARGIN if lesson.trust == CONFIRMED else MARGIN


def _groups(lessons: Sequence[Lesson], least: int) -> Iterator[Sequence[Lesson]]:
    """None is more than a fiftieth of what came before it, unless `least` is."""
    at = 0
    while group := lessons[at : (at := at + min(_GROUP, max(least, at // 50)))]:
        yield group


def _places(seed: int, count: int, size: int) -> Iterator[int]:
    """Random, but the same for the same lesson in the same place."""
    state = seed + size
    for _ in range(count):
        state = (state * 6364136223846793005 + 1442695040888963407) & (1 << 64) - 1
        yield state * size >> 64
