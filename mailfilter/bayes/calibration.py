"""From a raw score to one that means the same whatever the balance of the training.

A side with few lessons fits them well and new mail badly, so the whole scale slides toward the
other side. Scoring lessons without their own weight shows how far.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .lessons import LessonTable, Workspace
from .model import TRAINED_FROM, Model
from .tokens import Tokens
from .weights import Weights, raw_scores

SAMPLE = 200  # lessons of each side; 100 are noisier, and 500 no better
# The threshold chooses what people correct, and following those lessons would move it ever
# further. So the sample has at most this many of them to each other lesson.
CORRECTIONS = 0.15
# Where both sides are mostly corrections, as after `review`, those have already put the boundary
# right. The shift fades as the other lessons' share falls from the second figure to the first.
USUAL = (0.3, 0.7)
# Score 0 lies this far above the midpoint between the sides' hardest quarters. With the threshold
# of 0.25, that is where errors cost least when tagging a ham counts as missing ten spams.
CAUTION = 0.15
# A side that holds little but wrong labels looks like the other side, and would drag the scale
# far off. So a shift is at most this, plus four times the gap between the sides' medians.
BLIND_SHIFT = 0.3

# Text is strange if the model knows under 0.6 as much of it as of most ham, and wholly so at 0.3.
# Such text loses what calibration gave it, and 0.1 more, but no further down than to `unsure`.
FAMILIAR, STRANGE_PENALTY, UNSURE = (0.3, 0.6), 0.1, 0.24


class Calibration(NamedTuple):
    shift: float = 0.0
    familiarity: float = 0.0  # how much of a ham's text the model knows, for three ham in four

    @classmethod
    def of(cls, notes: Mapping[str, float]) -> "Calibration":
        return cls(notes.get("shift", 0.0), notes.get("familiarity", 0.0))

    def held_back(self, text_score: float, familiarity: float) -> float:
        """What is taken off a text's calibrated score, above UNSURE, for being strange."""
        known = ramp(familiarity / self.familiarity, *FAMILIAR) if self.familiarity else 1
        return min(text_score - UNSURE, (1 - known) * (STRANGE_PENALTY + max(0, -self.shift)))


def calibrate(model: Model, weights: Weights, work: Workspace) -> Calibration:
    samples = [_sample(table) for table in model.lessons]
    if not all(samples):
        return Calibration(CAUTION * any(model.lessons))
    sides, familiarity = [], 0.0
    for spam, places in zip((False, True), samples, strict=True):
        lessons = work.pick(spam, places)
        tokens = Tokens.join([lesson.tokens for lesson in lessons])
        counts = weights.counts_without(tokens, spam, [lesson.weight for lesson in lessons])
        scores = map(sum, raw_scores(tokens, counts, model.known(tokens.slots)))
        sides.append(sorted(scores, reverse=not spam))  # the hardest first
        if not spam:
            seen = np.add.reduceat(weights.seen(counts), tokens.bounds[:-1]) / np.diff(
                tokens.bounds
            )
            familiarity = sorted(seen[::2].tolist())[len(lessons) // 4]
    midpoint = sum(side[len(side) // 4] for side in sides) / 2
    ham_median, spam_median = (side[len(side) // 2] for side in sides)
    most = BLIND_SHIFT + 4 * max(0, spam_median - ham_median)
    usual = max(1 - table.rows["correction"].mean() for table in model.lessons)
    shift = (midpoint + CAUTION) * ramp(float(usual), *USUAL)
    return Calibration(min(most, max(-most, shift)), familiarity)


def _sample(table: LessonTable) -> list[int]:
    """The places of some lessons that stand for all mail of their side, or none."""
    corrections = table.rows["correction"] != 0
    usual = _some(table, np.flatnonzero(~corrections), SAMPLE)
    if len(usual) < min(TRAINED_FROM, len(table)):
        return []
    share = min(CORRECTIONS, corrections.sum() / max(1, len(table) - corrections.sum()))
    return usual + _some(table, np.flatnonzero(corrections), round(share * len(usual)))


def _some(table: LessonTable, places: NDArray[np.intp], count: int) -> list[int]:
    """Chosen by digest, which gives the same in any order of arrival."""
    if len(places) > count:
        digests = table.rows["digest"].take(places) & 0xFFFFFFFF
        places = places.take(digests.argpartition(count)[:count])
    chosen: list[int] = places.tolist()
    return chosen


def ramp(value: float, zero: float, one: float) -> float:
    return min(1, max(0, (value - zero) / (one - zero)))
