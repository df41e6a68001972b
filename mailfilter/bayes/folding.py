"""Text as it looks. The sandbox needs this, and so it needs no numpy."""

import re
import unicodedata

# Marks that show nothing: soft hyphen, joiners, direction marks, fillers, variation selectors.
_INVISIBLE = re.compile(
    "[\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\U000e0000-\U000e0fff]+"
)
# Sorting a run of accents takes quadratic time, so one past Unicode's stream-safe limit is cut.
_ACCENT_PILE = re.compile(r"(?:[^\0-\u02ff\w]|[\uff9e\uff9f]){31}")
_ASCII = bytes(range(128))


def fold(text: str) -> str:
    """Spell text as it looks: without invisible marks or compatibility forms."""
    if text.isascii():
        return text
    text = text.replace("\xa0", " ")
    # The patterns are slow, so they look first at just the characters beyond ASCII.
    rare = text.encode(errors="ignore").translate(None, _ASCII).decode()
    if _INVISIBLE.search(rare):
        text = _INVISIBLE.sub("", text)
    if unicodedata.is_normalized("NFKC", text):
        return text
    if len(rare) > 100:
        text = _ACCENT_PILE.sub(r"\g<0> ", text)
    return unicodedata.normalize("NFKC", text)
