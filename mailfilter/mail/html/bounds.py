"""Tells the HTML that is safe to parse in our own process from the rest.

HTML5 parsing is quadratic in three things: the nesting, the attributes of one element, and the
formatting elements that are left open, which it copies into every later paragraph. These tests
overestimate each.
"""

import re
from math import inf
from time import monotonic

MAX_BYTES, MAX_TAGS = 250_000, 4000
MAX_TAG = 3000  # bytes
MAX_COPIED = 2_000_000  # the bytes of formatting tags that may be open, times the tags
SMALL = 10_000  # bytes; one tag of this size takes 10 ms

_QUOTED_END = re.compile(rb"""=\s*+(?:"[^">]*+>[^"]*+|'[^'>]*+>[^']*+)""")
_RISKY_TAG = re.compile(
    rb"<(?:(?:[abisu]|big|body|code|em|font|html|nobr|small|strike|strong|tt)[\s/][^>]*+"
    rb"|[a-z][^>]{%d}[^>]*+)" % MAX_TAG,
    re.I,
)
_MERGED = (b"<html", b"<body")  # a later one adds its attributes to the first


def is_light(html: bytes) -> bool:
    if len(html) > MAX_BYTES:
        return False
    tags = len(html) - len(html.replace(b"<", b""))  # three times as quick as `count`
    if len(html) < SMALL and len(html) * tags <= MAX_COPIED:
        return True
    if tags > MAX_TAGS or not (html := _without_quoted_ends(html)):
        return False
    risky = _RISKY_TAG.findall(html)
    if (size := sum(map(len, risky))) <= MAX_TAG and size * tags <= MAX_COPIED:
        return True
    merged = sum(len(tag) for tag in risky if tag[:5].lower() in _MERGED)
    if max(merged, *map(len, risky)) > MAX_TAG:
        return False
    # Only one link can be open, and three of any other element that are just alike.
    distinct = set(risky)
    links = [len(tag) for tag in distinct if tag[1] in b"aA" and tag.rfind(b"<") == 0]
    return (sum(map(len, distinct)) - sum(links) + max(links, default=0)) * tags <= MAX_COPIED


def _without_quoted_ends(html: bytes) -> bytes:
    """So that every tag ends at the next ">". What only looks like a quote can hide a real one,
    so it takes rounds. Empty if those do not suffice."""
    for _ in range(4):
        html, found = _QUOTED_END.subn(lambda match: match[0].replace(b">", b" "), html)
        if not found:
            return html
    return b""


class TooSlowError(Exception):
    pass


class Clock:
    """Styling is quadratic in rules and elements too, and is stopped once that shows."""

    def __init__(self, seconds: float = inf) -> None:
        self._deadline = monotonic() + seconds

    def check(self, slow: bool = False) -> None:
        """`slow` says that the next step may take long."""
        if monotonic() > self._deadline or (slow and self._deadline < inf):
            raise TooSlowError
