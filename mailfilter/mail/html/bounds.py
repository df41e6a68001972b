"""Tells the HTML that is safe to parse in our own process from the rest.

HTML5 parsing is quadratic in three things: the nesting, the attributes of one element, and the
formatting elements that are left open, which it copies into every later paragraph. These tests
overestimate each.
"""

import re
from math import inf
from time import monotonic

MAX_BYTES, MAX_TAGS = 250_000, 4000
MAX_COPIED = 2_000_000  # the bytes of formatting tags that may be open, times the tags

# A tag ends at the next ">", unless that is in quotes.
_LONG_TAG = re.compile(rb"<[a-z][^>]{3000}")
_QUOTED_END = re.compile(rb"""=\s*+(?:"[^">]*+|'[^'>]*+)>""")
_FORMATTING = re.compile(rb"<(?:[abisu]|big|code|em|font|nobr|small|strike|strong|tt)[\s/][^>]*+")


def is_light(html: bytes) -> bool:
    tags = html.count(b"<")
    if len(html) > MAX_BYTES or tags > MAX_TAGS:
        return False
    if len(html) < 3000:
        return True
    html = html.lower()
    # A later <html> or <body> adds its attributes to the first.
    if html.count(b"<html") + html.count(b"<body") > 10:
        return False
    if _QUOTED_END.search(html) or _LONG_TAG.search(html):
        return False
    # Only one link can be open, and three of any other element that are just alike.
    distinct = set(_FORMATTING.findall(html))
    links = [len(tag) for tag in distinct if tag[1] == ord("a")]
    return (sum(map(len, distinct)) - sum(links) + max(links, default=0)) * tags <= MAX_COPIED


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
