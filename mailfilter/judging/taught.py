"""Recognises the messages that are lessons themselves."""

from bisect import bisect_left

import numpy as np

from ..bayes.model import Model
from ..mail.excerpt import Excerpt


class Taught:
    def __init__(self, model: Model) -> None:
        ham, spam = (table.rows["digest"] for table in model.lessons)
        # A digest has 63 bits and a sign. The side takes the place of its lowest bit.
        self._keys = np.sort(np.concatenate((ham & ~1, spam | 1))).data
        self._has_old = bool(len(self._keys) and self._keys[0] < 0)

    def side(self, excerpt: Excerpt) -> bool | None:
        """Whether it is a lesson in spam, in ham, or (None) not at all."""
        side = self._find(excerpt.digest)
        return self._find(excerpt.old_digest()) if side is None and self._has_old else side

    def _find(self, digest: int) -> bool | None:
        keys = self._keys
        at = bisect_left(keys, digest & ~1)
        return bool(keys[at] & 1) if at < len(keys) and keys[at] | 1 == digest | 1 else None
