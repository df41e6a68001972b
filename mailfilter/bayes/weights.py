"""The arithmetic of the `weighted` method.

    raw score = Σ log((α + spam[t]) / (α + ham[t])) / n^0.7     for the text, and for the header

Counts are integers, in units of 1/1024, so that taking a weight away is exact.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .tokens import SLOTS, Mask, Slots, Tokens, text_size

UNIT = 1024
Shares = NDArray[np.float32]
Counts = NDArray[np.float32]  # a row for each token: ham and spam, smoothed

# Whole messages do equally well from 0.5 to 0.7, short texts best at 0.7; 1 is a third worse.
POWER = 0.7
# Header and text are scaled apart, which makes 13% fewer errors on whole messages and keeps a
# padded text from drowning its header. This term stops a header of one line from shouting.
HEADER_DAMPING = 100

# Spam needs its pitch on top, whatever ham words it is padded with below. So a text counts as
# at least as spammy as its opening, less this. At 0.3 ham begins to suffer.
OPENING_HANDICAP = 0.4


def _scales(text: int, header: int) -> list[float]:
    return [text**-POWER, (header + HEADER_DAMPING) ** -POWER]


def evidence(counts: Counts) -> Shares:
    result: Shares = np.log(counts[:, 1] / counts[:, 0])
    return result


def raw_scores(tokens: Tokens, counts: Counts, known: Mask | None) -> list[tuple[float, float]]:
    """Of each document's text and of its header."""
    pulls = evidence(counts)
    if known is not None:
        pulls *= known
    bounds = tokens.bounds.tolist()
    sums = np.add.reduceat(pulls, tokens.bounds[:-1]).tolist()
    scores = []
    for at in range(0, len(sums), 3):
        start, text, header, end = bounds[at : at + 4]
        of_text, of_header = _scales(header - text, end - header)
        opening = sums[at] * (text - start) ** -POWER - OPENING_HANDICAP
        scores.append((max(sums[at + 1] * of_text, opening), sums[at + 2] * of_header))
    return scores


def pulls(tokens: Tokens, counts: Counts, known: Mask | None) -> tuple[Shares, bool]:
    """What each token of one document adds to its raw score, and whether the opening decides."""
    _, text, header, end = tokens.bounds.tolist()
    result = evidence(counts) * (1 if known is None else known)
    result[:text] *= text**-POWER
    of_text, of_header = _scales(header - text, end - header)
    result[text:header] *= of_text
    result[header:] *= of_header
    by_opening = bool(result[:text].sum() - OPENING_HANDICAP > result[text:header].sum())
    result[slice(text, header) if by_opening else slice(text)] = 0
    return result, by_opening


def shares(slots: Slots, known: Mask | None) -> Shares:
    """What each token's evidence is multiplied by."""
    split = text_size(slots)
    result = np.empty(len(slots), np.float32)
    result[:split], result[split:] = _scales(split, len(slots) - split)
    return result if known is None else result * known


def needed(
    own: Shares, rival: Shares, shares: Shares, weight: int, margin: float
) -> tuple[float, float]:
    """The weight that brings a lesson to this margin, and the margin that it has with none.

    `own` and `rival` are its tokens' counts on its side and on the other, with its present weight.
    """
    present = float(np.log(own / rival).dot(shares))
    inverse = 1 / own
    alone = present + (float(np.log(1 - weight * inverse).dot(shares)) if weight else 0)
    if alone >= margin or not (slope := float(inverse.dot(shares))):
        return 0, alone
    # Two Newton steps on a concave curve.
    step = max(-weight, (margin - present) / slope)
    ratio = 1 + step * inverse
    short = margin - present - float(np.log(ratio).dot(shares))
    return max(0, weight + step + short / float((inverse / ratio).dot(shares))), alone


class Weights:
    def __init__(self, alpha: float) -> None:
        self.table = np.zeros((SLOTS, 2), np.int32)  # ham and spam side by side: one cache line
        self._smoothing = np.float32(alpha * UNIT)

    def add(self, slots: Slots, spam: bool, amount: int) -> None:
        self.table[:, int(spam)][slots.astype(np.intp)] += amount

    def counts(self, slots: Slots) -> Counts:
        counts = self.table.take(slots, axis=0).astype(np.float32)
        counts += self._smoothing
        return counts

    def counts_without(self, tokens: Tokens, spam: bool, own: Sequence[int]) -> Counts:
        """For lessons of one side: each one's counts without its own weight."""
        counts = self.counts(tokens.slots)
        counts[:, int(spam)] -= np.repeat(np.array(own, np.float32), np.diff(tokens.bounds[::3]))
        return counts

    def seen(self, counts: Counts) -> Shares:
        """How well the model knows each token: from 0, to 1 at the weight of a whole lesson."""
        result: Shares = np.minimum(counts[:, 0] + counts[:, 1] - 2 * self._smoothing, UNIT)
        result /= UNIT
        return result
