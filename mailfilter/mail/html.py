"""The text that HTML shows, and where its links lead.

Every pattern consumes what it has scanned, even when nothing closes it, so time is linear.
"""

import re
from functools import lru_cache

_UNSHOWN = re.compile(
    rb"<(?:!--(?:-?>|[^-]*+(?:-(?!-!?>)[^-]*+)*+(?:--!?>)?)"
    rb"|(style|script|title)\b[^<]*+(?:<(?!/\1)[^<]*+)*+(?:<[^>]*+>?)?)",
    re.I,
)
_ATTRIBUTES = rb"""[^>=]*+(?:=\s*+(?:"[^"<]*+"|'[^'<]*+')?+[^>=]*+)*+>?"""
_TAG = re.compile(rb"<([/!?]?[a-zA-Z\[][a-zA-Z0-9]*+)(" + _ATTRIBUTES + rb")")
# These part words. Other tags, made-up ones too, may stand inside a word and leave it whole.
_BLOCKS = b"""address article aside blockquote body br button caption center dd div dl dt fieldset
figure footer form h1 h2 h3 h4 h5 h6 head header hr html img input li main nav ol option p pre
section select table tbody td textarea tfoot th thead tr ul""".split()
_GAP = {
    slash + spelling: b" "
    for name in _BLOCKS
    for spelling in (name, name.upper(), name.title())
    for slash in (b"", b"/")
}
_VOID = {b"br", b"hr", b"img", b"input", b"meta", b"link"}
_LINK = re.compile(rb"""(?:href|src|action)\s*=\s*["']?([^\s"'>]{1,120})""")
_ENTITY = re.compile(rb"&(?:#[0-9]{1,12}|#[xX][0-9a-fA-F]{1,12}|[a-zA-Z][a-zA-Z0-9]{1,30});?")
_GONE = re.compile(
    rb"display\s*:\s*none|visibility\s*:\s*hidden|opacity\s*:\s*0(?![.\d])|\shidden[\s>]"
)
_TINY = re.compile(rb"font-size\s*:\s*(?:0(?![.\d])|[012](?:\.\d+)?p[xt])")
_WHITE = rb"""\s*[:=]\s*["']?(?:#?f[c-f]f[c-f]f[c-f]\b|#fff\b|white\b)"""
_WHITE_TEXT = re.compile(rb"(?<![\w-])color" + _WHITE)
_BACKDROP = re.compile(rb"(?:bgcolor|background(?:-color|-image)?+)(?!" + _WHITE + rb")")

MAX_TAGS = 10_000


def read_html(html: bytes) -> tuple[bytes, bytes]:
    """Return the visible text and the link targets."""
    pieces = _TAG.split(_UNSHOWN.sub(b"", html), MAX_TAGS)
    if len(pieces) > 3 * MAX_TAGS:
        pieces[-1] = b""
    names, attributes = pieces[1::3], pieces[2::3]
    styles = b"\0".join(attributes).lower()
    pieces[1::3] = [_GAP.get(name, b"") for name in names]
    pieces[2::3] = [b""] * len(names)
    _blank_hidden(pieces, names, styles)
    text = b"".join(pieces)
    if b"&" in text:
        text = _ENTITY.sub(lambda entity: _character(entity[0]), text)
    links = b" ".join(dict.fromkeys(_LINK.findall(styles, 0, 20_000)))
    return text, links


def _blank_hidden(pieces: list[bytes], names: list[bytes], styles: bytes) -> None:
    """Empty the text of elements that cannot be seen, where spam keeps its padding."""
    # Size and colour are inherited, so an inner element that sets its own can be seen again.
    rules = []
    if b"none" in styles or b"hidden" in styles or b"opacity" in styles:
        rules.append((_GONE, b""))
    if b"font-size" in styles:
        rules.append((_TINY, b"size"))
    if (b"ff" in styles or b"white" in styles) and not _BACKDROP.search(styles):
        rules.append((_WHITE_TEXT, b"color"))
    rules = [rule for rule in rules if rule[0].search(styles)]
    if not rules:
        return
    attributes = styles.split(b"\0")
    for hides, undone_by in rules:
        element, depth = b"", 0
        for number, (name, own) in enumerate(zip(names, attributes, strict=False)):
            if own[1:] and hides.search(own) and not depth and name.lower() not in _VOID:
                element, depth = name.lower(), 1
            elif depth and undone_by and undone_by in own and not hides.search(own):
                depth = 0
            elif depth:
                depth += (name.lower() == element) - (name.lower() == b"/" + element)
            if depth:
                pieces[3 * number + 3] = b""


@lru_cache(maxsize=1024)
def _character(entity: bytes) -> bytes:
    from html import unescape  # its table takes milliseconds to load

    return unescape(entity.decode()).replace("\xa0", " ").encode()
