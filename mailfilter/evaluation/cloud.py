"""Lay out a word cloud. The browser draws the words, so any script that it has a font for shows."""

from collections.abc import Sequence
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np

from ..safe import printable
from .words import Word

WIDTH, HEIGHT = 520, 260
_SMALLEST, _LARGEST = 12, 44


class Placed(NamedTuple):
    word: str
    x: float
    y: float
    size: float
    width: float


def lay_out(words: Sequence[Word]) -> list[Placed]:
    """Strongest first, each at the first free place on a spiral from the middle."""
    turns = np.arange(6000) * 0.05
    xs = WIDTH / 2 + turns * np.cos(turns * 2) * WIDTH / 420
    ys = HEIGHT / 2 + turns * np.sin(turns * 2) * HEIGHT / 420
    placed: list[Placed] = []
    for word in words:
        text = printable(word.word[:24])
        size = _SMALLEST + (_LARGEST - _SMALLEST) * (word.strength / words[0].strength) ** 2
        size = min(size, _LARGEST * (1 + len(placed) / 4) ** -0.45)  # equal words cannot all be big
        width = size * sum(map(_advance, text))
        free = (abs(xs - WIDTH / 2) < (WIDTH - width) / 2) & (
            abs(ys - HEIGHT / 2) < (HEIGHT - size) / 2
        )
        for other in placed:
            apart = abs(xs - other.x) > (width + other.width) / 2 + 5
            free &= apart | (abs(ys - other.y) > (size + other.size) / 2 + 1)
        if free.any():
            at = free.argmax()
            placed.append(
                Placed(text, *(round(float(n), 1) for n in (xs[at], ys[at], size, width)))
            )
    return placed


def _advance(character: str) -> float:
    """About how wide a character is, as a share of the font size."""
    if east_asian_width(character) in "WF":
        return 1.0
    return 0.3 if character in "fijlrt" else 0.85 if character in "mw" else 0.58
