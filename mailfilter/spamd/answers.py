"""What each command does, and its answer."""

import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from ..config.network import plain_ip, within
from ..errors import UserError
from ..judging.decision import UNSCORED, Decision
from ..mail.addresses import address_in, addresses_in
from ..mail.envelope import Client, Envelope, helo_name
from ..mail.headers import HeaderTooLargeError, Message, pieces_of
from ..mail.mime import Raw, read_part
from ..service.peers import Front
from ..service.spool import Spool
from . import scale

COMMANDS = (b"CHECK", b"SYMBOLS", b"REPORT", b"REPORT_IFSPAM", b"HEADERS", b"PROCESS", b"TELL")
DATA_ERROR, TEMPFAIL, PROTOCOL, NO_PERMISSION = 65, 75, 76, 77  # sysexits.h

# What Exim and spamass-milter put before a message, for SpamAssassin to know its envelope.
_PREAMBLE = re.compile(
    rb"(From [^\n]*\n)?"
    rb"(?:X-Envelope-From:([^\n]*)\n(?:X-Envelope-To:([^\n]*(?:\n[ \t][^\n]*)*)\n)?)?"
)
_CLIENT = re.compile(rb"from (\S+) ?(?:\(([^()]*)\))?")
_ADDRESS = re.compile(rb"\[(?:IPv6:)?([0-9a-fA-F:.]+)\]")


class Request(NamedTuple):
    command: bytes
    version: float
    fields: dict[str, str]  # by name, in lower case
    peer: str


class Failure(Exception):
    def __init__(self, code: int, text: str) -> None:
        self.line = f"SPAMD/1.1 {code} {text}\r\n".encode()


async def answer(front: Front, request: Request, spool: Spool) -> Iterable[bytes]:
    if request.command == b"TELL":
        return [await _tell(front, request, spool)]
    rewrites = request.command in (b"PROCESS", b"HEADERS")
    if spool.error:  # spamc then passes the message on as it was
        if rewrites:
            raise Failure(DATA_ERROR, "the message is too large for us, or the disk is full")
        return [_head(request, UNSCORED, 0)]
    raw, filter = spool.message(), front.filter
    preamble = _PREAMBLE.match(raw[:100_000])
    assert preamble
    own = raw[preamble.end() :] if preamble.end() else raw
    passage = filter.begin(_envelope(request, preamble, own), spool.size)
    decision, tag = None, None
    if not filter.is_outgoing(passage, own):
        ((_, decision, tag),) = await filter.judge(passage, own, advice=True)
    filter.finish(passage, [250])

    shown = decision if decision and not front.config.watch else UNSCORED
    if not rewrites:
        text = scale.text(request.command, shown)
        return [_head(request, shown, None if request.command == b"CHECK" else len(text)) + text]
    start = len(preamble[1] or b"")
    try:
        message = Message(raw, front.config.watch, start)
    except HeaderTooLargeError:
        raise Failure(DATA_ERROR, "the header is too large") from None
    header, rest = raw[start : message.body], message.body
    if decision:
        fields = filter.fields(passage, decision)
        header = message.header(
            fields if front.config.watch else scale.fields(fields, decision), tag
        )
    header = raw[:start] + header
    if request.command == b"HEADERS":
        header += message.newline if rest < len(raw) else b""
        return [_head(request, shown, len(header)) + header]
    return chain(
        [_head(request, shown, len(header) + len(raw) - rest) + header], pieces_of(raw, rest)
    )


def _head(request: Request, decision: Decision, length: int | None) -> bytes:
    """Exim says 1.2, and then takes no other line than Spam. Clients of that age take only the
    length with a message."""
    rewrites, lines = request.command in (b"PROCESS", b"HEADERS"), ["SPAMD/1.1 0 EX_OK"]
    if length is not None and (request.version >= 1.3 or rewrites) and request.command != b"CHECK":
        lines.append(f"Content-length: {length}")
    if request.version >= 1.3 or not rewrites:
        points = scale.points(decision)
        lines.append(f"Spam: {decision.verdict == 'spam'} ; {points:.1f} / {scale.REQUIRED:.1f}")
    return "\r\n".join([*lines, "", ""]).encode()


def _envelope(request: Request, preamble: re.Match[bytes], raw: Raw) -> Envelope:
    top, user = read_part(raw, 0, len(raw)), request.fields.get("user", "")[:300]
    sender, named = ((preamble[at] or b"").decode(errors="replace") for at in (2, 3))
    # A User with no domain is often the mail server's own, such as nobody.
    recipients = [user] if "@" in user or not addresses_in(named) else addresses_in(named)
    client = Client()
    if preamble[2] is None:
        sender = top.field(b"return-path").decode(errors="replace")
    elif hop := _CLIENT.match(top.field(b"received")):  # which that server has just added
        client = _client(hop[1], hop[2] or b"")
    return Envelope(client, address_in(sender), b"", recipients)


def _client(name: bytes, comment: bytes) -> Client:
    """Exim writes "from [address] (helo=name)" or "from name ([address] helo=name)"."""
    said, _, helo = comment.partition(b"helo=")
    with suppress(ValueError):
        if address := _ADDRESS.search(said) or _ADDRESS.match(name):
            hello = helo_name((helo or name).decode("latin-1"))
            return Client(plain_ip(address[1].decode()), helo=hello, forwarded=True)
    return Client()


async def _tell(front: Front, request: Request, spool: Spool) -> bytes:
    teachers, fields = front.config.spamd_teachers, request.fields
    if not teachers or (request.peer and not within(teachers)(request.peer)):
        raise Failure(NO_PERMISSION, "this client is not in spamd_teachers")
    setting, removing = ("local" in fields.get(name, "") for name in ("set", "remove"))
    label = fields.get("message-class", "").lower()
    if (setting and removing) or (setting and label not in ("ham", "spam")):
        raise Failure(PROTOCOL, "give Set with a Message-class of ham or spam, or Remove")
    if spool.error:
        raise Failure(DATA_ERROR, "the message is too large for us, or the disk is full")
    done = ""
    if setting or removing:
        raw = spool.message()
        separator = _PREAMBLE.match(raw[:100_000])
        raw = raw[separator.end() :] if separator and separator.end() else raw
        try:
            taken = await front.filter.queue_report(raw, label * setting, fields.get("user", ""))
        except UserError:
            raise Failure(TEMPFAIL, "cannot keep the report now") from None
        done = f"Did{'Set' if setting else 'Remove'}: local\r\n" if taken else ""
    return f"SPAMD/1.1 0 EX_OK\r\n{done}\r\n".encode()
