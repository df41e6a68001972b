"""The defence against visible padding: a text is at least as spammy as its worst passage.

Spam needs its pitch in one piece, whatever ham words stand before or after it. A passage is the
subject together with a run of the text's stretches. Only scoring uses this: lessons that were
weighed by their passages made more errors.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from .tokens import STRETCHES

# Taken off a passage's score, by how many ends of the text it leaves out. Less catches more padded
# spam, and also ham that carries an advertisement.
HANDICAP = (0.0, 0.85, 1.1)
# Such ham has a header that speaks for it, which counts once more, and a whole text that is less
# one-sided than padded spam's, which counts by this share against itself. A header that speaks
# against it does not count again: after a change of relays, that would tag nearly all long ham.
CONTRAST = 0.15
# In tokens. A shorter passage is scored as if it had the first figure, and one that leaves out
# less than the second does not count: so little is no padding.
SHORTEST, LEAST_PADDING = 60, 100

_RUNS = sorted(combinations(range(1, STRETCHES + 1), 2), key=lambda run: run[0] - run[1])
# A row for each stretch and one for the header; a column for each passage, the whole text first.
PASSAGES = np.array(
    [[at == 0 or start <= at < end for start, end in _RUNS] for at in range(STRETCHES + 1)], float
)
HANDICAPS = np.array([HANDICAP[(start > 1) + (end < STRETCHES)] for start, end in _RUNS])

Table = NDArray[np.float64]


def passage_scores(sums: Table, sizes: Table, headers: Table, power: float) -> Table:
    """As documents by passages, from each stretch's evidence and tokens and each header's score."""
    tokens, evidence = sizes @ PASSAGES, sums @ PASSAGES
    whole = evidence[:, :1] * tokens[:, :1] ** -power
    scores: Table = evidence * np.maximum(tokens, SHORTEST) ** -power - HANDICAPS
    scores += np.minimum(headers, 0) - CONTRAST * whole
    scores[tokens > tokens[:, :1] - LEAST_PADDING] = -np.inf
    scores[:, :1] = whole
    return scores
