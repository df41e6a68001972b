"""Mail that one of our users wrote, and all that is kept of it: none of its text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .addresses import addresses_in, normal
from .author import id_hashes, read_author
from .mime import Part

MAX_RECIPIENTS = 100  # mail to more is a circular, and they are no correspondents

_COMMENT = re.compile(rb"\([^()]*\)")
_LOGGED_IN = re.compile(rb"from \S+ +by \S+ +with (?:E|UTF8)SMTPS?A\b", re.I)


class Outgoing(NamedTuple):
    author: str
    name: str
    recipients: list[str]
    message_id: int | None


def outgoing(top: Part, recipients: Sequence[str] = ()) -> Outgoing:
    """Without the envelope's `recipients`, those in the header count."""
    if not recipients:
        fields = b",".join(top.field(name) for name in (b"to", b"cc", b"bcc"))
        recipients = addresses_in(fields.decode(errors="replace"))
    # An automatic answer goes to spammers too, and what is passed on is not the user's own.
    automatic = top.field(b"auto-submitted").lower() not in (b"", b"no")
    automatic |= any(map(top.field, (b"x-autoreply", b"x-sieve-redirected-from", b"resent-from")))
    addresses = [] if automatic or len(recipients) > MAX_RECIPIENTS else map(normal, recipients)
    author, own = read_author(top, False), id_hashes(top.field(b"message-id"))
    return Outgoing(author.address, author.name, sorted(set(addresses)), own[0] if own else None)


def logged_in(top: Part, address: str) -> bool:
    """Whether the Received that the server in front of us has added says so (RFC 3848)."""
    received = top.field(b"received")[:2000]
    named = b"[%b]" % address.encode() in received.replace(b"IPv6:", b"")
    return named and bool(_LOGGED_IN.match(_COMMENT.sub(b"", _COMMENT.sub(b"", received))))
