"""The milter protocol's packets and flags. Its only specification is libmilter's mfdef.h."""

import struct
from enum import IntFlag

VERSION = 6
MAX_PACKET = 4 * 2**20

# From the mail server.
NEGOTIATE, MACROS, CONNECT, HELO, MAIL, RCPT, DATA, UNKNOWN = b"ODCHMRTU"
HEADER, END_OF_HEADER, BODY, END, ABORT, QUIT, NEXT_CLIENT = b"LNBEAQK"
# To it.
CONTINUE, ACCEPT, DISCARD, REPLY, INSERT_HEADER, CHANGE_HEADER, DELETE_RCPT = b"cadyim-"

ADD_HEADERS, DELETE_RCPTS, CHANGE_HEADERS, CHOOSE_MACROS = 0x1, 0x8, 0x10, 0x100
MACROS_OF_MAIL = 2


class Steps(IntFlag):
    NO_END_OF_HEADER = 0x40
    NO_UNKNOWN = 0x100
    NO_DATA = 0x200
    LEADING_SPACE = 0x100000  # a field's value comes as it was written


# For each command, the flag that says that it gets no reply.
UNANSWERED = {
    CONNECT: 0x1000, HELO: 0x2000, MAIL: 0x4000, RCPT: 0x8000, DATA: 0x10000, UNKNOWN: 0x20000,
    HEADER: 0x80, END_OF_HEADER: 0x40000, BODY: 0x80000,
}  # fmt: skip


def packet(kind: int, *parts: int | bytes) -> bytes:
    """Numbers take four bytes, and texts end in NUL."""
    data = b"".join(x.to_bytes(4) if isinstance(x, int) else x + b"\0" for x in parts)
    return struct.pack(">IB", len(data) + 1, kind) + data


def split(buffer: bytes, at: int) -> tuple[int, bytes, int] | None:
    """The command at this place, its data and its end, if it has come whole."""
    if len(buffer) < at + 5:
        return None
    size = int.from_bytes(buffer[at : at + 4])
    if not 0 < size <= MAX_PACKET:
        raise ValueError("this is not the milter protocol")
    end = at + 4 + size
    return (buffer[at + 4], buffer[at + 5 : end], end) if end <= len(buffer) else None
