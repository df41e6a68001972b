"""What makes two copies the same message.

Digests are stored for good, so what goes into one must never change. They leave out what mail
servers and mailboxes alter on the way: the route, line ends, wrapping, the quoting of "From ",
and the transfer encoding of text.
"""

import binascii
import re
from collections.abc import Iterable, Iterator
from hashlib import sha256

from .mime import WINDOW, Part
from .transfer import from_quoted_printable

_WRAPPING = b" \t\r\n>"
_NOT_BASE64 = bytes(x for x in range(256) if not (bytes([x]).isalnum() or x in b"+/"))
_NAMES = re.compile(r"\n(?:from|message-id|attachment):.*")
_ID, _KIND = re.compile(r"\nmessage-id:.+"), re.compile(r"\n(?:from|content-type):.*")
_WORD = re.compile(r"\b[a-z]{3,}\b")
_LINK = re.compile(r"(?<!\S)\S+?[./]\S+")
_LOW_BITS = 31
SHARED = 0.75


def content_digest(names: Iterable[bytes], parts: Iterable[Part]) -> int:
    """Of the sender, Message-ID and subject, and of all that the parts hold. Never below 0."""
    digest = sha256(b"\0".join(names).translate(None, _WRAPPING))
    for part in parts:
        digest.update(b"\0")
        for piece in _pieces(part):
            digest.update(piece.translate(None, _WRAPPING))
    return int.from_bytes(digest.digest()[:8]) >> 1


def excerpt_digest(text: str, header: str) -> int:
    """For mail of which store format 1 kept only the excerpt. Always below 0.

    Today's reader finds other words in some messages. So the high bits come from what both read
    alike, and a message's old lesson is among the `neighbours` of its new digest.
    """
    names = "".join(_NAMES.findall(header))
    # Without a Message-ID: the fields that tell messages apart best, and the subject's ASCII.
    key = _ID.findall(header) or [*_KIND.findall(header), text.partition("\n")[0]]
    high, low = (
        int.from_bytes(
            sha256(x.lower().encode(codec, "ignore").translate(None, _WRAPPING)).digest()[:4]
        )
        for x, codec in (("".join(key), "ascii"), (f"{names}\0{text}", "utf-8"))
    )
    return ~(high << _LOW_BITS | low >> 1)


def neighbours(digest: int) -> tuple[int, int]:
    """The first and the last digest with the same high bits."""
    first = digest >> _LOW_BITS << _LOW_BITS
    return first, first + (1 << _LOW_BITS) - 1


def likeness(old_text: str, text: str) -> float:
    """Above 0 if they can be two readings of one message: either may have missed a part of it."""
    old, new = (
        {*_WORD.findall(_LINK.sub("", x.partition("\n")[2].lower()))} for x in (old_text, text)
    )
    shared = len(old & new)
    if shared < SHARED * min(len(old), len(new)):
        return 0
    return (1 + shared) / (1 + len(old | new))


def _pieces(part: Part) -> Iterator[bytes]:
    if part.type.startswith(b"message/") and b"subject" in part.fields:
        yield part.fields[b"subject"]  # its parts follow
        return
    if part.type.startswith(b"text/") and part.encoding == b"base64":
        yield from _from_base64(part)
        return
    raw, at, quoted = part.raw, part.start, part.encoding == b"quoted-printable"
    if quoted and part.end - at <= WINDOW:
        yield part.content(WINDOW)  # decoded once, for the excerpt too
        return
    while at < part.end:
        end = min(part.end, at + WINDOW)
        if quoted and end < part.end:  # never within an escape
            end = raw.rfind(b"\n", at, end) + 1 or end
        yield from_quoted_printable(raw[at:end]) if quoted else raw[at:end]
        at = end


def _from_base64(part: Part) -> Iterator[bytes]:
    """Unlike the reader's decoding, this stops at nothing, so no content can hide from it."""
    letters = b""
    for at in range(part.start, part.end, WINDOW):
        letters += part.raw[at : min(part.end, at + WINDOW)].translate(None, _NOT_BASE64)
        whole = len(letters) // 4 * 4
        yield binascii.a2b_base64(letters[:whole])
        letters = letters[whole:]
    yield binascii.a2b_base64(letters + b"==") if len(letters) > 1 else letters
