"""What a part really holds. An attachment is opened by its name and content, not by its type."""

import re
from typing import Literal

from .charsets import to_utf8
from .mime import Part
from .transfer import is_binary

Format = Literal["text", "html", "calendar", "pdf", "tnef", "s/mime", "message", "other"]

SNIFFED = 2000  # bytes

_BY_TYPE: dict[bytes, Format] = {
    b"text/html": "html",
    b"application/xhtml+xml": "html",
    b"image/svg+xml": "html",
    b"text/calendar": "calendar",
    b"application/pkcs7-mime": "s/mime",
    b"application/x-pkcs7-mime": "s/mime",
}
_BY_ENDING: dict[bytes, Format] = {
    b"p7m": "s/mime",
    b"p7z": "s/mime",
    b"txt": "text",
    b"eml": "message",
}
_BY_ENDING |= dict.fromkeys(b"htm html shtm shtml xht xhtml hta svg".split(), "html")
_MARKUP = re.compile(
    rb"\s*+(?:<\?xml[^>]*+>\s*+|<!--(?:[^-]|-(?!->))*-->\s*+){0,9}"
    rb"<(?:!doctype (?:html|svg)|(?:html|head|body|svg|script|meta|div|table|form|p|a)[\s>])",
    re.I,
)


def format_of(part: Part, name: bytes, is_body: bool) -> Format:
    """The body is what its type says: the reader is shown it, whatever else it resembles."""
    declared: Format = _BY_TYPE.get(part.type, "text" if part.type[:5] == b"text/" else "other")
    if is_body and not name and declared in ("text", "html"):
        return declared
    start = part.content(SNIFFED)[:SNIFFED]
    if start.find(b"%PDF-", 0, 1024) >= 0 and (declared == "other" or start.startswith(b"%PDF")):
        return "pdf"
    if start.startswith(b"\x78\x9f\x3e\x22"):
        return "tnef"
    named = _BY_ENDING.get(name.rpartition(b".")[2].strip().lower())
    if "s/mime" in (declared, named):
        return "s/mime"
    start = to_utf8(start, part.parameter(b"charset"))
    if "html" in (declared, named) or _MARKUP.match(start):
        return "html"
    if start.lstrip()[:15].upper() == b"BEGIN:VCALENDAR":
        return "calendar"
    return "other" if is_binary(start) else named or declared
