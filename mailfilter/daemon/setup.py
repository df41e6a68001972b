"""What the supervisor hands to a worker."""

import socket
from typing import TYPE_CHECKING, NamedTuple

from ..config import Config

if TYPE_CHECKING:
    from ssl import SSLContext


class Setup(NamedTuple):
    config: Config
    from_file: bool
    tls: "SSLContext | None"
    sockets: dict[str, list[socket.socket]]  # by protocol
    metrics: socket.socket | None
    web: socket.socket | None
    node: str  # this daemon's name in `status`
