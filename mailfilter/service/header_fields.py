"""The header fields that we put on top of a message."""

import re
import time
from email.utils import formatdate
from functools import lru_cache

from ..judging.decision import Decision
from ..mail.envelope import Client
from ..mail.headers import Field
from ..safe import field

_NOT_IN_NAME = re.compile(r"[^\w.:\[\]-]", re.A)


def fields(message_id: str, decision: Decision, watch: bool = False) -> list[Field]:
    """SpamAssassin's shape, so that existing Sieve rules work, unless we only watch."""
    signals, verdict, label = decision.signals, decision.verdict, decision.label
    line = status(decision, f"{decision.score:.2f}", f"{decision.required:.2f}")
    found = [(b"X-Spam-Flag", b"YES")] if verdict == "spam" and not watch else []
    found.append((b"X-Mailfilter-Status" if watch else b"X-Spam-Status", line))
    if signals:
        found.append((b"X-Mailfilter-Signals", ", ".join(x.name for x in signals).encode()))
    if verdict not in ("untrained", "unscored"):
        found.append((b"X-Mailfilter-Label", field(label).encode()))
    return [*found, (b"X-Mailfilter-Id", message_id.encode())]


def status(decision: Decision, score: str, required: str) -> bytes:
    flag, verdict = "Yes" if decision.verdict == "spam" else "No", decision.verdict
    reason = f" reason={decision.reason}" if decision.reason else ""
    return f"{flag}, score={score} required={required} verdict={verdict}{reason}".encode()


def received(message_id: str, client: Client, hostname: str) -> Field:
    """It comes last: a message that starts with white space can only add to this field."""
    address = f"IPv6:{client.address}" if ":" in client.address else client.address
    origin = f"[{address}]" if address else "local"
    return b"Received", (
        f"from {_NOT_IN_NAME.sub('_', client.helo) or 'unknown'} ({origin})\r\n"
        f"\tby {hostname} (mailfilter) with {client.protocol} id {message_id};\r\n"
        f"\t{_date(int(time.time()))}"
    ).encode()


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)
