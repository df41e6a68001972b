"""One 32-bit value per character, which tells the tokenizer all it needs.

    bits 31-24  role: SPACE, LETTER (runs make a word), MARK or GLYPH (each stands alone)
    bits 23-8   noise, the same for both cases of a letter, from which hashes are made
    bits 7-0    1 for a digit, else 0, so that summing a word also counts its digits

The table fills as characters are met: filling it whole would take longer than a command may.
"""

import unicodedata

import numpy as np
from numpy.typing import NDArray

# A token starts where a role exceeds the role before it masked by LETTER.
SPACE, LETTER, MARK, GLYPH = 0, 3, 4, 8

# Scripts written without spaces; Korean has them, but glues particles to its words.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR")
_UNMET = 0xFFFFFFFF
_table = np.full(0x20000, _UNMET, np.uint32)  # all higher characters count as the last one


def values(text: str) -> NDArray[np.uint32]:
    if text.isascii():
        return _table.take(np.frombuffer(text.encode(), np.uint8))
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)
    found = _table.take(codes, mode="clip")
    if found.max() == _UNMET:
        _meet(list(set(codes[found == _UNMET].tolist())))
        found = _table.take(codes, mode="clip")
    return found


def _meet(codes: list[int]) -> None:
    _table[codes] = [value(chr(code)) for code in codes]


def value(character: str) -> int:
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
_table[-1] = value("\U00020000")
