"""A document's tokens, as slots in a table of counts."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

BITS = 21  # 16 MB of weights; twice the slots are no more accurate
SLOTS = 1 << BITS
HEADER = SLOTS // 2  # the upper half of the slots is for header tokens

# A text is cut into so many stretches: its start, which is about the subject, and equal shares of
# the rest. A token belongs to the first that holds it. The header's have the next number.
STRETCHES, START = 15, 12

Slots = NDArray[np.uint32]
Stretches = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Document = tuple[str, str]  # the text, and header lines that are kept apart from it

_HEADER = np.array(HEADER, np.uint32)


def text_size(slots: Slots) -> int:
    """How many of a document's sorted slots are its text's."""
    return int(slots.searchsorted(_HEADER))


class TokenSet(Struct):
    """One document's slots, sorted, which puts the text's before the header's."""

    slots: Slots
    stretches: Stretches


class Tokens(Struct):
    """The slots of some documents, each in two sections: text and header."""

    slots: Slots
    stretches: Stretches
    bounds: NDArray[np.intp]  # where each section starts, and the last ends

    def __len__(self) -> int:
        return len(self.bounds) // 2

    def text(self, at: int) -> slice:
        """Where the slots of one document's text are."""
        return slice(*self.bounds[2 * at : 2 * at + 2].tolist())

    def sizes(self) -> NDArray[np.intp]:
        return self.bounds[2::2] - self.bounds[:-1:2]

    def split(self) -> list[TokenSet]:
        return [
            TokenSet(self.slots[start:end], self.stretches[start:end])
            for start, end in pairwise(self.bounds[::2].tolist())
        ]

    @classmethod
    def join(cls, documents: Sequence[TokenSet]) -> "Tokens":
        sizes = [0]
        for document in documents:
            text = text_size(document.slots)
            sizes += text, len(document.slots) - text
        return cls(
            np.concatenate([document.slots for document in documents]),
            np.concatenate([document.stretches for document in documents]),
            np.array(list(accumulate(sizes))),
        )
