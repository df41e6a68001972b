"""The guards on what the `weighted` method learns from its own verdicts."""

import numpy as np

from .calibration import ramp
from .model import Guess
from .weights import POWER, UNIT, Shares

# Scores between these teach it something. Waiting for 0.6 costs a tenth more.
SURE, KNOWN = 0.3, 1.2
MAX_WEIGHT = int(0.4 * UNIT)
# Mail that is crafted to poison a filter carries the other side's words. As their pull in its
# text grows from the second figure to the first, its cap falls to nothing. Real ham has about
# 0.3 of such pull, and real spam 0.45.
CONFLICT = {False: (0.8, 0.47), True: (0.9, 0.55)}
# A person's lesson takes out the self-taught ones that are this much like it.
RESEMBLANCE = 0.4
# And so many of the latest corrections of a side keep out new ones that are this much like them.
HEEDED, CONTESTED = 100, 0.5


def guess(score: float, shift: float, text_evidence: Shares) -> Guess | None:
    spam = score > 0
    if abs(score) <= SURE or (score + shift) * (1 if spam else -1) >= KNOWN:
        return None
    against = np.minimum(text_evidence, 0) if spam else np.maximum(text_evidence, 0)
    cap = MAX_WEIGHT * ramp(abs(float(against.sum())) * len(against) ** -POWER, *CONFLICT[spam])
    return Guess(score, cap) if cap >= 1 else None
