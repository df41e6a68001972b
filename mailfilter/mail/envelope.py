"""Who sends a message to whom."""

import re

from msgspec import Struct

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"(?!@)|\([^()]*\)')
_ADDRESS = re.compile(r"[^\s<>,;:]*@[^\s<>,;]+")
_DOMAIN = re.compile(r"\w@([\w-]+(?:\.[\w-]+)+)")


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


def addresses_in(field: str) -> list[str]:
    return [x for mailbox in _QUOTED.sub("", field).split(",") if (x := address_in(mailbox))]


def names_another(field: str) -> bool:
    """Whether a From field's display name holds an address in another domain than its own."""
    if field.count("@") < 2:
        return False
    own = address_in(field).rpartition("@")[2].lower()
    return any(domain.lower() != own for domain in _DOMAIN.findall(field))
