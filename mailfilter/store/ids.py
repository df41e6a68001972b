"""A message's id. It starts with its time, so ids sort by that."""

import re
import time
from random import getrandbits

from ..errors import UserError

_ID = re.compile(r"[0-9A-F]{22}")


def new_id() -> str:
    """Milliseconds since 1970, microseconds and 28 random bits, in hexadecimal."""
    milli, micro = divmod(time.time_ns() // 1000, 1000)
    return f"{milli:012X}{micro:03X}{getrandbits(28):07X}"


def clean_id(text: str) -> str:
    """An id as it may be pasted from a header, a log line or a bounce."""
    match = _ID.search(text.upper())
    if not match:
        raise UserError(f"{text[:40]!r} is not an id: it has 22 digits and letters from A to F")
    return match[0]


def is_id(text: str) -> bool:
    return bool(_ID.fullmatch(text.upper()))


def time_of(message_id: str) -> float:
    return int(message_id[:12], 16) / 1000


def first_id(seconds: float) -> str:
    """Ids from that time on are above this, and earlier ones below."""
    return f"{int(min(max(0, seconds * 1000), 16**12 - 1)):012X}"
