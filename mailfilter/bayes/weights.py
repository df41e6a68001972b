"""The arithmetic of the `weighted` method.

    raw score = Σ log((α + spam[t]) / (α + ham[t])) / n^0.7     for the text, and for the header

Counts are integers, in units of 1/1024, so that taking a weight away is exact.
"""

import mmap
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .padding import PASSAGES, SHORTEST, Table, passage_scores
from .tokens import SLOTS, STRETCHES, Mask, Slots, Tokens, text_size

UNIT = 1024
Shares = NDArray[np.float32]
Smoothed = NDArray[np.float32]  # a row for each token: ham and spam, smoothed

# Whole messages do equally well from 0.5 to 0.7, short texts best at 0.7; 1 is a third worse.
POWER = 0.7
# Header and text are scaled apart, which makes 13% fewer errors on whole messages and keeps a
# padded text from drowning its header. This term stops a header of one line from shouting.
HEADER_DAMPING = 100


def _header_scale(tokens: Any) -> Any:
    return (tokens + HEADER_DAMPING) ** -POWER


def evidence(counts: Smoothed) -> Shares:
    result: Shares = np.log(counts[:, 1] / counts[:, 0])
    return result


def raw_scores(tokens: Tokens, counts: Smoothed, known: Mask | None) -> list[tuple[float, float]]:
    """Of each document's whole text, and of its header."""
    pulls = evidence(counts) if known is None else evidence(counts) * known
    sums, sizes = np.add.reduceat(pulls, tokens.bounds[:-1]), np.diff(tokens.bounds)
    texts, headers = sums[::2] * sizes[::2] ** -POWER, sums[1::2] * _header_scale(sizes[1::2])
    return list(zip(texts.tolist(), headers.tolist(), strict=True))


def passages(tokens: Tokens, counts: Smoothed, known: Mask | None) -> tuple[Table, Table]:
    """The raw scores of each document's passages, and of its header."""
    pulls = evidence(counts) if known is None else evidence(counts) * known
    width = STRETCHES + 1
    cells = np.arange(0, len(tokens) * width, width).repeat(tokens.sizes())
    cells += tokens.stretches
    sums, sizes = (np.bincount(cells, x).reshape(-1, width).astype(float) for x in (pulls, None))
    headers = sums[:, -1:] * _header_scale(sizes[:, -1:])
    return passage_scores(sums, sizes, headers, POWER), headers[:, 0]


def deciding_shares(tokens: Tokens, counts: Smoothed, known: Mask | None) -> tuple[Shares, float]:
    """Of one document: the shares under the passage that decides, and what else is in its score."""
    (scores,), _ = passages(tokens, counts, known)
    result, text = shares(tokens.slots, known), tokens.text(0)
    if not (worst := scores.argmax()):
        return result, 0.0
    inside = PASSAGES[:, worst].take(tokens.stretches[text])
    result[text] = (result[text] > 0) * inside * max(inside.sum(), SHORTEST) ** -POWER
    return result, float(scores[worst] - evidence(counts)[text].dot(result[text]))


def shares(slots: Slots, known: Mask | None) -> Shares:
    """What each token's evidence is multiplied by, when the whole text counts."""
    split = text_size(slots)
    result = np.empty(len(slots), np.float32)
    result[:split], result[split:] = split**-POWER, _header_scale(len(slots) - split)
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
        # Ham and spam side by side: one cache line. Mapped, so that the memory of a table that is
        # dropped goes back to the system, which malloc would keep.
        memory = mmap.mmap(-1, SLOTS * 8, mmap.MAP_PRIVATE)
        with suppress(OSError, AttributeError):  # saves 4,000 page faults, where the kernel can
            memory.madvise(mmap.MADV_HUGEPAGE)
        self.table = np.frombuffer(memory, np.int32).reshape(SLOTS, 2)
        self._alpha = alpha
        self._smoothing = np.float32(alpha * UNIT)

    def copy(self) -> "Weights":
        twin = Weights(self._alpha)
        twin.table[:] = self.table
        return twin

    def add(self, slots: Slots, spam: bool, amount: int) -> None:
        column, places = self.table[:, int(spam)], slots.astype(np.intp)
        counts = column[places] + amount
        # A lesson whose stored text is damaged takes away from tokens that it never added to.
        column[places] = counts if amount > 0 else np.maximum(counts, 0)

    def counts(self, slots: Slots) -> Smoothed:
        counts = self.table.take(slots, axis=0).astype(np.float32)
        counts += self._smoothing
        return counts

    def counts_without(self, tokens: Tokens, spam: bool, own: Sequence[int]) -> Smoothed:
        """For lessons of one side: each one's counts without its own weight."""
        counts = self.counts(tokens.slots)
        counts[:, int(spam)] -= np.repeat(np.array(own, np.float32), tokens.sizes())
        return counts

    def seen(self, counts: Smoothed) -> Shares:
        """How well the model knows each token: from 0, to 1 at the weight of a whole lesson."""
        result: Shares = np.minimum(counts[:, 0] + counts[:, 1] - 2 * self._smoothing, UNIT)
        result /= UNIT
        return result
