"""Find the deciding words in a message's text."""

import re
from collections.abc import Iterator, Sequence

from ..bayes.model import Clue

MARKED = 15
_WORD = re.compile(r"\w+\*?")
_UNSPACED_FROM = "\u0e00"  # Thai, and after it the scripts of East Asia


def marked(text: str, clues: Sequence[Clue]) -> Iterator[tuple[str, float]]:
    """The text in pieces, each with the weight of the clue that it is, or 0."""
    words = [clue for clue in clues if _WORD.fullmatch(clue.token)][:MARKED]
    end, pattern = 0, "|".join(f"({_pattern(clue)})" for clue in words)
    for match in re.finditer(pattern, text, re.I) if words else ():
        yield text[end : match.start()], 0
        yield match[0], words[(match.lastindex or 1) - 1].weight
        end = match.end()
    yield text[end:], 0


def _pattern(clue: Clue) -> str:
    if clue.token[0] >= _UNSPACED_FROM:
        return clue.token.rstrip("*")
    return rf"\b{clue.token[:-1]}\w*" if clue.token.endswith("*") else rf"\b{clue.token}\b"
