"""The open connections of one process: who gets in, and their deadlines."""

import resource
from collections import Counter
from time import monotonic
from typing import Protocol

from .. import log
from ..config.schema import Limits

# Descriptors. With none left, a client could not even be told to try again.
RESERVED = 300  # for the store, the sandbox, the DNS and metrics
PER_CONNECTION = 4  # itself, the upstream, and a large message's file and its map
WARN_SECONDS = 60.0
TRANSACTION_SECONDS = 60  # for which one that has begun a message counts as busy


class Connection(Protocol):
    deadline: float
    progressed: float  # when it connected, or last completed a message

    @property
    def in_transaction(self) -> bool: ...

    @property
    def waiting(self) -> bool:
        """For the client, and not for the upstream or for ourselves."""

    @property
    def connected(self) -> bool: ...
    def park(self, now: float) -> None: ...
    def hang_up(self, last_words: bytes = b"") -> None: ...


class Connections:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._warned = limits, -WARN_SECONDS
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        room = max(descriptors - RESERVED, descriptors // 4) // PER_CONNECTION
        self._most = min(limits.connections, room)
        self._advice = "limits.connections" if room >= limits.connections else "LimitNOFILE"
        self._open: dict[Connection, str | None] = {}  # and the address that each counts against
        self._per_client: Counter[str | None] = Counter()

    def __len__(self) -> int:
        return len(self._open)

    def admit(self, connection: Connection, address: str | None) -> None:
        """Without an address, it counts against the total only."""
        if address and self._per_client[address] >= self._limits.connections_per_client:
            connection.hang_up(b"421 4.7.0 Too many connections from your address\r\n")
            return
        if connection not in self._open and len(self) >= self._most:
            if monotonic() > self._warned + WARN_SECONDS:
                self._warned = monotonic()
                log.warning(f"all {self._most:,} connections are taken; raise {self._advice}")
            # The client that has been idle longest makes room, so idlers lock nobody out.
            idlers = [other for other in self._open if other.waiting and other.connected]
            leaving = min(idlers, key=_idle_since, default=connection)
            leaving.hang_up(b"421 4.3.2 Too many connections\r\n")
        self._open[connection] = address
        self._per_client[address] += bool(address)

    def release(self, connection: Connection) -> None:
        if address := self._open.pop(connection, None):
            self._per_client[address] -= 1
            if not self._per_client[address]:
                del self._per_client[address]

    def sweep(self) -> None:
        now = monotonic()
        for connection in list(self._open):
            if now > connection.deadline:
                connection.hang_up(b"421 4.4.2 Timeout\r\n")
            elif connection.in_transaction and connection.waiting:
                connection.park(now)

    def dismiss(self, in_transaction_too: bool) -> None:
        """Send waiting clients away. A message that is going upstream always gets its answer."""
        for connection in list(self._open):
            if connection.waiting and (in_transaction_too or not connection.in_transaction):
                connection.hang_up(b"421 4.3.2 Shutting down\r\n")


def _idle_since(connection: Connection) -> float:
    return connection.progressed + (TRANSACTION_SECONDS if connection.in_transaction else 0)
