"""Socket addresses and networks, as the config writes them."""

import re
from collections.abc import Callable
from functools import lru_cache
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from socket import socket
    from ssl import SSLContext

LOOPBACK = ("127.0.0.0/8", "::1")

_ENDPOINT = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})")


class Endpoint(NamedTuple):
    host: str  # a path, when port is None
    port: int | None

    def __str__(self) -> str:
        if self.port is None:
            return f"unix:{self.host}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def connect(self, timeout: float) -> "socket":
        """As a client on this machine."""
        from socket import AF_UNIX, create_connection, socket

        if self.port is not None:
            host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
            return create_connection((host, self.port), timeout)
        with socket(AF_UNIX) as sock:
            sock.settimeout(timeout)
            sock.connect(self.host)
            return sock.dup()

    @property
    def local(self) -> bool:
        if self.port is None or self.host == "localhost":
            return True
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return False


def endpoint(text: str, key: str) -> Endpoint:
    if text.startswith(("unix:/", "/")):
        return Endpoint(text.removeprefix("unix:"), None)
    match = _ENDPOINT.fullmatch(text.removeprefix("inet:"))
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{key}: {text!r} is not HOST:PORT, [IPv6]:PORT or unix:/PATH")
    return Endpoint(match[1] or match[2], int(match[3]))


def networks(texts: list[str], key: str = "") -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise ValueError(f"{key}: {error}; write it like 192.0.2.0/24") from None


@lru_cache(maxsize=4096)
def plain_ip(text: str) -> str:
    address = ip_address(text.partition("%")[0])
    return str(getattr(address, "ipv4_mapped", None) or address)


def within(texts: list[str]) -> Callable[[str], bool]:
    """A quick test of whether an address is in one of these networks."""
    ranges = networks(texts)

    @lru_cache(maxsize=4096)
    def test(address: str) -> bool:
        return bool(address) and any(ip_address(address) in network for network in ranges)

    return test


def trusting(ca_file: str | None) -> "SSLContext":
    """For a client: it trusts this authority, or else the system's."""
    import ssl

    context = ssl.create_default_context(cafile=ca_file)
    if ca_file:  # Python 3.13 wants extensions that a plain `openssl req -x509` leaves out
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
