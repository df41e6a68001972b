"""Walk a MIME tree without copying it, and decode only what is asked for.

Nothing here raises on bad mail: spam is full of broken MIME that mail readers still show.
The work is bounded by the limits below, whatever the message holds.
"""

import binascii
import codecs
import re
from collections.abc import Iterator
from mmap import MADV_DONTNEED, mmap

import webencodings
from msgspec import Struct, structs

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
    rb"|list-id) *+: *+(.{0,2000})",
    re.I,
)
_TYPE = re.compile(rb"[\w.+-]+/[\w.+-]+")
_BOUNDARY = re.compile(rb'boundary(?:\*\d*)?\s*=\s*(?:"([^"]*)|([^\s;]+))', re.I)
_CHARSET = re.compile(rb"charset\s*=\s*[\"']?([\w:.-]+)", re.I)
_NAME = re.compile(rb'[;\s](file)?name(?:\*\d+)?(\*?)\s*=\s*(?:"([^"]*)|([^;]*))', re.I)
_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_WORD = rb"=\?([\w:.-]{1,40})(?:\*[\w-]{1,20})?\?([bq])\?([^?\n]*)\?="
_ENCODED_WORD = re.compile(_WORD + rb"(?:[ \t]+(?==\?))?", re.I)
_UTF7 = webencodings.Encoding("utf-7", codecs.lookup("utf-7"))  # banned on the web, seen in mail
_MESSAGE_TYPES = (b"message/rfc822", b"message/global")
_SEVEN_BIT = {b"", b"us-ascii", b"utf-8", b"iso-8859-1", b"windows-1252", b"iso-8859-15"}


class Part(Struct):
    """A header block and where its body lies."""

    header: bytes  # unfolded, each field after a bare LF
    fields: dict[bytes, bytes]  # the first of each that a reader or the decoding needs
    raw: Raw
    start: int
    end: int
    type: bytes
    _decoded: bytes | None = None

    @property
    def encoding(self) -> bytes:
        return self.fields.get(b"content-transfer-encoding", b"")[:20].lower()

    def content(self, limit: int) -> bytes:
        """The first `limit` bytes of the body, freed of their transfer encoding."""
        whole = self.start + limit >= self.end
        if whole and self._decoded is not None:
            return self._decoded
        data = self.raw[self.start : min(self.end, self.start + limit)]
        encoding = self.encoding
        if encoding.startswith(b"base64"):
            data = _base64(data)
        elif encoding.startswith(b"quoted-printable"):
            data = binascii.a2b_qp(data)
        self._decoded = data if whole else None
        return data

    def text(self, limit: int) -> bytes:
        """The same as UTF-8."""
        charset = _CHARSET.search(self.fields.get(b"content-type", b""))
        return to_utf8(self.content(limit), charset[1] if charset else b"")

    def filename(self) -> bytes:
        both = [self.fields.get(name, b"") for name in (b"content-disposition", b"content-type")]
        if not (pieces := _NAME.findall(b";".join(both))):
            return b""
        pieces = [piece for piece in pieces if piece[0]] or pieces
        name = b"".join(quoted or bare.strip() for _, _, quoted, bare in pieces)
        if pieces[0][1] and name.count(b"'") >= 2:  # RFC 2231 §4: charset'language'percent-text
            charset, _, name = name.split(b"'", 2)
            return to_utf8(binascii.a2b_qp(name.replace(b"%", b"=")), charset)
        return decode_words(name)


def to_utf8(data: bytes, charset: bytes = b"") -> bytes:
    """Recode by the WHATWG labels, which read mail as its senders mean it; unknown is UTF-8."""
    if data.isascii() and charset.lower() in _SEVEN_BIT:
        return data
    label = charset.decode("latin-1").lower()
    encoding = _UTF7 if label == "utf-7" else webencodings.lookup(label) or webencodings.UTF8
    text: str = webencodings.decode(data, encoding, errors="replace")[0]
    return text.encode(errors="replace")


def decode_words(value: bytes) -> bytes:
    """Header text with its RFC 2047 encoded words as UTF-8."""

    def decode(word: re.Match[bytes]) -> bytes:
        charset, kind, text = word.groups()
        data = _base64(text) if kind in b"bB" else binascii.a2b_qp(text, header=True)
        return to_utf8(data, charset).replace(b"\n", b" ")

    return _ENCODED_WORD.sub(decode, value) if value.find(b"=?") >= 0 else value


def _base64(data: bytes) -> bytes:
    """Decode the leading base64, with or without its padding; a list's footer may follow."""
    pieces = []
    for block in data.translate(None, b" \t\r\n").split(b"=", 5000):  # some pad every line
        strays = block.translate(None, _BASE64)
        letters = block[: block.index(strays[0])] if strays else block
        pieces.append(
            binascii.a2b_base64(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")
        )
        if strays:
            break
    return b"".join(pieces)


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
        return Part(b"", {}, raw, min(end, start + blank), end, default)
    stop = _NOT_A_FIELD.search(raw, start, limit)
    cut = stop.start() if stop else limit
    header = _FOLD.sub(b" ", b"\n" + raw[start:cut].replace(b"\r", b""))
    if cut >= limit - 100 and limit < end:  # an oversized header: pass over the rest of it
        stop = _HEADER_END.search(raw, cut, min(end, cut + 8 * MAX_HEADER))
        cut = stop.start() if stop else cut
    gap = _HEADER_END.match(raw, cut, end)
    fields = {name.lower(): value for name, value in reversed(_FIELD.findall(header))}
    kind = _TYPE.match(fields.get(b"content-type", b""))
    body = gap.end() if gap else min(cut + 1, end)
    return Part(header, fields, raw, body, end, kind[0].lower() if kind else default)


class Walk:
    """One pass over a message's parts, with the budgets that they share."""

    def __init__(self, into_messages: bool = True) -> None:
        self.into_messages = into_messages
        self.parts = MAX_PARTS
        self.scan = MAX_SCAN

    def leaves(self, part: Part, depth: int = 0) -> Iterator[Part]:
        """The parts that a reader is shown. An attached message, with its subject, comes first."""
        if part.type.startswith(b"multipart/") and depth < MAX_DEPTH:
            forms = [list(self.leaves(child, depth + 1)) for child in list(self._children(part))]
            if not forms:  # the boundary never appears: readers show the body as text
                yield structs.replace(part, type=b"text/plain")
            # Where there is HTML the plain form is not shown, so its words could only mislead.
            rich = part.type == b"multipart/alternative" and any(map(_has_html, forms))
            for form in forms:
                if not (rich and len(form) == 1 and form[0].type == b"text/plain"):
                    yield from form
        elif part.type in _MESSAGE_TYPES and self.into_messages and depth < MAX_DEPTH:
            self.parts -= 1
            inner = _inner(part)
            subject = inner.fields.pop(b"subject", b"")
            yield structs.replace(part, fields=part.fields | {b"subject": subject})
            if self.parts > 0:
                yield from self.leaves(inner, depth + 1)
        else:
            yield part

    def _children(self, part: Part) -> Iterator[Part]:
        pieces = _BOUNDARY.findall(part.fields.get(b"content-type", b""))
        self.scan -= part.end - part.start
        if not pieces or self.scan < 0:
            return
        raw, end = part.raw, part.end
        delimiter = b"\n--" + b"".join(a or b for a, b in pieces).rstrip()
        default = b"message/rfc822" if part.type == b"multipart/digest" else b"text/plain"
        start, at = -1, max(part.start - 1, 0)
        while self.parts > 0 and (found := find(raw, delimiter, at, end)) >= 0:
            self.parts -= 1
            at = found + len(delimiter)
            line, newline, _ = raw[at : min(end, at + 80)].partition(b"\n")
            if line.strip() not in (b"", b"--"):  # only the prefix of another boundary
                continue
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
            yield part.content(len(raw))


def _inner(part: Part) -> Part:
    """The message inside a message/rfc822 part."""
    if part.encoding.startswith((b"base64", b"quoted-printable")):
        data = part.content(MAX_HEADER)
        return read_part(data, 0, len(data))
    return read_part(part.raw, part.start, part.end)


def _has_html(form: list[Part]) -> bool:
    return any(part.type == b"text/html" and part.end - part.start > 2 for part in form)
