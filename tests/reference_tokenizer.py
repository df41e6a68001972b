"""The tokenizers' rules, one character and one token at a time."""

from itertools import groupby, pairwise

from mailfilter.bayes import characters, spans, tokenizers, tokens
from mailfilter.bayes.characters import GLYPH, LETTER, MARK, SPACE
from mailfilter.bayes.folding import fold
from mailfilter.bayes.spans import END
from mailfilter.bayes.tokens import START, STRETCHES

PAIR, DIGITS = int(spans.PAIR), int(tokenizers.DIGITS)


def value(character):
    return characters.value(min(character, "\U00020000"))


def role(span):
    return value(span[0]) >> 24


def cut(text):
    """A run of letters is a span, and so is each mark and each glyph."""
    found = []
    for kind, run in groupby(text, role):
        if kind == LETTER:
            found.append("".join(run))
        elif kind != SPACE:
            found.extend(run)
    return found


def polynomial(numbers):
    return sum(number * spans.BASE**place for place, number in enumerate(numbers)) % 2**32


def hashed(span):
    return polynomial(map(value, span))


def pair(first, second):
    return (first * PAIR + second) % 2**32


def digits(span):
    return sum(character.isdecimal() for character in span) % 256


def slot(number):
    return number * int(tokenizers.SPREAD) % 2**32 >> 33 - tokens.BITS


class Words:
    """Gives the slots of a document's text and header, each with its stretch."""

    def __init__(self, settings):
        self.settings, self.stops = settings, set()
        for word in settings.stop_words:
            for kind, run in groupby(self.clean(word), role):
                start = [self.plain(span) for span in cut("".join(run))[:2]]
                if kind in (LETTER, GLYPH):
                    self.stops.add(pair(*start) if len(start) == 2 else start[0])

    def tokenize(self, text, header):
        text = self.text(cut(self.clean(text) + END))
        header = self.header(cut(fold(header).replace("\n", END) + END))
        rest, shares = len(text) - START, STRETCHES - 1
        stretches = [0] * START + [1 + at * shares // rest for at in range(rest)]
        return (
            self.counted(zip(map(slot, text), stretches, strict=False)),
            self.counted((tokens.HEADER + slot(number), STRETCHES) for number in header),
        )

    def counted(self, pairs):
        pairs = sorted(pairs)
        firsts = [next(same) for _, same in groupby(pairs, lambda pair: pair[0])]
        return pairs if self.settings.count == "bag" else firsts

    def clean(self, text):
        return fold(text).replace("&nbsp;", " ")

    def plain(self, span):
        return DIGITS + digits(span) if span[0].isdecimal() else hashed(span)

    def word(self, span, after):
        glyphs = role(span) == role(after) == GLYPH
        return pair(self.plain(span), self.plain(after)) if glyphs else self.plain(span)

    def wanted(self, span, after):
        if role(span) == role(after) == GLYPH:
            return not self.stops & {self.plain(span), self.plain(after), self.word(span, after)}
        long_enough = role(span) == GLYPH or len(span) >= self.settings.min_length
        return long_enough and self.plain(span) not in self.stops

    def header(self, spans):
        words = []
        for before, span, after in zip([END, *spans], spans, spans[1:], strict=False):
            ends_a_run = role(before) == role(span) == GLYPH != role(after)
            if role(span) != MARK and not ends_a_run and self.wanted(span, after):
                words.append(self.word(span, after))
        return words

    def text(self, spans):
        return self.header(spans)


class Rich(Words):
    def clean(self, text):
        return fold(text)

    def plain(self, span):
        return hashed(span)

    def companion(self, span, after):
        if role(span) == role(after) != LETTER:
            return pair(hashed(span), hashed(after))
        return DIGITS + digits(span) if digits(span) else hashed(span[: tokenizers.STEM])

    def text(self, spans):
        numbers = []
        for span, after in pairwise(spans):
            if self.wanted(span, after):
                numbers += self.word(span, after), self.companion(span, after)
        numbers += [tokenizers.LENGTH + 256 * (len(spans) ** 2).bit_length()] * 2
        return numbers

    def header(self, spans):
        numbers, line = [], []
        for at, span in enumerate(spans):
            line.append(span)
            if span == END:
                outline = polynomial(PAIR + hashed(x) * (role(x) == MARK) for x in line)
                name = self.word(*[*line, END][:2])
                if at == len(spans) - 1 or self.wanted(span, END):
                    numbers.append(pair(name, outline))
                line = []
            elif self.wanted(span, spans[at + 1]):
                numbers.append(self.word(span, spans[at + 1]))
        return numbers
