"""Text to tokens, as slots in a table of counts. No Python loop runs per token.

A token is a span of characters, and its hash comes from one running sum over the whole batch.
A document's tokens never depend on the others in its batch. Raise VERSION with any change that
gives a text other slots: stores then refit themselves.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .characters import GLYPH, LETTER, MARK, fold, values
from .settings import Settings

VERSION = 1

BITS = 22
SLOTS = 1 << BITS
HEAD = SLOTS // 2  # the upper half of the slots is for header tokens

Slots = NDArray[np.uint32]
Document = tuple[str, str]  # the text, and header lines that are kept apart from it

STEM = 4  # letters; 12% fewer errors than words alone, and better than 5 or 6
# A batch shares the cost of each numpy call, and at this size still fits the processor's cache.
BATCH_CHARACTERS = 60_000
BATCH_DOCUMENTS = 1 << (31 - BITS)

_END = "\x01"  # closes each text and each header line
_END_HASH = values(_END)[0]
_BASE = 0x9E377901  # 1 modulo 256, which keeps the count of digits in a hash's low byte
_PAIR, _SPREAD, _DIGITS, _LENGTH = np.array([0x1234567, 0x85EBCA6B, 0x5BD1E900, 0x27D4EB00], "u4")
_LOW_BYTE, _SLOT_SHIFT, _SLOT_MASK = np.array([0xFF, 33 - BITS, SLOTS - 1], "u4")


class Tokens(NamedTuple):
    """The sorted slots of some documents. `bounds` has where each text and each header starts."""

    slots: Slots
    bounds: NDArray[np.intp]

    def split(self) -> list[Slots]:
        return [self.slots[a:b] for a, b in pairwise(self.bounds[::2].tolist())]

    @classmethod
    def join(cls, documents: Sequence[Slots]) -> "Tokens":
        sizes = [0]
        for slots in documents:
            text = int(slots.searchsorted(np.uint32(HEAD)))
            sizes += text, len(slots) - text
        return cls(np.concatenate(documents), np.cumsum(sizes))


class _Cut(NamedTuple):
    """A batch cut into spans. The keys are one per span, per span of text, and per header line."""

    text: str
    starts: NDArray[np.intp]
    roles: NDArray[np.uint8]
    hashes: NDArray[np.uint32]
    keys: NDArray[np.uint32]  # document number and slot
    kept: NDArray[np.bool_] | None
    text_spans: int
    lines: NDArray[np.intp]  # the span that ends each header line


class Tokenizer:
    """The textbook methods get words. `weighted` also gets marks, stems, shapes and length."""

    def __init__(self, settings: Settings) -> None:
        self._styled = settings.method == "weighted"
        self._bag = settings.count == "bag"
        self._min_length = settings.min_length
        self._stops = np.zeros(0, np.uint32)
        if settings.stop_words:
            cut = self._cut([(" ".join(settings.stop_words), "")])
            glyphs = cut.roles == GLYPH
            # The last glyph of a longer stop word is not a stop word itself.
            joined = np.diff(cut.starts[:-1], prepend=-1) == 1
            trailing = glyphs & np.roll(glyphs, 1) & joined
            spaced = glyphs & ~np.roll(joined, -1)
            alone = values(cut.text).take(cut.starts[:-1])
            stops = np.where(spaced, alone, cut.hashes)
            self._stops = np.unique(stops[(cut.roles != MARK) & ~trailing])

    def batches(self, documents: Iterable[Document]) -> Iterator[Tokens]:
        batch: list[Document] = []
        size = 0
        for document in documents:
            batch.append(document)
            size += len(document[0]) + len(document[1])
            if size > BATCH_CHARACTERS or len(batch) == BATCH_DOCUMENTS:
                yield self.tokenize(batch)
                batch, size = [], 0
        if batch:
            yield self.tokenize(batch)

    def each(self, documents: Iterable[Document]) -> Iterator[Slots]:
        for batch in self.batches(documents):
            yield from batch.split()

    def tokenize(self, batch: Sequence[Document]) -> Tokens:
        cut = self._cut(batch)
        keys = cut.keys if cut.kept is None else cut.keys[cut.kept]
        keys.sort()
        if not self._bag and len(keys):
            new = np.empty(len(keys), np.bool_)
            new[0] = True
            np.not_equal(keys[1:], keys[:-1], out=new[1:])
            keys = keys.compress(new)
        bounds = keys.searchsorted(_SECTIONS[: 2 * len(batch) + 1])
        keys &= _SLOT_MASK
        return Tokens(keys, bounds)

    def words(self, batch: Sequence[Document], wanted: NDArray[np.bool_]) -> dict[int, str]:
        """Spell the wanted slots of these texts, without companions or header."""
        cut = self._cut(batch)
        slots = cut.keys[: cut.text_spans] & _SLOT_MASK
        usable = wanted.take(slots)
        if cut.kept is not None:
            usable &= cut.kept[: cut.text_spans]
        spans = np.flatnonzero(usable)
        found, first = np.unique(slots[spans], return_index=True)
        return {int(s): _word(cut, int(at)) for s, at in zip(found, spans[first], strict=True)}

    def spell(self, document: Document) -> dict[int, str]:
        """Name every slot of a document in a way that a reader can follow."""
        cut = self._cut([document])
        spans = range(len(cut.hashes))
        words = [_word(cut, at) for at in spans]
        names = [*words[: cut.text_spans], *(f"header:{w}" for w in words[cut.text_spans :])]
        if self._styled:
            names[cut.text_spans - 1] = "<length>"
            names += [_companion(cut, words, at) for at in spans[: cut.text_spans]]
            for before, end in pairwise([cut.text_spans - 1, *cut.lines.tolist()]):
                line = cut.text[cut.starts[before + 1] : cut.starts[end]]
                name, colon, value = line.partition(":")
                names.append(f"shape:{name.lower()}{colon}" + re.sub(r"[^\W_]+", "a", value)[:30])
        slots = (cut.keys & _SLOT_MASK).tolist()
        return dict(zip(reversed(slots), reversed(names), strict=True))

    def _cut(self, batch: Sequence[Document]) -> _Cut:
        count = len(batch)
        sections = [fold(text) for text, _ in batch]
        sections += [fold(head).replace("\n", _END) for _, head in batch]
        text = f" {_END.join(sections)}{_END}{_END}"

        value = values(text)
        role = (value >> 24).astype(np.uint8)
        starts = (role[1:] > (role[:-1] & LETTER)).nonzero()[0]
        roles = role[1:].take(starts[:-1])
        # Spaces add nothing to the sum, so a span may run up to the start of the next one.
        powers, inverses = _powers(len(value))
        value *= powers[: len(value)]
        sums = np.add.accumulate(value, out=value)
        edges = sums.take(starts)
        shifts = inverses.take(starts[:-1])
        hashes = (edges[1:] - edges[:-1]) * shifts

        ends = starts.searchsorted(list(accumulate([len(s) + 1 for s in sections], initial=0)))
        sizes = ends[1:] - ends[:-1]
        in_text = int(ends[count])
        owners = np.concatenate((_SECTIONS[: 2 * count : 2], _SECTIONS[1 : 2 * count : 2]))
        owners = owners.repeat(sizes)

        kept = self._keep(hashes, roles, role, starts)
        pairs = hashes[:-1] * _PAIR + hashes[1:]
        alike = roles[:-1] == roles[1:]
        paired = None
        if not text.isascii():  # two glyphs in a row stand for a word
            paired = alike & (roles[:-1] == GLYPH)
            np.copyto(hashes[:-1], pairs, where=paired)
            if kept is not None:
                kept[:-1] &= ~paired | kept[1:] & ~np.isin(pairs, self._stops)
                kept[1:] &= ~paired | np.append(paired[1:], False) | self._styled

        lines = ends[:0]
        keys = hashes
        if self._styled:
            # Each span of text has a coarser companion: a word its stem, a number its count of
            # digits, a mark the pair that it starts.
            stem_ends = np.minimum(starts[:in_text] + STEM, starts[1 : in_text + 1])
            coarse = (sums.take(stem_ends) - edges[:in_text]) * shifts[:in_text]
            digits = hashes[:in_text] & _LOW_BYTE
            np.copyto(coarse, digits + _DIGITS, where=digits.astype(np.bool_))
            np.copyto(coarse, pairs[:in_text], where=alike[:in_text] & (roles[:in_text] != LETTER))
            last = ends[1 : count + 1] - 1
            lengths = [(size * size).bit_length() for size in sizes[:count].tolist()]
            hashes[last] = coarse[last] = np.array(lengths, np.uint32) + _LENGTH

            lines, shapes = _shapes(hashes[in_text:], roles[in_text:])
            lines += in_text
            keys = np.concatenate((hashes, coarse, shapes))
            owners = np.concatenate((owners, owners[:in_text], owners.take(lines)))
            if kept is not None:
                kept[last] = True  # no section is ever empty
                kept = np.concatenate((kept, kept[:in_text], np.ones(len(lines), np.bool_)))
        keys = keys * _SPREAD
        keys >>= _SLOT_SHIFT
        keys |= owners
        return _Cut(text[1:], starts, roles, hashes, keys, kept, in_text, lines)

    def _keep(
        self,
        hashes: NDArray[np.uint32],
        roles: NDArray[np.uint8],
        role: NDArray[np.uint8],
        starts: NDArray[np.intp],
    ) -> NDArray[np.bool_] | None:
        """Which spans count, or None for all."""
        if self._styled and self._min_length == 1 and not len(self._stops):
            return None
        kept: NDArray[np.bool_] = (roles != MARK) | self._styled
        if self._min_length > 1:
            lengths = np.diff(np.cumsum(role > 0).take(starts))
            kept &= (lengths >= self._min_length) | (roles == GLYPH)
        if len(self._stops):
            kept &= ~np.isin(hashes, self._stops)
        return kept


def _shapes(
    hashes: NDArray[np.uint32], roles: NDArray[np.uint8]
) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """Where each header line ends, and a hash of its first word and its marks."""
    ends = (hashes == _END_HASH).nonzero()[0]
    firsts = np.concatenate(([0], ends[:-1] + 1))
    powers, inverses = _powers(len(hashes) + 1)
    outline = np.where(roles == MARK, hashes, _PAIR) * powers[1 : len(hashes) + 1]
    shapes = np.add.reduceat(outline, firsts, dtype=np.uint32) * inverses.take(firsts)
    return ends, shapes + hashes.take(firsts) * _PAIR


def _word(cut: _Cut, at: int) -> str:
    glyphs = cut.roles[at : at + 2].tolist() == [GLYPH, GLYPH]
    span = cut.text[cut.starts[at] : cut.starts[at + 1 + glyphs]]
    return "".join(span.split()).lower().replace(_END, "<end>")


def _companion(cut: _Cut, words: list[str], at: int) -> str:
    if cut.roles[at] == MARK:
        return words[at] + words[at + 1]
    digits = cut.hashes[at] & _LOW_BYTE
    return f"<{digits} digits>" if digits else words[at][:STEM] + "*"


_SECTIONS = np.arange(2 * BATCH_DOCUMENTS + 1, dtype=np.uint32) * np.uint32(HEAD)
_cached_powers = np.ones((2, 0), np.uint32)


def _powers(size: int) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """The base to the powers 0, 1, ... and -1, -2, ..., which move a span's sum to position 0."""
    global _cached_powers
    table = _cached_powers
    if table.shape[1] < size:
        table = np.empty((2, 2 * size), np.uint32)
        table[0], table[1] = _BASE, pow(_BASE, -1, 1 << 32)
        table[0, 0] = 1
        np.multiply.accumulate(table, axis=1, out=table)
        if size < 1 << 20:
            _cached_powers = table
    return table[0], table[1]
