"""The `weighted` method: counts in which a lesson weighs only as much as it needs to.

    score = Σ log((α + spam[t]) / (α + ham[t])) / n^0.7     for the text, and for the header

Counts are integers, in units of 1/1024, so that taking a weight away is exact.
"""

import numpy as np
from numpy.typing import NDArray

from .tokens import SLOTS, Slots, Tokens, text_size

UNIT = 1024
Shares = NDArray[np.float32]

# Whole messages do equally well from 0.5 to 0.7, short texts best at 0.7; 1 is a third worse.
POWER = 0.7
# Header and text are scaled apart, which makes 13% fewer errors on whole messages and keeps a
# padded text from drowning its header. This term stops a header of one line from shouting.
HEADER_DAMPING = 100

# Spam needs its pitch on top, whatever ham words it is padded with below. So a text counts as
# at least as spammy as its opening, less this. At 0.3 ham begins to suffer.
OPENING_HANDICAP = 0.4

# Nearer to its margin than this, a lesson is left alone: no less accurate, and quicker.
TOLERANCE = 0.1


def _scales(text: int, header: int) -> list[float]:
    return [text**-POWER, (header + HEADER_DAMPING) ** -POWER]


class Weights:
    def __init__(self, alpha: float) -> None:
        self.table = np.zeros((SLOTS, 2), np.int32)  # ham and spam side by side: one cache line
        self._smoothing = np.float32(alpha * UNIT)

    def evidence(self, slots: Slots) -> Shares:
        counts = self._smoothed(slots)
        evidence: Shares = np.log(counts[:, 1] / counts[:, 0])
        return evidence

    def scores(self, tokens: Tokens, known: NDArray[np.bool_] | None, less: float) -> list[float]:
        evidence = self.evidence(tokens.slots)
        if known is not None:
            evidence *= known
        bounds = tokens.bounds.tolist()
        sums = np.add.reduceat(evidence, tokens.bounds[:-1]).tolist()
        scores = []
        for at in range(0, len(sums), 3):
            start, text, header, end = bounds[at : at + 4]
            of_text, of_header = _scales(header - text, end - header)
            opening = sums[at] * (text - start) ** -POWER - OPENING_HANDICAP
            scores.append(max(sums[at + 1] * of_text, opening) + sums[at + 2] * of_header - less)
        return scores

    def pulls(self, tokens: Tokens, known: NDArray[np.bool_] | None) -> tuple[Shares, bool]:
        """What each token of one document adds to its score, and whether the opening decides."""
        _, text, header, end = tokens.bounds.tolist()
        pulls = self.evidence(tokens.slots) * (1 if known is None else known)
        pulls[:text] *= text**-POWER
        of_text, of_header = _scales(header - text, end - header)
        pulls[text:header] *= of_text
        pulls[header:] *= of_header
        by_opening = bool(pulls[:text].sum() - OPENING_HANDICAP > pulls[text:header].sum())
        pulls[slice(text, header) if by_opening else slice(text)] = 0
        return pulls, by_opening

    @staticmethod
    def shares(slots: Slots, known: NDArray[np.bool_] | None) -> Shares:
        """What each token's evidence is multiplied by."""
        split = text_size(slots)
        shares = np.empty(len(slots), np.float32)
        shares[:split], shares[split:] = _scales(split, len(slots) - split)
        return shares if known is None else shares * known

    def add(self, slots: Slots, spam: bool, amount: int) -> None:
        self.table[:, int(spam)][slots.astype(np.intp)] += amount

    def weigh(
        self,
        slots: Slots,
        shares: Shares,
        reach: int,
        spam: bool,
        weight: int,
        margin: float,
        most: int,
    ) -> tuple[int, float | None]:
        """The weight, on its first `reach` slots, that would bring a lesson to this margin.

        Also the margin that it has without any weight, or None if it is best left as it is.
        """
        counts = self._smoothed(slots)
        own, rival = counts[:, int(spam)], counts[:, int(not spam)]
        present = float(np.log(own / rival).dot(shares))
        short = margin - present
        if abs(short) < TOLERANCE or (short < 0 and not weight):
            return weight, None
        inverse, shares = 1 / own[:reach], shares[:reach]
        if not (slope := float(inverse.dot(shares))):
            return weight, None
        alone = present + (float(np.log(1 - weight * inverse).dot(shares)) if weight else 0)
        if alone >= margin:
            return 0, None

        # Two Newton steps on a concave curve; the first already settles a weight at its cap.
        step = max(-weight, short / slope)
        if weight + step < most:
            ratio = 1 + step * inverse
            short -= float(np.log(ratio).dot(shares))
            step += short / float((inverse / ratio).dot(shares))
        return min(most, max(0, round(weight + step))), alone

    def _smoothed(self, slots: Slots) -> Shares:
        counts = self.table.take(slots, axis=0).astype(np.float32)
        counts += self._smoothing
        return counts
