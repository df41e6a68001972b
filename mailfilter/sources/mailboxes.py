"""Find the messages in files, mboxes, Maildirs and folders, and say what was left out."""

import mmap
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator

from ..errors import UserError
from ..mail.mime import Raw, to_utf8

MAX_UNPACKED = 512 * 2**20  # of a gzipped file
_MAPPED_FROM = 2**20

Skip = Callable[[str, str], None]  # told a name, and why it was not read

# A body line may start with "From " too, so a separator must have a time and a year, or nothing
# but the sender, and a header field must follow.
_SEPARATOR = rb"From (?:[^\n]{0,300}?\d:\d\d[^\n]{0,40}?\d{4}[^\n]{0,60}|\S+ *\r?)\n(?=[!-9;-~]+:)"
_FIRST_SEPARATOR = re.compile(_SEPARATOR)
_NEXT_SEPARATOR = re.compile(rb"\n" + _SEPARATOR)
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")
_HOUSEKEEPING = re.compile(
    r"\.|dovecot|courier|cyrus\.|(?:maildirsize|maildirfolder|subscriptions|desktop\.ini)$"
    r"|.*\.(?:msf|lock|index)$",
    re.I,
)


def read_source(source: str, skip: Skip) -> Iterator[tuple[str, bytes]]:
    """Each message of a file, a folder or `-`, with a name that leads back to it."""
    if source == "-":
        yield from _split("-", _tidy("-", sys.stdin.buffer.read()))
    elif source.startswith(("imap://", "imaps://")):
        raise UserError("only `learn` reads from IMAP")
    elif os.path.isdir(source):
        yield from _read_folder(source, skip)
    elif _binary(data := _load(source)):
        skip(source, "not text")
    else:
        yield from _split(source, data)


def read_message(path: str) -> bytes:
    """A file that holds one message, perhaps behind an mbox separator."""
    data = _load(path)
    separator = _FIRST_SEPARATOR.match(data)
    return _unquote(data[separator.end() :]) if separator else data[:]


def _read_folder(folder: str, skip: Skip, depth: int = 0) -> Iterator[tuple[str, bytes]]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"cannot read {folder}: {error.strerror}") from None
    maildir = any(entry.name in ("cur", "new") and entry.is_dir() for entry in entries)
    single = os.path.basename(folder.rstrip("/")) in ("cur", "new")
    for entry in entries:
        if entry.is_dir():
            if entry.name in ("cur", "new") or not (maildir or entry.name.startswith(".")):
                if entry.is_symlink() and depth:
                    skip(entry.path, "a link to a folder")
                else:
                    yield from _read_folder(entry.path, skip, depth + 1)
            elif entry.name != "tmp":  # .Junk inside an inbox must not be learned as ham
                skip(entry.path, "another mail folder, to be named by itself")
        elif maildir or _HOUSEKEEPING.match(entry.name) or not entry.is_file():
            skip(entry.path, "not a message")
        elif single and not os.path.exists(entry.path):
            skip(entry.path, "moved while the folder was read")
        elif not (data := read_message(entry.path) if single else _load(entry.path)):
            skip(entry.path, "empty")
        elif _binary(data):
            skip(entry.path, "not text")
        else:
            yield from _split(entry.path, data)


def _load(path: str) -> Raw:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            status = os.fstat(descriptor)
            data: Raw
            if not stat.S_ISREG(status.st_mode):
                with open(descriptor, "rb", closefd=False) as pipe:
                    data = pipe.read()
            elif status.st_size < _MAPPED_FROM:
                data = os.read(descriptor, _MAPPED_FROM if status.st_size == 0 else status.st_size)
            else:
                data = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    return _tidy(path, data)


def _tidy(name: str, data: Raw) -> Raw:
    """Undo what saving a message may have done to it."""
    if data[:1].isalpha() and data.find(b"\n") >= 0:
        return data
    if data[:2] == b"\x1f\x8b":
        data = _gunzip(name, data)
    if data[:3].startswith(_BYTE_ORDER_MARKS):
        data = to_utf8(data[:])
    if data[:1] in (b"\r", b"\n"):
        data = data[:].lstrip(b"\r\n")
    return data if data.find(b"\n") >= 0 else data[:].replace(b"\r", b"\n")


def _gunzip(name: str, data: Raw) -> bytes:
    import gzip
    import io
    import zlib

    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_UNPACKED + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot unpack {name}: {error}") from None
    if len(unpacked) > MAX_UNPACKED:
        raise UserError(f"{name} unpacks to over {MAX_UNPACKED >> 20} MiB: gunzip it first")
    return unpacked


def _binary(data: Raw) -> bool:
    start = data[:1000]
    if start.startswith(b"%PDF"):
        return True
    return b"\0" in start and not re.match(rb"From |[A-Za-z][\w-]*:", start)


def _split(name: str, data: Raw) -> Iterator[tuple[str, bytes]]:
    separator = _FIRST_SEPARATOR.match(data)
    if not separator:
        yield name, data[:]
        return
    start, number = separator.end(), 0
    for number, separator in enumerate(_NEXT_SEPARATOR.finditer(data, start), 1):
        yield f"{name}:{number}", _unquote(data[start : separator.start()])
        start = separator.end()
    yield f"{name}:{number + 1}" if number else name, _unquote(data[start:])


def _unquote(message: bytes) -> bytes:
    return _QUOTED_FROM.sub(rb"\n\1", message) if message.find(b">From ") >= 0 else message
