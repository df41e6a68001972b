"""The header fields that we put on top of a message."""

import time
from email.utils import formatdate
from functools import lru_cache

from msgspec.structs import astuple

from ..judging.decision import Decision
from ..mail.envelope import Client
from ..safe import field


def fields(message_id: str, decision: Decision, client: Client, hostname: str) -> bytes:
    """SpamAssassin's shape, so that existing Sieve rules work."""
    _, signals, score, required, verdict, label, _, reason = astuple(decision)
    lines = "X-Spam-Flag: YES\r\nX-Spam-Status: Yes" if verdict == "spam" else "X-Spam-Status: No"
    lines += f", score={score:.2f} required={required:.2f} verdict={verdict}"
    lines += f" reason={reason}\r\n" if reason else "\r\n"
    if signals:
        lines += f"X-Mailfilter-Signals: {', '.join(signal.name for signal in signals)}\r\n"
    if verdict not in ("untrained", "unscored"):
        lines += f"X-Mailfilter-Label: {field(label)}\r\n"
    origin = f"[{'IPv6:' * (':' in client.address)}{client.address}]" if client.address else "local"
    # Received comes last: a message that starts with white space can only add to that field.
    return (
        f"{lines}X-Mailfilter-Id: {message_id}\r\n"
        f"Received: from {client.helo or 'unknown'} ({origin})\r\n"
        f"\tby {hostname} (mailfilter) with {client.protocol} id {message_id};\r\n"
        f"\t{_date(int(time.time()))}\r\n"
    ).encode()


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, localtime=True)
