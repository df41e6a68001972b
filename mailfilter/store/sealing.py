"""A checksum within stored numbers, where a bad byte would decode as well as a good one."""

from typing import TypeVar
from zlib import crc32

from msgspec import DecodeError, Struct, msgpack, structs


class Sealed(Struct, kw_only=True):
    checksum: bytes = b""  # it is encoded last. What an earlier version wrote has none


T = TypeVar("T", bound=Sealed)


def seal(value: Sealed) -> bytes:
    data = msgpack.encode(structs.replace(value, checksum=bytes(4)))[:-4]
    return data + crc32(data).to_bytes(4)


def unseal(data: bytes, kind: type[T]) -> T:
    value = msgpack.decode(data, type=kind)
    if value.checksum not in (b"", crc32(data[:-4]).to_bytes(4)):
        raise DecodeError("wrong checksum")
    return value
