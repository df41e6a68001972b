"""One 32-bit value per character, which tells the tokenizer all it needs.

    bits 31-24  role: SPACE, LETTER (runs make a word), MARK or GLYPH (each stands alone)
    bits 23-8   noise, the same for both cases of a letter, from which hashes are made
    bits 7-0    1 for a digit, else 0, so that summing a word also counts its digits

The table fills as characters are met: filling it whole would take longer than a command may.
"""

import re
import unicodedata

import numpy as np
from numpy.typing import NDArray

# A token starts where a role exceeds the role before it masked by LETTER.
SPACE, LETTER, MARK, GLYPH = 0, 3, 4, 8

# Scripts written without spaces; Korean has them, but glues particles to its words.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
# Marks that show nothing: soft hyphen, joiners, direction marks, fillers, variation selectors.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]+"
)
# Unicode's stream-safe limit: sorting a longer run of accents takes quadratic time.
_ACCENT_PILE = re.compile(r"([^\0-\u02ff\u3400-\u9fff][\W\uff9e\uff9f]{30})(?![\0-\u02ff])")

_table = np.zeros(0x110000, np.uint32)
_known = np.zeros(0x110000, np.bool_)


def fold(text: str) -> str:
    """Spell text as it looks: without invisible marks or compatibility forms."""
    if text.isascii():
        return text
    text = _INVISIBLE.sub("", text)
    return unicodedata.normalize("NFKC", _ACCENT_PILE.sub(r"\1 ", text))


def values(text: str) -> NDArray[np.uint32]:
    if text.isascii():
        return _table.take(np.frombuffer(text.encode(), np.uint8))
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.intp)
    known = _known.take(codes)
    if not known.all():
        _meet(list(set(codes[~known].tolist())))
    return _table.take(codes)


def _meet(codes: list[int]) -> None:
    _table[codes] = [_value(chr(code)) for code in codes]
    _known[codes] = True


def _value(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE
    if character > "\u0dff" and unicodedata.name(character, "").startswith(_UNSPACED):
        role = GLYPH
    elif category[0] in "LNM" or character == "\ufffd":  # an undecodable byte is mostly a letter
        role = LETTER
    else:
        role = MARK
    # Each step is one-to-one, so no two characters of the basic plane share their noise.
    noise = ord(character.casefold()[0]) * 40503 & 0xFFFF
    noise = (noise ^ noise >> 7) * 0x6A2F & 0xFFFF
    return role << 24 | noise << 8 | (category == "Nd")


_meet(list(range(128)))
