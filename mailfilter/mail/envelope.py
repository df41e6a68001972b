"""Who sends a message to whom."""

import re

from msgspec import Struct

_UNPRINTABLE = re.compile(r"[^ -~]")


class Client(Struct, frozen=True):
    address: str = ""  # empty when unknown, as on a Unix socket
    port: int = 0
    server: tuple[str, int] = ("", 0)  # what it connected to
    helo: str = ""
    name: str = ""
    protocol: str = "SMTP"
    forwarded: bool = False  # told by a trusted peer, such as through XFORWARD
    logged_in: bool = False  # by SASL, as such a peer says


class Envelope(Struct):
    client: Client
    sender: str
    mail: bytes  # the command, as written
    recipients: list[str] = []
    rcpts: list[bytes] = []


def own_client(hostname: str) -> Client:
    """Whom we name to the upstream when we speak for ourselves."""
    return Client("127.0.0.1", 1, ("127.0.0.1", 25), hostname)


def helo_name(text: str) -> str:
    """A name that a client claims, safe within a command. The upstream may judge it as it was."""
    return _UNPRINTABLE.sub("_", text[:255])
