"""Listening sockets, and the checks that a config must pass before it is served."""

import os
import socket
import stat
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ..config import Config
from ..config.network import Endpoint
from ..errors import UserError

if TYPE_CHECKING:
    from ssl import SSLContext


def check_exposure(config: Config, endpoints: Sequence[Endpoint]) -> None:
    """Refuse to be an open relay: the mail server trusts whatever comes from us."""
    exposed = [f"listening on {endpoint}" for endpoint in endpoints if not endpoint.local]
    exposed += ["mode mx"] * (config.mode == "mx") + ["taking balancers"] * bool(config.balancers)
    if exposed and not config.domains:
        raise UserError(
            f"{exposed[0]} would make an open relay: "
            "list the recipient domains under `domains` in the config file"
        )


def tls_context(config: Config) -> "SSLContext | None":
    if not config.tls_certificate:
        return None
    import ssl  # megabytes that the supervisor does not need otherwise

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(config.tls_certificate, config.tls_key, password=lambda: "")
    except OSError as error:
        files = " and ".join(filter(None, (config.tls_certificate, config.tls_key)))
        raise UserError(
            f"tls_certificate: cannot load {files}: {error.strerror}; the service must be able "
            "to read a PEM certificate and its unencrypted key"
        ) from None
    return context


def bind(endpoint: Endpoint) -> socket.socket:
    try:
        if endpoint.port is not None:
            family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
            return socket.create_server(endpoint, family=family, backlog=4096)
        _remove_stale(endpoint.host)
        sock = socket.socket(socket.AF_UNIX)
        sock.bind(endpoint.host)
        os.chmod(endpoint.host, 0o666)  # as open as a loopback port; its folder can narrow that
        sock.listen(4096)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise UserError(f"cannot listen on {endpoint}: {cause}") from None
    return sock


def endpoint_of(sock: socket.socket) -> Endpoint:
    name = sock.getsockname()
    return Endpoint(*name[:2]) if isinstance(name, tuple) else Endpoint(os.fsdecode(name), None)


def _remove_stale(path: str) -> None:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if stat.S_ISSOCK(os.stat(path).st_mode) and probe.connect_ex(path):
            os.unlink(path)
