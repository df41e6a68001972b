"""Text to tokens. tests/reference_tokenizer.py states the same rules in plain Python.

A document's tokens never depend on the others in its batch.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .characters import GLYPH, LETTER, MARK, values
from .folding import fold
from .settings import Settings
from .spans import END, PAIR, Hashes, Spans, powers
from .tokens import BITS, HEADER, START, STRETCHES, Document, Mask, Slots, Tokens, TokenSet

STEM = 4  # letters; 12% fewer errors than words alone, and better than 5 or 6
# A batch shares the cost of each numpy call, and at this size still fits the processor's cache.
BATCH_CHARACTERS = 60_000

LENGTH = 0x27D4EB00
# As arrays, which numpy takes in half the time of a Python number.
SPREAD, DIGITS, _LOW_BYTE, _SLOT_SHIFT, _HEADER = (
    np.array(number, np.uint32) for number in (0x85EBCA6B, 0x5BD1E900, 0xFF, 33 - BITS, HEADER)
)
_STRETCH_BITS, _IN_HEADER = (np.array(x, np.uint32) for x in (STRETCHES.bit_length(), STRETCHES))
_STRETCH_NUMBERS = np.arange(STRETCHES, dtype=np.uint32)
_END_HASH = values(END)[0]


class _Slotted(NamedTuple):
    spans: Spans
    texts: Slots  # a row for each span of text: its slot, and then its companion's
    headers: Slots
    kept: Mask | None  # which spans count, or None for all


class Tokenizer(ABC):
    def __init__(self, settings: Settings) -> None:
        self._bag = settings.count == "bag"
        self._min_length = settings.min_length
        self._stops: Hashes = np.zeros(0, np.uint32)
        if settings.stop_words:
            self._stops = _stop_hashes(self._slot([(" ".join(settings.stop_words), "")]).spans)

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
        spans, texts, headers, kept = self._slot(batch)
        count, ends = len(batch), spans.bounds
        if kept is not None:
            headers = headers.compress(kept[len(texts) :])
            texts = texts.compress(kept[: len(texts)], axis=0)
            ends = np.append(0, kept.cumsum()).take(ends).tolist()
        width, first, texts = texts.shape[1], ends[count], texts.reshape(-1)
        # Each slot carries its stretch in its lowest bits through the sort.
        texts, headers = texts << _STRETCH_BITS, headers << _STRETCH_BITS | _IN_HEADER
        sections: list[Slots] = []
        for at in range(count):  # many small sorts are quicker than a large one
            text = texts[width * ends[at] : width * ends[at + 1]]
            header = headers[ends[count + at] - first : ends[count + at + 1] - first]
            text |= _STRETCH_NUMBERS.repeat(_stretch_sizes(len(text)))
            text.sort()
            header.sort()
            sections += text, header
        keys = np.concatenate(sections)
        bounds = np.fromiter(accumulate(map(len, sections), initial=0), np.intp, 2 * count + 1)
        if not self._bag:
            slots, new = keys >> _STRETCH_BITS, np.empty(len(keys) + 1, np.bool_)
            np.not_equal(slots[1:], slots[:-1], out=new[1:-1])
            new[bounds] = True
            places = new.nonzero()[0]
            keys, bounds = keys.take(places[:-1]), places.searchsorted(bounds)
        return Tokens(keys >> _STRETCH_BITS, (keys & _IN_HEADER).astype(np.uint8), bounds)

    def spell(self, document: Document) -> dict[int, str]:
        """Name every slot of a document in a way that a reader can follow."""
        slotted = self._slot([document])
        words = [_word(slotted.spans, at) for at in range(len(slotted.spans.hashes))]
        return self._names(slotted, words)

    def _names(self, slotted: _Slotted, words: list[str]) -> dict[int, str]:
        in_header = (f"header:{word}" for word in words[len(slotted.texts) :])
        names = dict(zip(slotted.headers.tolist(), in_header, strict=True))
        return names | dict(zip(slotted.texts[:, 0].tolist(), words, strict=False))

    @abstractmethod
    def _slot(self, batch: Sequence[Document]) -> _Slotted: ...

    def _wanted(self, spans: Spans) -> Mask:
        """The spans that are neither too short nor stop words."""
        kept = np.ones(len(spans.hashes), np.bool_)
        if self._min_length > 1:
            kept &= (spans.lengths() >= self._min_length) | (spans.roles == GLYPH)
        if len(self._stops):
            kept &= ~np.isin(spans.hashes, self._stops)
        return kept

    def _pair_glyphs(self, spans: Spans, kept: Mask | None) -> Mask:
        """Two glyphs in a row stand for a word. Returns the spans that start such a pair."""
        glyphs, pairs = spans.roles == GLYPH, spans.pairs()
        paired: Mask = glyphs[:-1] & glyphs[1:]
        np.putmask(spans.hashes[:-1], paired, pairs)
        if kept is not None:
            kept[:-1] &= ~paired | kept[1:] & ~np.isin(pairs, self._stops)
        return paired


class WordTokenizer(Tokenizer):
    """Words alone, as the textbook methods read them."""

    def words(self, batch: Sequence[Document], wanted: Mask) -> dict[int, str]:
        """Spell the wanted slots of these texts."""
        spans, texts, _, kept = self._slot(batch)
        assert kept is not None
        slots = texts[:, 0]
        places = np.flatnonzero(wanted.take(slots) & kept[: len(slots)])
        found, first = np.unique(slots[places], return_index=True)
        return {int(s): _word(spans, int(at)) for s, at in zip(found, places[first], strict=True)}

    def _slot(self, batch: Sequence[Document]) -> _Slotted:
        # Text made from HTML is often full of this, and it is no word.
        texts = [fold(text).replace("&nbsp;", " ") for text, _ in batch]
        spans = Spans(texts, [fold(header) for _, header in batch])
        hashes = spans.hashes
        numbers = spans.prefixes(1, len(hashes)) & _LOW_BYTE  # those of one length say the same
        np.putmask(hashes, numbers != 0, (hashes & _LOW_BYTE) + DIGITS)
        kept = self._wanted(spans) & (spans.roles != MARK)
        if spans.has_glyphs():  # the last of a run has counted in its pair
            paired = self._pair_glyphs(spans, kept)
            kept[1:] &= ~paired | np.append(paired[1:], False)
        slots = _slots(hashes)
        return _Slotted(spans, slots[: spans.in_text, None], slots[spans.in_text :] + _HEADER, kept)


class RichTokenizer(Tokenizer):
    """Words, and also marks, stems, the text's length and the shape of each header line."""

    def _slot(self, batch: Sequence[Document]) -> _Slotted:
        spans = Spans([fold(text) for text, _ in batch], [fold(header) for _, header in batch])
        roles, in_text = spans.roles, spans.in_text
        kept = self._wanted(spans) if self._min_length > 1 or len(self._stops) else None
        pairs = spans.pairs()[:in_text]
        if spans.has_glyphs():
            self._pair_glyphs(spans, kept)

        # Each span of text has a coarser companion: a word its stem, a number its count of
        # digits, a mark the pair that it starts.
        keys = np.empty((in_text, 2), np.uint32)
        keys[:, 0] = words = spans.hashes[:in_text]
        coarse, digits = spans.prefixes(STEM, in_text), words & _LOW_BYTE
        np.putmask(coarse, digits != 0, digits + DIGITS)
        own = roles[:in_text]
        np.putmask(coarse, (own == roles[1 : in_text + 1]) & (own != LETTER), pairs)
        keys[:, 1] = coarse
        # The mark that closes a text gives way to its length, so no section is ever empty.
        for start, end in pairwise(spans.bounds[: len(batch) + 1]):
            keys[end - 1] = LENGTH + (((end - start) ** 2).bit_length() << 8)
        if kept is not None:
            kept[np.array(spans.bounds[1:]) - 1] = True

        headers = _slots(_with_shapes(spans.hashes[in_text:], roles[in_text:]))
        headers += _HEADER
        return _Slotted(spans, _slots(keys), headers, kept)

    def _names(self, slotted: _Slotted, words: list[str]) -> dict[int, str]:
        spans, in_text = slotted.spans, len(slotted.texts)
        companions = enumerate(slotted.texts[:, 1].tolist())
        names = {slot: _companion(spans, words, at) for at, slot in companions}
        words[in_text - 1] = "<length>"
        names |= super()._names(slotted, words)
        line = in_text
        for at, slot in enumerate(slotted.headers.tolist(), in_text):
            if words[at] == "<end>":
                name, colon, value = spans.spell(line, at - line).partition(":")
                shape = re.sub(r"[^\W_]+", "a", value)[:40]
                names[slot], line = f"shape:{name.lower()}{colon}{shape}", at + 1
        return names


@lru_cache(maxsize=2048)
def _stretch_sizes(slots: int) -> NDArray[np.intp]:
    rest, shares = max(0, slots - START), STRETCHES - 1
    ends = [-(-rest * share // shares) for share in range(STRETCHES)]
    return np.array([slots - rest, *(b - a for a, b in pairwise(ends))], np.intp)


def _slots(hashes: Hashes) -> Slots:
    slots = hashes * SPREAD
    slots >>= _SLOT_SHIFT
    return slots


def _stop_hashes(spans: Spans) -> Hashes:
    """Of each word, and of the first one or two glyphs of each run."""
    glyphs = spans.roles == GLYPH
    joined = np.diff(spans.starts[:-1], prepend=-1) == 1
    trailing = glyphs & np.roll(glyphs, 1) & joined
    alone = glyphs & ~np.roll(joined, -1)
    hashes = np.where(alone, spans.prefixes(1, len(glyphs)), spans.hashes)
    return np.unique(hashes[(spans.roles != MARK) & ~trailing])


def _with_shapes(hashes: Hashes, roles: NDArray[np.uint8]) -> Hashes:
    """In place of the mark that closes a header line, put a hash of its name and its marks."""
    ends = (hashes == _END_HASH).nonzero()[0]
    firsts = np.zeros(len(ends), np.intp)
    np.add(ends[:-1], 1, out=firsts[1:])
    forward, backward = powers(len(hashes) + 1)
    outline = hashes * (roles == MARK) + PAIR
    outline *= forward[1 : len(hashes) + 1]
    shapes = np.add.reduceat(outline, firsts, dtype=np.uint32) * backward.take(firsts)
    hashes[ends] = shapes + hashes.take(firsts) * PAIR
    return hashes


def _word(spans: Spans, at: int) -> str:
    if 0 < (digits := int(spans.hashes[at]) - int(DIGITS)) < 256:
        return f"<{digits} digits>"
    if spans.text[spans.starts[at]] == END:  # in a header, its hash has become the line's shape
        return "<end>"
    glyphs = spans.roles[at : at + 2].tolist() == [GLYPH, GLYPH]
    return "".join(spans.spell(at, 1 + glyphs).split()).lower()


def _companion(spans: Spans, words: list[str], at: int) -> str:
    if spans.roles[at] == MARK:
        return words[at] + words[at + 1]
    digits = spans.hashes[at] & _LOW_BYTE
    return f"<{digits} digits>" if digits else words[at][:STEM] + "*"
