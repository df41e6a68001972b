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
from msgspec import Struct
from numpy.typing import NDArray

from .characters import GLYPH, LETTER, MARK, fold, values
from .settings import Settings

VERSION = 1

BITS = 21  # 16 MB of weights; twice the slots are no more accurate
SLOTS = 1 << BITS
HEAD = SLOTS // 2  # the upper half of the slots is for header tokens

Slots = NDArray[np.uint32]
Document = tuple[str, str]  # the text, and header lines that are kept apart from it

STEM = 4  # letters; 12% fewer errors than words alone, and better than 5 or 6
OPENING = 60  # words and marks: about what a reader sees first
# A batch shares the cost of each numpy call, and at this size still fits the processor's cache.
BATCH_CHARACTERS = 60_000

_END = "\x01"  # closes each text and each header line
_END_HASH = values(_END)[0]
_BASE = 0x9E377901  # 1 modulo 256, which keeps the count of digits in a hash's low byte
_LENGTH = 0x27D4EB00
# As arrays, which numpy takes in half the time of a Python number.
_PAIR, _SPREAD, _DIGITS, _LOW_BYTE, _SLOT_SHIFT, _HEAD = (
    np.array(number, np.uint32)
    for number in (0x1234567, 0x85EBCA6B, 0x5BD1E900, 0xFF, 33 - BITS, HEAD)
)


def text_size(slots: Slots) -> int:
    """How many of a document's sorted slots are its text's."""
    return int(slots.searchsorted(_HEAD))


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


class _Cut(NamedTuple):
    """A batch cut into spans: those of every text, then those of every header."""

    text: str
    starts: NDArray[np.intp]
    roles: NDArray[np.uint8]
    hashes: NDArray[np.uint32]
    ends: list[int]  # the span at which each section starts, and the last ends
    texts: Slots  # a row for each span: its slot, and then its companion's
    heads: Slots
    kept: NDArray[np.bool_] | None


class Tokenizer:
    """The textbook methods get words. `weighted` also gets marks, stems, shapes and length."""

    def __init__(self, settings: Settings) -> None:
        self._styled = settings.method == "weighted"
        self._opening = 2 * OPENING if self._styled else 0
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
            size += len(document[0]) + len(document[1]) + 2
            if size > BATCH_CHARACTERS:
                yield self.tokenize(batch)
                batch, size = [], 0
        if batch:
            yield self.tokenize(batch)

    def each(self, documents: Iterable[Document]) -> Iterator[TokenSet]:
        for batch in self.batches(documents):
            yield from batch.split()

    def tokenize(self, batch: Sequence[Document]) -> Tokens:
        cut, count = self._cut(batch), len(batch)
        texts, heads, ends = cut.texts, cut.heads, cut.ends
        if cut.kept is not None:
            heads = heads.compress(cut.kept[len(texts) :])
            texts = texts.compress(cut.kept[: len(texts)], axis=0)
            ends = np.append(0, cut.kept.cumsum()).take(ends).tolist()
        width, first, texts = texts.shape[1], ends[count], texts.reshape(-1)
        sections: list[Slots] = []
        for at in range(count):  # many small sorts are quicker than a large one
            text = texts[width * ends[at] : width * ends[at + 1]]
            head = heads[ends[count + at] - first : ends[count + at + 1] - first]
            opening = text[: self._opening].copy()
            opening.sort()
            text.sort()
            head.sort()
            sections += opening, text, head
        slots = np.concatenate(sections)
        bounds = np.fromiter(accumulate(map(len, sections), initial=0), np.intp, 3 * count + 1)
        if self._bag:
            return Tokens(slots, bounds)
        new = np.empty(len(slots) + 1, np.bool_)
        np.not_equal(slots[1:], slots[:-1], out=new[1:-1])
        new[bounds] = True
        places = new.nonzero()[0]
        return Tokens(slots.take(places[:-1]), places.searchsorted(bounds))

    def words(self, batch: Sequence[Document], wanted: NDArray[np.bool_]) -> dict[int, str]:
        """Spell the wanted slots of these texts, without companions or header."""
        cut = self._cut(batch)
        slots = cut.texts[:, 0]
        usable = wanted.take(slots)
        spans = np.flatnonzero(usable if cut.kept is None else usable & cut.kept[: len(slots)])
        found, first = np.unique(slots[spans], return_index=True)
        return {int(s): _word(cut, int(at)) for s, at in zip(found, spans[first], strict=True)}

    def spell(self, document: Document) -> dict[int, str]:
        """Name every slot of a document in a way that a reader can follow."""
        cut = self._cut([document])
        in_text = len(cut.texts)
        words = [_word(cut, at) for at in range(len(cut.hashes))]
        names = {}
        line = cut.starts[in_text]
        for at, slot in enumerate(cut.heads.tolist(), in_text):
            names[slot] = f"header:{words[at]}"
            if words[at] == "<end>":
                name, colon, value = cut.text[line : cut.starts[at]].partition(":")
                shape = re.sub(r"[^\W_]+", "a", value)[:40]
                names[slot], line = f"shape:{name.lower()}{colon}{shape}", cut.starts[at + 1]
        for at, slot in enumerate(cut.texts[:, 1].tolist() if self._styled else ()):
            names[slot] = _companion(cut, words, at)
        words[in_text - 1] = "<length>"
        return names | dict(zip(cut.texts[:, 0].tolist(), words, strict=False))

    def _cut(self, batch: Sequence[Document]) -> _Cut:
        count = len(batch)
        sections = [fold(text) for text, _ in batch]
        if not self._styled:  # text made from HTML is often full of this, and it is no word
            sections = [section.replace("&nbsp;", " ") for section in sections]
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

        offsets = accumulate([len(section) + 1 for section in sections], initial=0)
        ends: list[int] = starts.searchsorted(list(offsets)).tolist()
        in_text = ends[count]

        if not self._styled:  # numbers of one length say the same
            numbers = (sums.take(starts[:-1] + 1) - edges[:-1]) & _LOW_BYTE
            np.putmask(hashes, numbers, (hashes & _LOW_BYTE) + _DIGITS)
        kept = self._keep(hashes, roles, role, starts)
        pairs = hashes[:-1] * _PAIR + hashes[1:]
        alike = roles[:-1] == roles[1:]
        if not text.isascii() and roles.max() == GLYPH:  # two glyphs in a row stand for a word
            paired = alike & (roles[:-1] == GLYPH)
            np.putmask(hashes[:-1], paired, pairs)
            if kept is not None:
                kept[:-1] &= ~paired | kept[1:] & ~np.isin(pairs, self._stops)
                kept[1:] &= ~paired | np.append(paired[1:], False) | self._styled

        keys = np.empty((in_text, 1 + self._styled), np.uint32)
        keys[:, 0] = words = hashes[:in_text]
        heads = hashes[in_text:]
        if self._styled:
            # Each span of text has a coarser companion: a word its stem, a number its count of
            # digits, a mark the pair that it starts.
            stem_ends = np.minimum(starts[:in_text] + STEM, starts[1 : in_text + 1])
            coarse = (sums.take(stem_ends) - edges[:in_text]) * shifts[:in_text]
            digits = words & _LOW_BYTE
            np.putmask(coarse, digits, digits + _DIGITS)
            np.putmask(coarse, alike[:in_text] & (roles[:in_text] != LETTER), pairs[:in_text])
            keys[:, 1] = coarse
            # The mark that closes a text gives way to its length, so no section is ever empty.
            for start, end in pairwise(ends[: count + 1]):
                keys[end - 1] = _LENGTH + (((end - start) ** 2).bit_length() << 8)
            if kept is not None:
                kept[np.array(ends[1:]) - 1] = True
            heads = _with_shapes(heads, roles[in_text:])
        keys *= _SPREAD
        keys >>= _SLOT_SHIFT
        heads = heads * _SPREAD
        heads >>= _SLOT_SHIFT
        heads += _HEAD
        return _Cut(text[1:], starts, roles, hashes, ends, keys, heads, kept)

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


def _with_shapes(hashes: NDArray[np.uint32], roles: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """In place of the mark that closes a header line, put a hash of its name and its marks."""
    ends = (hashes == _END_HASH).nonzero()[0]
    firsts = np.zeros(len(ends), np.intp)
    np.add(ends[:-1], 1, out=firsts[1:])
    powers, inverses = _powers(len(hashes) + 1)
    outline = hashes * (roles == MARK) + _PAIR
    outline *= powers[1 : len(hashes) + 1]
    shapes = np.add.reduceat(outline, firsts, dtype=np.uint32) * inverses.take(firsts)
    hashes[ends] = shapes + hashes.take(firsts) * _PAIR
    return hashes


def _word(cut: _Cut, at: int) -> str:
    if 0 < (digits := int(cut.hashes[at]) - int(_DIGITS)) < 256:
        return f"<{digits} digits>"
    glyphs = cut.roles[at : at + 2].tolist() == [GLYPH, GLYPH]
    span = cut.text[cut.starts[at] : cut.starts[at + 1 + glyphs]]
    return "".join(span.split()).lower().replace(_END, "<end>")


def _companion(cut: _Cut, words: list[str], at: int) -> str:
    if cut.roles[at] == MARK:
        return words[at] + words[at + 1]
    digits = cut.hashes[at] & _LOW_BYTE
    return f"<{digits} digits>" if digits else words[at][:STEM] + "*"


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
