"""What DKIM, SPF and DMARC say of a message's addresses, and how far another server's word goes."""

import re
from collections.abc import Collection
from typing import Literal, NamedTuple

from .addresses import before_forwarding, domain_of, normal
from .links import registered_domain
from .mime import Part

# Between the last two and `fail`: the message says that it came by way of a list or a forwarder,
# which breaks authentication. It is `relayed` if that one is authenticated in turn.
Status = Literal["pass", "unknown", "relayed", "doubtful", "fail"]

_RESULTS = re.compile(r"\nauthentication-results *:(.{0,4000})")
_NO_RESULT = re.compile(r'"(?:[^"\\]|\\.)*+"|\((?:[^()\\]|\\.|\([^()]*+\))*+\)')
_HOST = re.compile(r"([\w.-]++)[>?]")
_PAIR = re.compile(r"([\w.-]++)\s*+=\s*+(\S*)")


class Authentication(NamedTuple):
    author: Status = "unknown"  # the address in From
    sender: Status = "unknown"  # on the envelope


UNKNOWN = Authentication()


class Checks(NamedTuple):
    """Results, in RFC 8601's words. An empty one has not been had."""

    signers: frozenset[str] = frozenset()  # the domains of the DKIM signatures that hold
    spf: str = ""
    dmarc: str = ""


def aligned(domain: str, other: str, strict: bool = False) -> bool:
    """RFC 7489 §3.1."""
    return domain == other or (not strict and registered_domain(domain) == registered_domain(other))


def reported(top: Part, servers: Collection[str], author: str, sender: str) -> Checks:
    """From the Authentication-Results of these servers. The topmost of a method counts."""
    signers, found = set(), dict[str, str]()
    for field in _RESULTS.findall(top.header.decode(errors="replace").lower())[:10]:
        server, *results = _NO_RESULT.sub(_unquoted, field).split(";")
        if next(iter(server.split()), "") not in servers:
            continue
        had_dkim = "dkim" in found
        for pairs in filter(None, map(_PAIR.findall, results)):
            (method, result), about = (
                pairs[0],
                {name: domain_of(normal(x)) for name, x in pairs[1:]},
            )
            if method == "dkim" and result == "pass" and not had_dkim:
                signers.add(about.get("header.d") or about.get("header.i", ""))
            wanted = {"spf": ("smtp.mailfrom", sender), "dmarc": ("header.from", author)}
            name, address = wanted.get(method, ("", ""))
            if about.get(name, "") == domain_of(address) or (
                method == "dmarc" and name not in about
            ):
                found.setdefault(method, result)
    dmarc, domain = found.get("dmarc", ""), domain_of(author)
    proven = signers | {domain_of(sender)} if found.get("spf") == "pass" else signers
    if dmarc not in ("pass", "fail") and any(aligned(domain, other) for other in proven):
        dmarc = "pass"
    return Checks(frozenset(signers), found.get("spf", ""), dmarc)


def conclude(checks: Checks, top: Part, sender: str) -> Authentication:
    signed = any(aligned(domain_of(sender), signer) for signer in checks.signers)
    envelope: Status = "fail" if checks.spf in ("fail", "softfail") else "unknown"
    envelope = "pass" if signed or checks.spf == "pass" else envelope
    if checks.dmarc != "fail":
        return Authentication("pass" if checks.dmarc == "pass" else "unknown", envelope)
    lists = b" ".join(map(top.field, (b"list-id", b"list-post"))).decode(errors="replace")[:500]
    forwarded = before_forwarding(sender)
    if not (lists.strip() or forwarded or top.field(b"resent-from")):
        return Authentication("fail", envelope)
    its_own = forwarded or any(aligned(domain_of(sender), x) for x in _HOST.findall(lists.lower()))
    return Authentication("relayed" if envelope == "pass" and its_own else "doubtful", envelope)


def _unquoted(match: re.Match[str]) -> str:
    """A sender chooses what stands in comments and quotes, so it must not pass for a result."""
    return re.sub(r"[^\w.@-]", "_", match[0][1:-1]) if match[0][0] == '"' else " "
