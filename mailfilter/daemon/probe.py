"""Sends a message through each port of the running daemon, as a mail server would."""

import smtplib
import socket
from collections.abc import Iterator
from contextlib import closing

from ..config import Config
from ..milter import packets as p
from ..service.findings import Finding

TIMEOUT = 30
_HEADER = [(b"From", b"<postmaster@localhost>"), (b"Subject", b"A probe from mailfilter doctor")]
_BODY = b"If you can read this, mail passes through mailfilter.\r\n"
_MESSAGE = b"".join(b"%b: %b\r\n" % field for field in _HEADER) + b"\r\n" + _BODY


def probe(config: Config, recipient: str) -> Iterator[Finding]:
    """Only the one by SMTP is delivered."""
    for protocol, ask in (("smtp", _smtp), ("milter", _milter), ("spamd", _spamd)):
        for endpoint in config.endpoints[protocol]:
            try:
                with closing(endpoint.connect(TIMEOUT)) as sock:
                    yield Finding("ok", f"{protocol} on {endpoint}: {ask(config, sock, recipient)}")
            except (OSError, ValueError) as error:
                yield Finding("problem", f"{protocol} on {endpoint}: {error}; see the daemon's log")


def _smtp(config: Config, sock: socket.socket, recipient: str) -> str:
    client = (smtplib.LMTP if config.mode == "lmtp" else smtplib.SMTP)(
        local_hostname=config.hostname
    )
    client.sock = sock
    steps = client.getreply, client.ehlo, lambda: client.mail(""), lambda: client.rcpt(recipient)
    for step in (*steps, lambda: client.data(_MESSAGE)):
        code, text = step()
        if code >= 400:
            raise ValueError(f"{code} {text.decode(errors='replace')}")
    return f"{code} {text.decode(errors='replace')}"


def _milter(config: Config, sock: socket.socket, recipient: str) -> str:
    steps = [
        p.packet(p.NEGOTIATE, p.VERSION, 0x1FF, sum(p.UNANSWERED.values()) - p.UNANSWERED[p.RCPT]),
        p.packet(p.MAIL, b"<>"),
        p.packet(p.RCPT, f"<{recipient}>".encode()),
        *(p.packet(p.HEADER, *field) for field in _HEADER),
        p.packet(p.END, _BODY),
    ]
    sock.sendall(b"".join(steps))
    stream, said = sock.makefile("rb"), []
    while size := int.from_bytes(stream.read(4)):
        data = stream.read(size)
        if data[0] == p.INSERT_HEADER and b"-Status\0" in data:
            said.append(data.split(b"\0")[-2].decode())
        if data[0] in (p.ACCEPT, p.DISCARD, p.REPLY):
            return "".join(said) or data[1:-1].decode(errors="replace") or "held"
    raise ValueError("it hung up")


def _spamd(config: Config, sock: socket.socket, recipient: str) -> str:
    head = f"CHECK SPAMC/1.5\r\nUser: {recipient}\r\nContent-length: {len(_MESSAGE)}\r\n\r\n"
    sock.sendall(head.encode() + _MESSAGE)
    lines = sock.makefile(errors="replace").read().split("\n")
    if "EX_OK" not in lines[0]:
        raise ValueError(lines[0] or "it hung up")
    return lines[1]
