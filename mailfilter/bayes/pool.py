"""Choose the messages whose labels would teach the model the most."""

from collections.abc import Sequence

import numpy as np

from .model import Model
from .tokens import Tokens, TokenSet


class Pool:
    """Unlabelled messages. The next to ask about is the one that the model is least sure of,
    of those that are to come `first` while any is left."""

    def __init__(self, documents: Sequence[TokenSet], first: Sequence[bool] = ()) -> None:
        self._later = 1e6 * ~np.array(first, np.bool_) if first else 0
        self._tokens = Tokens.join(documents)
        self._open = np.ones(len(documents), np.bool_)

    def take(self, model: Model) -> tuple[int, float] | None:
        """A message's place and its present score, or None when all have been taken."""
        if not self._open.any():
            return None
        scores = np.array(self.scores(model))
        # Without the shift, which rests on the answers so far and would steer the next questions.
        raw = scores + model.notes.get("shift", 0)
        place = int(np.where(self._open, abs(raw) + self._later, np.inf).argmin())
        self._open[place] = False
        return place, float(scores[place])

    def put_back(self, place: int) -> None:
        self._open[place] = True

    def scores(self, model: Model) -> list[float]:
        return model.scores(self._tokens)
