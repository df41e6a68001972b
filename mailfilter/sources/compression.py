"""Streams the content of a file, whichever way Dovecot or a person has compressed it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from io import BufferedReader, RawIOBase
from typing import Any, BinaryIO

from ..errors import UserError

CHUNK = 2**20

_DOVECOT_LZ4 = b"Dovecot-LZ4\r*\x9b\xc5"
_MODULES = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\xfd7zXZ\0": "lzma",
    b"\x28\xb5\x2f\xfd": "zstandard",
    b"\x04\x22\x4d\x18": "lz4.frame",
}
MARKS = (*_MODULES, _DOVECOT_LZ4)


def unpacked(name: str, start: bytes, read: Callable[[], bytes]) -> Iterator[bytes]:
    """`start` has one of the marks, and `read` gives the rest of the file."""
    stream = BufferedReader(_Joined(start, read))
    with _complaining(name):
        if start.startswith(_DOVECOT_LZ4):
            yield from _dovecot_lz4(stream)
        elif (
            module := next(x for mark, x in _MODULES.items() if start.startswith(mark))
        ) == "zstandard":
            yield from _zstandard(stream)
        else:
            yield from iter(partial(import_module(module).open(stream).read, CHUNK), b"")


def _zstandard(stream: BinaryIO) -> Iterator[bytes]:
    """Its own reader takes a file that was cut short for a whole one."""
    from zstandard import ZstdDecompressor

    frame, pending = ZstdDecompressor().decompressobj(), bytearray()
    while data := stream.read(512):  # so little that it cannot grow past 16 MiB
        while data:
            frame = ZstdDecompressor().decompressobj() if frame.eof else frame
            pending += frame.decompress(data)
            data = frame.unused_data
        if len(pending) >= CHUNK:
            yield bytes(pending)
            pending.clear()
    if not frame.eof:
        raise EOFError("the file ends too early")
    yield bytes(pending)


def _dovecot_lz4(stream: BinaryIO) -> Iterator[bytes]:
    """After the mark stands the largest block's size, and before each block its own."""
    from lz4.block import decompress

    largest = min(16 * CHUNK, int.from_bytes(stream.read(len(_DOVECOT_LZ4) + 4)[-4:]))
    while size := stream.read(4):
        yield decompress(stream.read(min(2 * largest, int.from_bytes(size))), largest)


@contextmanager
def _complaining(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each library has errors of its own
        raise UserError(f"cannot unpack {name}: {error}") from None


class _Joined(RawIOBase):
    """A pipe cannot go back to the bytes that told us its kind."""

    def __init__(self, start: bytes, read: Callable[[], bytes]) -> None:
        self._left, self._read = memoryview(start), read

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._left = self._left or memoryview(self._read())
        size = min(len(buffer), len(self._left))
        buffer[:size], self._left = self._left[:size], self._left[size:]
        return size
