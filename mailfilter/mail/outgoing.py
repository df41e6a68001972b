"""All that is kept of a message that one of our users wrote: none of its text."""

import re
from hashlib import sha256
from typing import NamedTuple

from .envelope import address_in, addresses_in
from .mime import Part

MAX_RECIPIENTS = 100  # mail to more is a circular, and they are no correspondents

_ID = re.compile(rb"<([^<>\s]{1,300})>")


class Outgoing(NamedTuple):
    owner: str
    recipients: list[str]
    message_id: int | None
    time: float


def outgoing(top: Part, time: float) -> Outgoing:
    fields = b",".join(top.field(name) for name in (b"to", b"cc", b"bcc"))
    recipients = sorted({x.lower() for x in addresses_in(fields.decode(errors="replace"))})
    owner = address_in(top.field(b"from").decode(errors="replace")).lower()
    own = next(iter(id_hashes(top.field(b"message-id"))), None)
    return Outgoing(owner, recipients * (len(recipients) <= MAX_RECIPIENTS), own, time)


def id_hashes(field: bytes) -> list[int]:
    return [int.from_bytes(sha256(x).digest()[:8]) >> 1 for x in _ID.findall(field)]
