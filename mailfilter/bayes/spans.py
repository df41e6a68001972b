"""A batch of documents cut into spans: words, punctuation marks and glyphs, each with a hash.

No Python loop runs per span: the hashes come from one running sum over the whole batch.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from .characters import GLYPH, LETTER, values

Hashes = NDArray[np.uint32]

END = "\x01"  # closes each text and each header line
BASE = 0x9E377901  # 1 modulo 256, which keeps the count of digits in a hash's low byte
PAIR = np.array(0x1234567, np.uint32)  # as an array, which numpy takes quicker than a number


class Spans:
    """Those of every text come first, then those of every header."""

    def __init__(self, texts: Sequence[str], headers: Sequence[str]) -> None:
        sections = [*texts, *[header.replace("\n", END) for header in headers]]
        text = f" {END.join(sections)}{END}{END}"
        self.text = text[1:]

        value = values(text)
        role = self._role = (value >> 24).astype(np.uint8)
        starts = self.starts = (role[1:] > (role[:-1] & LETTER)).nonzero()[0]
        self.roles = role[1:].take(starts[:-1])
        # Spaces add nothing to the sum, so a span may run up to the start of the next one.
        forward, backward = powers(len(value))
        value *= forward[: len(value)]
        self._sums = np.add.accumulate(value, out=value)
        edges = self._edges = self._sums.take(starts)
        self._shifts = backward.take(starts[:-1])
        self.hashes: Hashes = (edges[1:] - edges[:-1]) * self._shifts

        offsets = accumulate([len(section) + 1 for section in sections], initial=0)
        # The span at which each section starts, and the last ends.
        self.bounds: list[int] = starts.searchsorted(list(offsets)).tolist()
        self.in_text = self.bounds[len(texts)]

    def prefixes(self, characters: int, count: int) -> Hashes:
        """The hash of the start of each of the first `count` spans."""
        ends = np.minimum(self.starts[:count] + characters, self.starts[1 : count + 1])
        hashes: Hashes = (self._sums.take(ends) - self._edges[:count]) * self._shifts[:count]
        return hashes

    def pairs(self) -> Hashes:
        """The hash of each span together with the next."""
        return self.hashes[:-1] * PAIR + self.hashes[1:]

    def lengths(self) -> NDArray[np.intp]:
        return np.diff(np.cumsum(self._role > 0).take(self.starts))

    def has_glyphs(self) -> bool:
        return not self.text.isascii() and bool(self.roles.max() == GLYPH)

    def spell(self, first: int, count: int = 1) -> str:
        return self.text[self.starts[first] : self.starts[first + count]]


_cached_powers = np.ones((2, 0), np.uint32)


def powers(size: int) -> tuple[Hashes, Hashes]:
    """The base to the powers 0, 1, ... and -1, -2, ..., which move a span's sum to position 0."""
    global _cached_powers
    table = _cached_powers
    if table.shape[1] < size:
        table = np.empty((2, 2 * size), np.uint32)
        table[0], table[1] = BASE, pow(BASE, -1, 1 << 32)
        table[0, 0] = 1
        np.multiply.accumulate(table, axis=1, out=table)
        if size < 1 << 20:
            _cached_powers = table
    return table[0], table[1]
