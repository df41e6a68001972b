"""Walk a MIME tree without copying it, and decode only what is asked for.

Nothing here raises on bad mail: spam is full of broken MIME that mail readers still show.
The work is bounded by the limits below, whatever the message holds.
"""

import re
from collections.abc import Iterator
from itertools import chain
from mmap import MADV_DONTNEED, mmap

from msgspec import Struct, structs

from .charsets import decode_words
from .parameters import first_parameter, parameter, value
from .transfer import decode, is_binary

Raw = bytes | mmap

MAX_HEADER = 256 * 1024
MAX_PARTS = 200
MAX_DEPTH = 20
# Searches run in windows so that a thread that reads a large message lets the others run.
WINDOW = 256 * 1024
# Each level of nesting scans its parts again; this many bytes in all is ample for real mail.
MAX_SCAN = 256 * 1024 * 1024

_HEADER_END = re.compile(rb"\n\r?\n")
_FIELD_START = re.compile(rb"[ \t]|[!-9;-~]{1,90}+[ \t]{0,9}+:")
_NOT_A_FIELD = re.compile(rb"\n(?!%b)" % _FIELD_START.pattern)
_FOLD = re.compile(rb"\n[ \t]++")
_FIELD = re.compile(
    rb"\n(content-(?:type|transfer-encoding|disposition)|from|to|cc|reply-to|subject|message-id"
    rb"|list-id|list-unsubscribe|in-reply-to|references"
    rb"|x-mailfilter-signals) *+: *+(.{0,2000})",
    re.I,
)
_MESSAGE_TYPES = (b"message/rfc822", b"message/global")


class Part(Struct):
    """A header block and where its body lies."""

    header: bytes  # unfolded, each field after a bare LF
    lower: bytes  # the same in lower case
    fields: dict[bytes, bytes]  # the first of each that a reader or the decoding needs
    raw: Raw
    start: int
    end: int
    type: bytes
    _decoded: bytes | None = None

    @property
    def encoding(self) -> bytes:
        return value(self.fields.get(b"content-transfer-encoding", b""))

    def field(self, name: bytes) -> bytes:
        """The first of this name, which is in lower case."""
        if (at := self.lower.find(b"\n%b:" % name)) < 0:
            return b""
        end = self.header.find(b"\n", at + 1)
        return self.header[at + len(name) + 2 : end if end > 0 else None].strip()

    def parameter(self, name: bytes, field: bytes = b"content-type") -> bytes:
        return first_parameter(self.fields[field], name) if field in self.fields else b""

    def content(self, limit: int) -> bytes:
        """The first `limit` bytes of the body, freed of their transfer encoding."""
        whole = self.start + limit >= self.end
        if whole and self._decoded is not None:
            return self._decoded
        data = decode(self.raw[self.start : min(self.end, self.start + limit)], self.encoding)
        self._decoded = data if whole else None
        return data

    def filename(self) -> bytes:
        name = self.parameter(b"filename", b"content-disposition") or self.parameter(b"name")
        return decode_words(name)


def unload(raw: Raw) -> None:
    """Let go of the pages of a file that have been read, which would count as our memory."""
    if isinstance(raw, mmap):
        raw.madvise(MADV_DONTNEED)


def find(raw: Raw, needle: bytes, start: int, end: int) -> int:
    if end - start <= WINDOW:
        return raw.find(needle, start, end)
    for at in range(start, end, WINDOW):
        found = raw.find(needle, at, min(end, at + WINDOW + len(needle)))
        if found >= 0:
            return found
    return -1


def read_part(raw: Raw, start: int, end: int, default: bytes = b"text/plain") -> Part:
    """Split off the header. As in Postfix, the first line that is no field starts the body."""
    limit = min(end, start + MAX_HEADER)
    if not _FIELD_START.match(raw, start, limit):
        blank = 2 if raw[start : start + 2] == b"\r\n" else raw[start : start + 1] == b"\n"
        return Part(b"", b"", {}, raw, min(end, start + blank), end, default)
    stop = _NOT_A_FIELD.search(raw, start, limit)
    cut = stop.start() if stop else limit
    header = _FOLD.sub(b" ", b"\n" + raw[start:cut].replace(b"\r", b""))
    if cut >= limit - 100 and limit < end:  # an oversized header: pass over the rest of it
        stop = _HEADER_END.search(raw, cut, min(end, cut + 8 * MAX_HEADER))
        cut = stop.start() if stop else cut
    gap = _HEADER_END.match(raw, cut, end)
    fields = {name.lower(): value for name, value in reversed(_FIELD.findall(header))}
    kind = value(fields.get(b"content-type", b""))
    body = gap.end() if gap else min(cut + 1, end)
    return Part(header, header.lower(), fields, raw, body, end, kind if b"/" in kind else default)


class Walk:
    """One pass over a message's parts, with the budgets that they share."""

    def __init__(self, into_messages: bool = True) -> None:
        self.into_messages = into_messages
        self.parts: float = MAX_PARTS
        self.scan = MAX_SCAN

    def leaves(self, part: Part, depth: int = 0) -> Iterator[Part]:
        """The parts that a reader is shown. An attached message, with its subject, comes first."""
        if part.type.startswith(b"multipart/") and depth < MAX_DEPTH:
            forms = [list(self.leaves(child, depth + 1)) for child in self._children(part)]
            if not forms:  # the boundary never appears: readers show the body as text
                yield structs.replace(part, type=b"text/plain")
            yield from chain.from_iterable(_shown(part.type, forms))
        elif part.type in _MESSAGE_TYPES and self.into_messages and depth < MAX_DEPTH:
            self.parts -= 1
            inner = _inner(part)
            subject = inner.fields.pop(b"subject", b"")
            yield structs.replace(part, fields=part.fields | {b"subject": subject})
            if self.parts > 0:
                yield from self.leaves(inner, depth + 1)
        else:
            yield part

    def _children(self, part: Part) -> list[Part]:
        """By the first of its boundaries that appears."""
        for boundary in parameter(_whole_type(part), b"boundary")[:4]:
            self.scan -= part.end - part.start
            if self.scan >= 0 and (found := list(self._between(part, boundary.rstrip()))):
                return found
        return []

    def _between(self, part: Part, boundary: bytes) -> Iterator[Part]:
        raw, end, delimiter = part.raw, part.end, b"\n--" + boundary
        default = b"message/rfc822" if part.type == b"multipart/digest" else b"text/plain"
        start, at = -1, max(part.start - 1, 0)
        while self.parts > 0 and (found := find(raw, delimiter, at, end)) >= 0:
            at = found + len(delimiter)
            line, newline, _ = raw[at : min(end, at + 80)].partition(b"\n")
            if line.strip() not in (b"", b"--"):  # only the prefix of another boundary
                self.parts -= 0.01
                continue
            self.parts -= 1
            if start >= 0:
                yield read_part(raw, min(start, found), found, default)
            if line.startswith(b"--"):
                return
            start = at + len(line) + len(newline)
        if start >= 0:
            yield read_part(raw, start, end, default)


def attached_messages(raw: Raw) -> Iterator[bytes]:
    """The messages attached to this one, but not those attached to them."""
    for part in Walk(into_messages=False).leaves(read_part(raw, 0, len(raw))):
        if part.type in _MESSAGE_TYPES or part.filename().lower().endswith(b".eml"):
            content = part.content(len(raw))
            if not is_binary(content[:200]):  # whatever its body is, a message starts as text
                yield content


def plain(raw: Raw, kind: bytes = b"text/plain") -> Part:
    """Content that has no header."""
    return Part(b"", b"", {}, raw, 0, len(raw), kind)


def _inner(part: Part) -> Part:
    """The message inside a message/rfc822 part."""
    if part.encoding in (b"base64", b"quoted-printable"):
        data = part.content(MAX_HEADER)
        return read_part(data, 0, len(data))
    return read_part(part.raw, part.start, part.end)


def _whole_type(part: Part) -> bytes:
    field = part.fields.get(b"content-type", b"")
    return field if len(field) < 2000 else part.field(b"content-type")


def _shown(kind: bytes, forms: list[list[Part]]) -> list[list[Part]]:
    """Readers show the last HTML alternative, and the root of related parts. The words of the
    other texts could only mislead."""
    rich = [form for form in forms if _has_html(form)]
    if not rich or kind not in (b"multipart/alternative", b"multipart/related"):
        return forms
    chosen = rich[-1 if kind == b"multipart/alternative" else 0]
    return [
        form
        for form in forms
        if form is chosen
        or (kind == b"multipart/related" and form is forms[0])
        or not all(
            x.type.startswith(b"text/") and x.type != b"text/calendar" and not x.filename()
            for x in form
        )
    ]


def _has_html(form: list[Part]) -> bool:
    return any(part.type == b"text/html" and part.end - part.start > 2 for part in form)
