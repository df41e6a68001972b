"""DKIM signatures. They are verified in the sandbox: dkimpy's time can grow quadratically."""

import re
from contextlib import suppress

from msgspec import msgpack

from .addresses import normal
from .mime import Part

MAX_SIGNATURES = 10

_FIELD = re.compile(r"\ndkim-signature *:(.*)")
_NAME = re.compile(r"(?=.{,230}$)[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})+")
_TAG = re.compile(r"(?:^|;)\s*+(\w+)\s*+=([^;]*)")


def tags(text: str) -> dict[str, str]:
    """RFC 6376 §3.2, which DMARC uses too."""
    return {name: value.strip() for name, value in _TAG.findall(text.lower())}


def key_names(top: Part) -> dict[str, str]:
    """Where each signature's key is in the DNS, and its domain."""
    fields = _FIELD.findall(top.header.decode("latin-1").lower())[:MAX_SIGNATURES]
    found = (x for x in map(tags, fields) if _NAME.fullmatch(f"{x.get('s', '')}.{x.get('d', '')}"))
    return {f"{x['s']}._domainkey.{x['d']}.": normal(x["d"]) for x in found}


def verified(request: bytes) -> dict[str, bool]:
    """Takes the keys by name, and the message. Gives the names of those whose signature holds,
    and whether it covers the whole body: to a part, anyone can add their own (§8.2)."""
    import dkim

    keys, raw = msgpack.decode(request, type=tuple[dict[str, bytes], bytes])
    asked, good = [], dict[str, bool]()
    try:
        message = dkim.DKIM(raw)
    except (dkim.DKIMException, IndexError):  # or a forger could turn "fail" into "unknown"
        return good

    def look_up(name: bytes, timeout: float) -> bytes | None:
        asked.append(name.decode("latin-1").lower())
        return keys.get(asked[-1])

    for number in range(MAX_SIGNATURES):
        with suppress(dkim.DKIMException, ValueError, LookupError, TypeError):
            if message.verify(number, look_up):
                good[asked[-1]] = good.get(asked[-1]) or b"l" not in message.signature_fields
    return good
