"""A checksum within stored numbers, where a bad byte would decode as well as a good one."""

from typing import TypeVar
from zlib import crc32

from msgspec import DecodeError, Struct, msgpack, structs


class Sealed(Struct, kw_only=True):
    checksum: int = 0  # none, in what an earlier version has written


T = TypeVar("T", bound=Sealed)


def seal(value: Sealed) -> bytes:
    return msgpack.encode(structs.replace(value, checksum=_checksum(value)))


def unseal(data: bytes, kind: type[T]) -> T:
    value = msgpack.decode(data, type=kind)
    if value.checksum not in (0, _checksum(value)):
        raise DecodeError("wrong checksum")
    return value


def _checksum(value: Sealed) -> int:
    return crc32(msgpack.encode(structs.replace(value, checksum=0)))
