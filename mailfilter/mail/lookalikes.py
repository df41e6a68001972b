"""Spells disguised words as the reader takes them.

Only words that mix alphabets are touched, and others only in a text that is full of those: real
Russian and Greek have many letters that look Latin.
"""

import re
import unicodedata
from functools import cache

from msgspec import Raw, json

_FOREIGN = (
    "\u0370-\u03ff\u0400-\u058f\u13a0-\u13ff\u1400-\u167f\u2c80-\u2cff\ua4d0-\ua4ff\uab70-\uabbf"
)
# Small capitals and letters in black circles and squares, which NFKC leaves alone.
_STYLED = (
    "\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u1d00-\u1d2b\ua730\ua731\U0001f150-\U0001f189"
)
# Accents and vowel signs of any script. Those that belong on a Latin letter, NFKC has merged.
_MARKS = (
    "\u0300-\u036f\u0483-\u0489\u0591-\u05bd\u0610-\u061a\u064b-\u065f\u0670\u06d6-\u06ed"
    "\u0730-\u074a\u0e31\u0e34-\u0e3a\u0e47-\u0e4e\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff"
    "\ufe20-\ufe2f"
)
_ACCENTED = "\xc0-\xd6\xd8-\xf6\xf8-\u024f\u1e00-\u1eff"

_ANY = re.compile(f"[{_FOREIGN}{_STYLED}{_MARKS}\u0251\u0261]")
_STYLED_LETTER = re.compile(f"[{_STYLED}\u0251\u0261]")
_STRAY_MARKS = re.compile(f"(?<=[ -~{_ACCENTED}])[{_MARKS}]+")
_MIXED = re.compile(f"[A-Za-z](?:[{_FOREIGN}]|(?<=[{_FOREIGN}].))")
_WORD = re.compile(f"[A-Za-z{_ACCENTED}{_FOREIGN}]+")
_ACCENTED_LETTER = re.compile(f"[{_ACCENTED}]")
_LATIN = re.compile("[A-Za-z]")
_ASCII = bytes(range(128))
_TO_CYRILLIC = str.maketrans("aeiopcyxkABEKMHOPCTXY", "аеіорсухкАВЕКМНОРСТХУ")
_CYRILLIC = re.compile("[\u0400-\u052f]+")
_SYMBOL = re.compile("[A-Z]*[α-ω][A-Z]*")  # such as TNFα
# The share of accented letters from which accents are a disguise: where no one language has them
# all, and where one does. Czech has 0.15. Vietnamese and Yoruba have more, and these letters.
ACCENTS, _VIETNAMESE = (
    (0.15, 0.33),
    re.compile("[đươṣ\u1ea4-\u1eb7\u1ebe-\u1ec7\u1ed0-\u1ee3\u1ee8-\u1ef1]"),
)
_ALPHABETS = ("cp1250", "cp1252", "cp1254", "cp1257", "iso8859_3", "iso8859_16")


def unmask(text: str) -> str:
    """Takes text in NFKC. Returns the same object if it holds no disguise."""
    if text.isascii():
        return text
    rare, plain = text.encode(errors="ignore").translate(None, _ASCII).decode(), text
    if _ANY.search(rare):
        plain = _STYLED_LETTER.sub(lambda match: _unstyled(match[0]), _STRAY_MARKS.sub("", text))
        if _MIXED.search(plain):
            plain = _one_alphabet(plain)
    if len(rare) > max(10, len(text) * ACCENTS[0] / 2) and _overaccented(plain, rare):
        plain = _STRAY_MARKS.sub("", unicodedata.normalize("NFD", plain))
        plain = unicodedata.normalize("NFC", plain)
    return text if plain == text else plain


def skeleton(text: str) -> str:
    """With each letter that looks Latin as the one that it looks like."""
    return text if text.isascii() else text.translate(_to_latin())


def _overaccented(text: str, rare: str) -> bool:
    accented = "".join(_ACCENTED_LETTER.findall(rare))
    if len(accented) <= 10 or _VIETNAMESE.search(accented):
        return False
    one_language = any(b"?" not in accented.encode(x, "replace") for x in _ALPHABETS)
    return len(accented) > ACCENTS[one_language] * (len(accented) + len(_LATIN.findall(text)))


def _one_alphabet(text: str) -> str:
    words = _WORD.findall(text)
    mixed = sum(bool(_MIXED.search(word)) for word in words)
    latin = sum(word.isascii() for word in words)
    foreign = sum(not _LATIN.search(word) for word in words)
    certain = sum(bool(_ANY.search(skeleton(word))) for word in words)

    def respelt(match: re.Match[str]) -> str:
        word = match[0]
        as_latin, as_cyrillic = skeleton(word), word.translate(_TO_CYRILLIC)
        if not _MIXED.search(word):
            return as_latin if mixed > 3 * certain + 2 and not _ANY.search(as_latin) else word
        if foreign > latin and certain:
            return as_cyrillic if _CYRILLIC.fullmatch(as_cyrillic) else word
        return word if _ANY.search(as_latin) or _SYMBOL.fullmatch(word) else as_latin

    return _WORD.sub(respelt, text)


def _unstyled(letter: str) -> str:
    last = unicodedata.name(letter, "").rpartition(" ")[2].replace("ALPHA", "A")
    return last.lower() if len(last) == 1 else letter


@cache
def _to_latin() -> dict[int, str]:
    """From Unicode's confusables (UTS #39), and some that only spammers think alike."""
    from importlib.resources import files

    # The library's own loader would keep 8 MB, of which we need 52 entries.
    data = (files("confusable_homoglyphs") / "confusables.json").read_bytes()
    entries = json.decode(data, type=dict[str, Raw])
    table = {}
    for letter in "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz":
        for twin in json.decode(entries[letter]):
            if len(twin["c"]) == 1 and not twin["c"].isascii():
                # Unicode counts every upright stroke as a small L.
                table[ord(twin["c"])] = "I" if letter == "l" and twin["c"].isupper() else letter
    return table | str.maketrans(dict(zip("кмтнвпиεκτηωχβ", "kmthbnuektnwxb", strict=True)))
