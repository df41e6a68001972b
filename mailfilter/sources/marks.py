"""What a mail program has noted on a stored message."""

import re
from typing import NamedTuple

from ..mail.charsets import decode_words

# A sender can write these fields too. The program's own come first, so the first of each counts.
_MOZILLA = re.compile(rb"^X-Mozilla-Status(2?): ([0-9a-fA-F]{4,8})\s*$", re.M)
_STATUS = re.compile(rb"^(X-|)Status: *([A-Z]*)\s*$", re.M)
_TAKEOUT = re.compile(rb"(?:X-GM-THRID:.*\n)?X-Gmail-Labels: *(.*(?:\n[ \t].*)*)")
_EVOLUTION = re.compile(rb"^X-Evolution: [0-9a-f]+-([0-9a-f]{4})", re.M)
_APPLE = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})")
_MAILDIR = re.compile(r"[:;!]2,([A-Za-z]*)$")
_HEADER_END = re.compile(rb"\n\r?\n")


class Marks(NamedTuple):
    deleted: bool = False
    seen: bool = False
    labels: tuple[str, ...] | None = None  # Gmail's, which stand for folders


def of_maildir(name: str) -> Marks:
    flags = match[1] if (match := _MAILDIR.search(name)) else ""
    return Marks("T" in flags, "S" in flags)


def of_emlx(trailer: bytes) -> Marks:
    flags = int(match[1]) if (match := _APPLE.search(trailer)) else 0
    return Marks(bool(flags & 2), bool(flags & 1))


def of_mbox(raw: bytes) -> Marks:
    end = _HEADER_END.search(raw, 0, 2**16)
    header = raw[: end.start() if end else 2**16]
    if takeout := _TAKEOUT.match(header):
        text = decode_words(re.sub(rb"\r?\n(?=[ \t])", b"", takeout[1])).decode(errors="replace")
        labels = tuple(x.strip() for x in re.findall(r'\s*"[^"]*"|[^,]+', text))
        return Marks(seen="Opened" in labels, labels=labels)
    if b"X-Mozilla-Status" in header[:500]:  # nsMsgMessageFlags: Read, Expunged and IMAPDeleted
        flags = {second: int(digits, 16) for second, digits in _MOZILLA.findall(header)[::-1]}
        first, second = flags.get(b"", 0), flags.get(b"2", 0)
        return Marks(bool(first & 0x8 or second & 0x200000), bool(first & 0x1))
    if b"X-Evolution:" in header and (own := _EVOLUTION.search(header)):  # CamelMessageFlags
        return Marks(bool(int(own[1], 16) & 0x2), bool(int(own[1], 16) & 0x10))
    letters = dict(_STATUS.findall(header)) if b"Status:" in header else {}
    # UW IMAP and Dovecot keep a folder's own data in a first message, which no client shows.
    internal = b"\nX-IMAP: " in header and b"FOLDER INTERNAL DATA" in header
    return Marks(internal or b"D" in letters.get(b"X-", b""), b"R" in letters.get(b"", b""))
