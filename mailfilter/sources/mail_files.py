"""The messages in one file: a single one, or an mbox of any size, which is read in a stream."""

import codecs
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain

from msgspec import Struct

from ..errors import UserError
from . import compression
from .compression import CHUNK
from .marks import Marks, of_emlx, of_maildir, of_mbox

MAX_MESSAGE = 128 * 2**20

Skip = Callable[[str, str], None]  # told a name, and why it was not read

FROM_DOVECOT = "import the account over IMAP, or copy it: doveadm backup -u USER maildir:FOLDER"
# A body line may start with "From " too, so a separator must have a time with seconds or a year, or
# at most the sender. A header field must follow, which a link is not.
_TIME = rb"\d:\d\d(?::\d\d|[^\n]{0,40}?\d{4})"
_SEPARATOR = (
    rb"From (?:[^\n]{0,300}?%b[^\n]{0,100}|\S{0,300} *\r?)\n(?:>From [^\n]{0,400}\n)?"
    rb"(?=[!-9;-~]+:[^/])" % _TIME
)
_FIRST_SEPARATOR = re.compile(_SEPARATOR)
_NEXT_SEPARATOR = re.compile(rb"\n" + _SEPARATOR)
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_EMLX = re.compile(rb"(\d{1,10}) *\n(?=[!-9;-~]+:)")
_MARKED = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DOVECOTS_OWN = re.compile(rb"[12] M[0-9a-f]+ C[0-9a-f]+\n|CRYPTED\x03\x07")
_NOT_TEXT = {
    b"!BDN": "an Outlook store: convert it with readpst",
    b"\xd0\xcf\x11\xe0": "an Office file: convert a .msg with msgconvert",
    b"PK\x03\x04": "a zip archive: unpack it first",
    b"%PDF": "not text",
}
_UNUSUAL = (b"From ", *compression.MARKS, *_NOT_TEXT, b"CRYPTED")


class Message(Struct):
    name: str  # that leads back to it
    raw: bytes
    separator: bytes | None = None  # in an mbox
    trailer: bytes = b""  # in Apple's emlx

    @property
    def marks(self) -> Marks:
        if self.separator is not None or (
            self.name.endswith(".eml") and "/cur/" in self.name
        ):  # Thunderbird
            return of_mbox(self.raw)
        return of_emlx(self.trailer) if self.trailer else of_maildir(self.name)


def read_file(path: str, skip: Skip, single: bool = False) -> Iterator[Message]:
    """`-` is standard input. A `single` message may stand behind a separator, but is not split."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb", 4096) as file:
            start = file.read(CHUNK // 16)
            usual = start[:1].isalpha() and not start.startswith(_UNUSUAL) and b"\n" in start
            if usual and len(start) < CHUNK // 16 and not _binary(start):
                yield Message(path, start)
            else:
                yield from _messages(
                    path, _tidy(path, start, partial(file.read, CHUNK)), skip, single
                )
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None


def read_message(path: str) -> bytes:
    def refuse(name: str, reason: str) -> None:
        raise UserError(f"cannot read {name}: {reason}")

    return next(read_file(path, refuse, single=True)).raw


def _tidy(name: str, start: bytes, read: Callable[[], bytes]) -> Iterator[bytes]:
    """Undo what saving may have done."""
    chunks = iter(read, b"")
    if start.startswith(compression.MARKS) and (start[:3] != b"BZh" or start[4:10] == b"1AY&SY"):
        chunks = compression.unpacked(name, start, read)
        start = next(chunks, b"")
    if codec := next((codec for mark, codec in _MARKED.items() if start.startswith(mark)), None):
        chunks = map(str.encode, codecs.iterdecode(chain([start], chunks), codec, "replace"))
        start = next(chunks, b"")
    chunks = chain([start.lstrip(b"\r\n")], chunks)
    return chunks if b"\n" in start else (chunk.replace(b"\r", b"\n") for chunk in chunks)


def _messages(name: str, chunks: Iterator[bytes], skip: Skip, single: bool) -> Iterator[Message]:
    start = next(chunks)
    if _DOVECOTS_OWN.match(start):
        raise UserError(f"{name} is in a format that only Dovecot reads: {FROM_DOVECOT}")
    if start.startswith(b"\1\1\1\1"):
        raise UserError(f"{name} is in MMDF format: have mutt save it as an mbox")
    if reason := _binary(start):
        skip(name, reason)
        return
    separator = _FIRST_SEPARATOR.match(start)
    pieces = _split(
        chain([start[separator.end() if separator else 0 :]], chunks),
        bool(separator) and not single,
    )
    line = separator[0] if separator else None
    for number, (raw, next_line) in enumerate(pieces, 1):
        own = f"{name}:{number}" if next_line or number > 1 else name
        if raw is None:
            skip(own, f"over {MAX_MESSAGE >> 20} MiB")
        elif line:
            yield Message(own, _unquote(raw), None if single else line)
        elif (apple := _EMLX.match(raw)) and b"<plist" in raw[
            (end := apple.end() + int(apple[1])) :
        ]:
            yield Message(own, raw[apple.end() : end], trailer=raw[end:])
        else:
            yield Message(own, raw)
        line = next_line


def _split(chunks: Iterator[bytes], mbox: bool) -> Iterator[tuple[bytes | None, bytes]]:
    """Each message, or None for one that is too large, and the separator that ends it."""
    pending, too_large = bytearray(), False
    for chunk in chunks:
        at, start = max(0, len(pending) - 2000), 0  # a separator may straddle two chunks
        pending += chunk
        while mbox and (found := _NEXT_SEPARATOR.search(pending, max(at, start))):
            yield None if too_large else bytes(pending[start : found.start()]), bytes(found[0])
            start, too_large = found.end(), False
        del pending[:start]
        if len(pending) > MAX_MESSAGE:
            too_large = True
            del pending[:-2000]
            if not mbox:
                break
    yield None if too_large else bytes(pending), b""


def _binary(start: bytes) -> str:
    """What the file is, if it is not text."""
    if start.find(b"\0", 0, 1000) < 0 and not start.startswith(b"%PDF"):
        return ""
    if start[257:262] == b"ustar":
        return "a tar archive: unpack it first"
    known = (reason for mark, reason in _NOT_TEXT.items() if start.startswith(mark))
    return next(known, "" if re.match(rb"From |[A-Za-z][\w-]*:", start) else "not text")


def _unquote(message: bytes) -> bytes:
    return _QUOTED_FROM.sub(rb"\n\1", message) if message.find(b">From ") >= 0 else message
