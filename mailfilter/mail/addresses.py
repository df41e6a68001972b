"""Mail addresses: found in header fields, and spelt one way so that they can be compared."""

import re
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from unicodedata import normalize

MAX_ADDRESS = 320

_QUOTED = re.compile(r'(?<!\\)"(?:[^"\\]|\\.)*+"(?!@)|\([^()]*+\)')
_ADDRESS = re.compile(r"(?<![^\s<>,;:])[^\s<>,;:@]*+@[^\s<>,;]+")
_NEEDLESS_QUOTES = re.compile(r'^"([\w.+=-]+)"@')
_DOMAIN = re.compile(r"\w@([\w-]+(?:\.[\w-]+)+)")
# Bounce Address Tag Validation, in the forms that servers use. The tag changes every day.
_BATV = re.compile(r"(?:ms)?prvs1?=[^=@]+=|btv1==[^=@]+==")
# The Sender Rewriting Scheme, in its usual forms and in Microsoft's. Gmail has a mark of its own.
_SRS = re.compile(r"(?:srs(?:1[=+-][^=]+=[^=]+=|0)[=+-]|[^=]*\+srs=)[^=]+=[^=]+=([^=]+)=(.+)@")
_REWRITTEN = re.compile(r"srs[01][=+-]|[^=]*\+(?:srs|caf_)=")


def address_in(field: str) -> str:
    """The address in a From field, and not one that its display name or a comment holds."""
    if '"' in field or "(" in field:
        field = _QUOTED.sub("", field)
    match = _ADDRESS.search(field, field.rfind("<") + 1)
    return match[0] if match else ""


def addresses_in(field: str) -> list[str]:
    bare = _QUOTED.sub("", field) if '"' in field or "(" in field else field
    return [found for mailbox in bare.split(",") if (found := address_in(mailbox))]


def names_another(field: str) -> bool:
    """Whether a From field's display name holds an address in another domain than its own."""
    if field.count("@") < 2:
        return False
    own = domain_of(address_in(field)).lower()
    return any(domain.lower() != own for domain in _DOMAIN.findall(field))


def domain_of(address: str) -> str:
    return address.rpartition("@")[2]


def normal(address: str) -> str:
    """In lower case, with its domain in ASCII, and without a BATV tag. Takes a domain too."""
    address = address[-MAX_ADDRESS:].lower().rstrip(".")
    if not address.isascii():
        local, at, domain = normalize("NFC", address).replace("。", ".").rpartition("@")
        address = local + at + ".".join(map(_as_ascii, domain.split(".")))
    if address[:1] == '"':
        address = _NEEDLESS_QUOTES.sub(r"\1@", address)
    tag = "=" in address and _BATV.match(address)
    return address[tag.end() :] if tag else address


def is_rewritten(sender: str) -> bool:
    """Whether it names a forwarder, and not whoever wrote the message."""
    return bool(_REWRITTEN.match(sender))


def before_forwarding(sender: str) -> str:
    """The address that a forwarder has rewritten by SRS into its own domain, if this is such."""
    match = _SRS.match(sender)
    return f"{match[2]}@{match[1]}" if match else ""


def without_extension(address: str, delimiters: str) -> str:
    local, at, domain = address.rpartition("@")
    for delimiter in delimiters:
        local = local.partition(delimiter)[0] or local
    return local + at + domain


@lru_cache(maxsize=1024)
def patterns(address: str, delimiters: str = "+") -> tuple[str, ...]:
    """What a list may hold for a normal address, the most exact first."""
    domain = domain_of(address)
    parents = [domain[at:] for at, character in enumerate(domain) if character == "."]
    return tuple(dict.fromkeys([address, without_extension(address, delimiters), domain, *parents]))


def as_unicode(domain: str) -> str:
    with suppress(UnicodeError):
        labels = domain.split(".")
        return ".".join(x[4:].encode().decode("punycode") if x[:4] == "xn--" else x for x in labels)
    return domain


class Domains:
    """Some domains, each with its subdomains if it starts with a dot."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = {normal(name) for name in names}
        self._parents = tuple(name for name in self.names if name.startswith("."))

    def __contains__(self, address: str) -> bool:
        """Takes a normal address."""
        domain = domain_of(address)
        return domain in self.names or domain.endswith(self._parents)


# Not the standard library's "idna", whose old rules turn faß.example into fass.example.
def _as_ascii(label: str) -> str:
    return label if label.isascii() else "xn--" + label.encode("punycode").decode()
