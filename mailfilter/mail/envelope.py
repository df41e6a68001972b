"""Who sends a message to whom."""

import re

from msgspec import Struct

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"(?!@)|\([^()]*\)')
_ADDRESS = re.compile(r"[^\s<>,;:]*@[^\s<>,;]+")


class Client(Struct, frozen=True):
    address: str = ""  # empty when unknown, as on a Unix socket
    port: int = 0
    server: tuple[str, int] = ("", 0)  # what it connected to
    helo: str = ""
    name: str = ""
    protocol: str = "SMTP"
    forwarded: bool = False  # told by a trusted peer, through XFORWARD


class Envelope(Struct):
    client: Client
    sender: str
    mail: bytes  # the command, as written
    recipients: list[str] = []
    rcpts: list[bytes] = []


def address_in(field: str) -> str:
    """The address in a From field, and not one that its display name or a comment holds."""
    if '"' in field or "(" in field:
        field = _QUOTED.sub("", field)
    match = _ADDRESS.search(field, field.rfind("<") + 1)
    return match[0] if match else ""
