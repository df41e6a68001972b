"""Which of its own verdicts the filter may learn from. The model has guards of its own."""

from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from ipaddress import ip_network

from .decision import Decision

SOURCE = "self"
SIDES = ("ham", "spam")
KEPT = 1000  # lessons; 300 gain nearly as much, and 2,000 no more
PER_ORIGIN = 50  # of them, from one client and from one sender

# A mail server in front of us that has named no client. All mail would count against it.
_NO_CLIENT = ("", "127.0.0.1", "::1")


def may_teach(decisions: Sequence[Decision]) -> bool:
    """Only a verdict that the words alone gave, and that held for every recipient."""
    verdict = decisions[0].verdict
    return verdict in SIDES and all(x.verdict == verdict and not x.signals for x in decisions)


def origin(client: str, sender: str) -> str:
    """Hashes of both. One subscriber has a whole /64 of IPv6."""
    names = [f"<{sender.lower()}>"]
    if client not in _NO_CLIENT:
        names.append(str(ip_network(f"{client}/64", strict=False)) if ":" in client else client)
    return " ".join(sha256(name.encode(errors="replace")).hexdigest()[:12] for name in names)


class Quota:
    def __init__(self, origins: Iterable[str]) -> None:
        """From those of the self-taught lessons that there are."""
        self._used = Counter(name for origin in origins for name in origin.split())

    def allows(self, origin: str) -> bool:
        return all(self._used[name] < PER_ORIGIN for name in origin.split())

    def use(self, origin: str) -> None:
        self._used.update(origin.split())
