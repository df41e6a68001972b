"""The only edits made to a relayed message: our fields go on top, and forged ones go.

Messages here have CRLF line ends throughout.
"""

import re
from collections.abc import Iterator

from .charsets import decode_words
from .mime import Raw, find, read_part, unload

MAX_HEADER = 2 * 2**20
CHUNK = 64 * 1024

_OURS = re.compile(
    rb"\n(?:x-spam-flag|x-spam-status|x-mailfilter-[!-9;-~]*)[ \t]*:[^\n]*+(?:\n[ \t][^\n]*+)*",
    re.I,
)
_SUBJECT = re.compile(rb"\nsubject[ \t]*:[ \t]*([^\n]*+(?:\n[ \t][^\n]*+)*)", re.I)


class HeaderTooLargeError(Exception):
    pass


class Message:
    """A message split at the end of its header. The body is never copied whole."""

    def __init__(self, raw: Raw) -> None:
        self.raw = raw
        blank = find(raw, b"\n\r\n", 0, min(len(raw), MAX_HEADER))
        if raw[:2] == b"\r\n":
            self._body = 0
        elif blank >= 0 or len(raw) <= MAX_HEADER:
            self._body = blank + 1 or len(raw)
        else:  # no blank line in reach: either the text just starts, or the header is absurd
            self._body = read_part(raw, 0, len(raw)).start
            if self._body > MAX_HEADER // 16:
                raise HeaderTooLargeError
        self._header = b"\n" + raw[: self._body]
        lower = self._header.lower()
        self.hops = lower.count(b"\nreceived:")
        if lower.find(b"\nx-spam-") >= 0 or lower.find(b"\nx-mailfilter-") >= 0:
            self._header = _OURS.sub(b"", self._header)

    def stamped(self, fields: bytes, subject_tag: str | None = None) -> Iterator[bytes]:
        """The message in pieces, with `fields` on top."""
        header = self._header
        if subject_tag:
            tag = subject_tag.encode()
            if not (subject := _SUBJECT.search(header)):
                header = b"\nSubject: %b\r%b" % (tag, header)
            elif not decode_words(subject[1][:2000]).lstrip().startswith(tag):
                space = b"" if subject[1].startswith(b"\r") else b" "
                lead = b" " if header[subject.start(1) - 1] == ord(":") else b""
                at = subject.start(1)
                header = b"".join((header[:at], lead, tag, space, header[at:]))
        raw, start = self.raw, self._body
        yield b"".join((fields, header[1:], raw[start : start + CHUNK]))
        yield from pieces_of(raw, start + CHUNK)


def pieces_of(raw: Raw, start: int = 0) -> Iterator[bytes]:
    for at in range(start, len(raw), CHUNK):
        yield raw[at : at + CHUNK]
        unload(raw)
