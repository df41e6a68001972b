"""Listening sockets."""

import os
import socket
import stat
from contextlib import suppress

from ..config.network import Endpoint
from ..errors import UserError

BACKLOG = 4096


def bind(endpoint: Endpoint) -> socket.socket:
    try:
        if endpoint.port is not None:
            family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
            return socket.create_server(endpoint, family=family, backlog=BACKLOG)
        _remove_stale(endpoint.host)
        sock = socket.socket(socket.AF_UNIX)
        sock.bind(endpoint.host)
        os.chmod(endpoint.host, 0o666)  # as open as a loopback port; its folder can narrow that
        sock.listen(BACKLOG)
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
