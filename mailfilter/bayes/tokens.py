"""A document's tokens, as slots in a table of counts."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

BITS = 21  # 16 MB of weights; twice the slots are no more accurate
SLOTS = 1 << BITS
HEADER = SLOTS // 2  # the upper half of the slots is for header tokens

Slots = NDArray[np.uint32]
Mask = NDArray[np.bool_]
Document = tuple[str, str]  # the text, and header lines that are kept apart from it

_HEADER = np.array(HEADER, np.uint32)


def text_size(slots: Slots) -> int:
    """How many of a document's sorted slots are its text's."""
    return int(slots.searchsorted(_HEADER))


class TokenSet(Struct):
    """One document's slots, sorted, which puts the text's before the header's."""

    slots: Slots
    opening: Slots  # those of the first words, again


class Tokens(Struct):
    """The slots of some documents, each in three sections: opening, text and header."""

    slots: Slots
    bounds: NDArray[np.intp]  # where each section starts, and the last ends

    def __len__(self) -> int:
        return len(self.bounds) // 3

    def text(self, at: int) -> slice:
        """Where the slots of one document's text are."""
        return slice(*self.bounds[3 * at + 1 : 3 * at + 3].tolist())

    def split(self) -> list[TokenSet]:
        slots, at = self.slots, self.bounds.tolist()
        return [
            TokenSet(slots[text:end], slots[start:text])
            for start, text, end in zip(at[::3], at[1::3], at[3::3], strict=False)
        ]

    @classmethod
    def join(cls, documents: Sequence[TokenSet]) -> "Tokens":
        pieces: list[Slots] = []
        sizes = [0]
        for document in documents:
            text = text_size(document.slots)
            pieces += document.opening, document.slots
            sizes += len(document.opening), text, len(document.slots) - text
        return cls(np.concatenate(pieces), np.array(list(accumulate(sizes))))
