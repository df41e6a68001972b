"""Recognises the messages that are lessons themselves."""

from collections.abc import Sequence

import numpy as np

from ..bayes.model import Model
from ..mail.excerpt import Excerpt


class Taught:
    def __init__(self, model: Model) -> None:
        tables = zip((False, True), model.lessons, strict=True) if model.caps_weights else ()
        self._digests = {spam: np.sort(table.rows["digest"]) for spam, table in tables if table}
        self._has_old = any(digests[0] < 0 for digests in self._digests.values())

    def sides(self, excerpts: Sequence[Excerpt]) -> list[bool | None]:
        """For each message, whether it is a lesson in spam, in ham, or (None) not at all."""
        sides = self._find([excerpt.digest for excerpt in excerpts])
        if self._has_old:
            old = self._find([excerpt.old_digest() for excerpt in excerpts])
            return [b if a is None else a for a, b in zip(sides, old, strict=True)]
        return sides

    def _find(self, wanted: list[int]) -> list[bool | None]:
        found, keys = {}, np.array(wanted, np.int64)
        for spam, digests in self._digests.items():
            nearest = digests.take(digests.searchsorted(keys), mode="clip")
            found.update(dict.fromkeys(nearest.tolist(), spam))
        return list(map(found.get, wanted))
