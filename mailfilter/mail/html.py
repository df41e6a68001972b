"""The text that HTML shows, and where its links lead.

Every pattern consumes what it has scanned, even when nothing closes it, so time is linear. Each
also starts with a literal, which the regex engine finds several times faster than a choice.
No group is repeated possessively: Python 3.11.2, which Debian 12 has, gets that wrong.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

MAX_HIDDEN = 500  # elements of each kind

# Raw text elements and comments: whatever is in them, it is no markup and is not shown.
_UNSHOWN = re.compile(
    rb"<(?:!--(?:-?>|[^-]*+(?:-(?!-!?>)[^-]*+)*(?:--!?>)?)"
    rb"|(style|script|title)\b[^<]*+(?:<(?!/\1)[^<]*+)*(?:<[^>]*+>?)?)"
)
# These part words. Other tags, made-up ones too, may stand inside a word and leave it whole.
_BLOCKS = b"|".join(
    b"""address article aside blockquote body br button caption center dd div dl dt fieldset figure
    footer form h[1-6] head header hr html img input li main nav ol option p pre section select
    table tbody td textarea tfoot th thead tr ul""".split()
)
_INLINE = rb"(?!/?(?:%b)[\s/>])[/!?a-z][^<>]*+>" % _BLOCKS
_LETTER = rb"[0-9a-z;&\x80-\xff]"
_IN_WORD = re.compile(
    rb"<(?<=%b<)(?<!&nbsp;<)(?=(?>(?:[^<>]*+><){0,9})[^<>]*+>[^ \r\n])%b(?:<%b)*(?=%b)"
    % (_LETTER, _INLINE, _INLINE, _LETTER)
)
_TAGS = re.compile(rb"<[/!?a-z][^>]*+>?(?:\s*+<[/!?a-z][^>]*+>?)*\s*+")
_QUOTED_END = re.compile(rb"""=\s*+(?:"[^"<>]*+>[^"<]*+"|'[^'<>]*+>[^'<]*+')""")
_TAG = re.compile(rb"<(/?)([a-z][a-z0-9]*+)[^>]*+>?")
_VOID = (b"br", b"hr", b"img", b"input", b"meta", b"link")
_LINK = re.compile(rb""":(?://|(?<=mailto:))([^\s"'<>]{1,120})""")
_ENTITY = re.compile(rb"(&(?:#[0-9]{1,12}|#x[0-9a-f]{1,12}|[a-z][a-z0-9]{1,30});?)")

_WHITE = rb"""\s*+[:=]\s*+["']?(?:#?f[c-f]f[c-f]f[c-f]\b|#fff\b|white\b)"""
_TINY = rb"font-size\s*+:\s*+(?:0(?![.\d])|[012](?:\.\d+)?p[xt])"
# Newsletters zero the size of nearly every cell and set it again in the next tag.
_NOT_UNDONE = rb"(?![^>]{0,300}+>\s{0,300}+<[^>]{0,300}font-size: ?[1-9]\d)"
_BACKDROP = re.compile(rb"b(?:gcolor|ackground(?>-color|-image|))(?!" + _WHITE + rb")")
# A word to look for first, the pattern that hides an element, and the attribute with which an
# inner element can show itself again.
_HIDERS = [
    (b"display", re.compile(rb"display\s*+:\s*+none"), b""),
    (b"visibility", re.compile(rb"visibility\s*+:\s*+hidden"), b""),
    (b"hidden", re.compile(rb"hidden(?<=[^:]\shidden)[\s=>]"), b""),
    (b"opacity", re.compile(rb"opacity\s*+:\s*+0(?![.\d])"), b""),
    (b"font-size", re.compile(_TINY + _NOT_UNDONE), b"size"),
    (b"color", re.compile(rb"color(?<![\w-]color)" + _WHITE), b"color"),
]


def read_html(html: bytes, links: int) -> tuple[bytes, bytes]:
    """Return the visible text, and about so many bytes of link targets, in lower case."""
    html = _UNSHOWN.sub(b"", html.lower())
    text = _visible(html)
    if text.find(b">") >= 0:  # rare, and mostly the end of a tag with a ">" in a quoted value
        text = _visible(_QUOTED_END.sub(b"", html))
    pieces = _ENTITY.split(text)
    pieces[1::2] = map(_character, pieces[1::2])

    targets: dict[bytes, None] = {}
    for match in _LINK.finditer(html, 0, 30_000):
        if match[1] not in targets:
            targets[match[1]] = None
            if (links := links - len(match[1])) <= 0:
                break
    return b"".join(pieces), b" ".join(targets)


def _visible(html: bytes) -> bytes:
    for word, hides, undone_by in _HIDERS:
        if (at := html.find(word)) >= 0 and not (undone_by == b"color" and _BACKDROP.search(html)):
            html = b"".join(_without(html, at, hides, undone_by))
    return _TAGS.sub(b" ", _IN_WORD.sub(b"", html))


def _without(html: bytes, at: int, hides: re.Pattern[bytes], undone_by: bytes) -> Iterator[bytes]:
    """The pieces outside the elements that cannot be seen, where spam keeps its padding."""
    kept = 0
    for _ in range(MAX_HIDDEN):
        if not (match := hides.search(html, at)):
            break
        start, at = html.rfind(b"<", max(kept, match.start() - 2000), match.start()), match.end()
        if start < 0 or not (tag := _TAG.match(html, start)) or tag.end() < at:
            continue
        at = tag.end()
        if tag[1] or tag[2] in _VOID:
            continue
        yield html[kept:start]
        name, depth, kept = tag[2], 1, len(html)
        for tag in _TAG.finditer(html, at):
            if tag[2] == name:
                depth -= 1 if tag[1] else -1
            if not depth or (
                undone_by and tag[0].find(undone_by) >= 0 and not hides.search(tag[0])
            ):
                kept = tag.start()
                break
        at = kept
    yield html[kept:]


@lru_cache(maxsize=1024)
def _character(entity: bytes) -> bytes:
    from html import unescape  # its table takes milliseconds to load

    return unescape(entity.decode()).replace("\xa0", " ").encode()
