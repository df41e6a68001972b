"""What makes two copies the same message.

Digests are stored for good, so what goes into one must never change. They leave out what mail
servers and mailboxes alter on the way: the route, line ends, wrapping, the quoting of "From ",
and quoted-printable.
"""

import binascii
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from .mime import WINDOW, Part

_WRAPPING = b" \t\r\n>"
_NAMES = re.compile(r"\n(?:from|message-id|attachment):.*")


def content_digest(names: Iterable[bytes], parts: Iterable[Part]) -> int:
    """Of the sender, Message-ID and subject, and of all that the parts hold. Never below 0."""
    digest = sha256(b"\0".join(names).translate(None, _WRAPPING))
    for part in parts:
        digest.update(b"\0")
        for piece in _pieces(part):
            digest.update(piece.translate(None, _WRAPPING))
    return int.from_bytes(digest.digest()[:8]) >> 1


def excerpt_digest(text: str, header: str) -> int:
    """For mail of which store format 1 kept only the excerpt. Always below 0."""
    data = f"{''.join(_NAMES.findall(header))}\0{text}".encode().translate(None, _WRAPPING)
    return ~(int.from_bytes(sha256(data).digest()[:8]) >> 1)


def _pieces(part: Part) -> Iterator[bytes]:
    if part.type.startswith(b"message/") and b"subject" in part.fields:
        yield part.fields[b"subject"]  # its parts follow
        return
    raw, at, quoted = part.raw, part.start, part.encoding.startswith(b"quoted-printable")
    if quoted and part.end - at <= WINDOW:
        yield part.content(WINDOW)  # decoded once, for the excerpt too
        return
    while at < part.end:
        end = min(part.end, at + WINDOW)
        if quoted and end < part.end:  # never within an escape
            end = raw.rfind(b"\n", at, end) + 1 or end
        yield binascii.a2b_qp(raw[at:end]) if quoted else raw[at:end]
        at = end
