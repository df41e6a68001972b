"""A mail server's side of the milter and spamd protocols."""

import re
import socket
import struct

from harness import HOST

ALL_STEPS, ALL_ACTIONS = 0x1FFFFF, 0x1FF


def packet(kind, data=b""):
    return struct.pack(">I", len(data) + 1) + kind + data


def conversation(raw, to=("b@example.com",), login=b"", steps=ALL_STEPS, client=b"192.0.2.1"):
    header, _, body = raw.partition(b"\r\n\r\n")
    fields = (
        x.replace(b"\r\n", b"\n").partition(b":") for x in re.split(rb"\r\n(?![ \t])", header)
    )
    return b"".join(
        [
            packet(b"O", struct.pack(">III", 6, ALL_ACTIONS, steps)),
            packet(b"C", b"client.example\x004\0\x19%b\0" % client),
            packet(b"H", b"client.example\0"),
            packet(b"D", b"M{auth_authen}\0%b\0" % login),
            packet(b"M", b"<a@example.org>\0"),
            *(packet(b"R", b"<%b>\0" % x.encode()) for x in to),
            *(
                packet(b"L", b"%b\0%b\0" % (name, x if steps else x.lstrip()))
                for name, _, x in fields
            ),
            *(packet(b"B", body[at : at + 65535]) for at in range(0, len(body), 65535)),
            packet(b"E"),
        ]
    )


def replies(sock):
    """Up to the last word on the message, and without the negotiation."""
    found = []
    with sock.makefile("rb") as stream:
        while not found or found[-1][:1] not in b"ady":
            if not (size := stream.read(4)):
                raise EOFError
            found.append(stream.read(int.from_bytes(size)))
    return found[1:]


def milter(port, raw, **options):
    with socket.create_connection((HOST, port), 60) as sock:
        sock.sendall(conversation(raw, **options))
        return replies(sock)


def inserted(packets):
    pairs = (x[5:].decode().split("\0")[:2] for x in reversed(packets) if x[:1] == b"i")
    return {name: value.strip() for name, value in pairs}


def spamd(port, command, raw=b"", *fields, version="1.5", source=HOST):
    head = [f"{command} SPAMC/{version}", f"Content-length: {len(raw)}", *fields, "", ""]
    with socket.create_connection((HOST, port), 60, (source, 0)) as sock:
        sock.sendall("\r\n".join(head).encode() + raw)
        return sock.makefile("rb").read()
