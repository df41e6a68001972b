"""Thresholds from a budget such as "1 in 200": at most that much ham may go over them."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, exp, log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A budget's threshold is placed so that the true rate keeps to it with this probability.
CONFIDENCE = 0.8
# It is set from this many of the latest ham lessons, by their highest scores.
LATEST, HIGHEST = 20_000, 1000


class Budget(NamedTuple):
    one_in: int
    more_ham: int  # lessons that it needs before it can work


class HamScores(NamedTuple):
    """The scores that recent ham had before it was learned."""

    size: int
    highest: Sequence[float]  # falling

    @classmethod
    def of(cls, scores: NDArray[np.float32]) -> "HamScores":
        """From those of all ham lessons, oldest first, with NaN for none."""
        latest = scores[~np.isnan(scores)][-LATEST:]
        return cls(len(latest), np.sort(latest)[: -HIGHEST - 1 : -1].tolist())

    def threshold(self, one_in: int) -> float | None:
        """A score that at most one ham in so many exceeds, or None with too little ham."""
        rank = min(_rank(self.size, one_in), len(self.highest))
        return self.highest[rank - 1] if rank else None


def ham_needed(one_in: int) -> int:
    return ceil(log(1 - CONFIDENCE) / log(1 - 1 / one_in))


@lru_cache(maxsize=64)
def _rank(size: int, one_in: int) -> int:
    """The largest k for which k or more of the ham lie beyond the budget with CONFIDENCE."""
    rate = 1 / one_in
    term, at_most, rank = size * log(1 - rate), 0.0, 0
    while rank < size and (at_most := at_most + exp(term)) <= 1 - CONFIDENCE:
        term += log((size - rank) / (rank + 1) * rate / (1 - rate))
        rank += 1
    return rank
