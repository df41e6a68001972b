"""The header fields that we put on top of a message."""

import re
import time
from email.utils import formatdate
from functools import lru_cache

from msgspec.structs import astuple

from ..judging.decision import Decision
from ..mail.envelope import Client
from ..mail.headers import Field
from ..safe import field

_NOT_IN_NAME = re.compile(r"[^\w.:\[\]-]", re.A)


def fields(message_id: str, decision: Decision, watch: bool = False) -> list[Field]:
    """SpamAssassin's shape, so that existing Sieve rules work, unless we only watch."""
    _, signals, score, required, verdict, label, _, reason = astuple(decision)
    status = f"{'Yes' if verdict == 'spam' else 'No'}, score={score:.2f} required={required:.2f}"
    status += f" verdict={verdict} reason={reason}" if reason else f" verdict={verdict}"
    found = [(b"X-Spam-Flag", b"YES")] if verdict == "spam" and not watch else []
    found.append((b"X-Mailfilter-Status" if watch else b"X-Spam-Status", status.encode()))
    if signals:
        found.append((b"X-Mailfilter-Signals", ", ".join(x.name for x in signals).encode()))
    if verdict not in ("untrained", "unscored"):
        found.append((b"X-Mailfilter-Label", field(label).encode()))
    return [*found, (b"X-Mailfilter-Id", message_id.encode())]


def received(message_id: str, client: Client, hostname: str) -> Field:
    """It comes last: a message that starts with white space can only add to this field."""
    origin = f"[{'IPv6:' * (':' in client.address)}{client.address}]" if client.address else "local"
    return b"Received", (
        f"from {_NOT_IN_NAME.sub('_', client.helo) or 'unknown'} ({origin})\r\n"
        f"\tby {hostname} (mailfilter) with {client.protocol} id {message_id};\r\n"
        f"\t{_date(int(time.time()))}"
    ).encode()


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)
