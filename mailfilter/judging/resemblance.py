"""Domains and names that are made to pass for others."""

import re
from collections.abc import Iterator
from functools import lru_cache
from unicodedata import normalize

from xxhash import xxh3_64_hexdigest

from ..mail.addresses import as_unicode
from ..mail.links import registered_domain
from ..mail.lookalikes import skeleton

# A slip of one letter counts from this length on. Shorter names have too many honest neighbours,
# as gmail has in ymail and email.
TYPO_FROM = 6
ROOM = 20_000  # characters of each owner's latest domains: about 1,000

_ALIKE = (("rn", "m"), ("vv", "w"), ("cl", "d"))
_FOLDED = str.maketrans("01i5", "olls", "-")
_ACCENT = re.compile("[\u0300-\u036f]")
_TITLE = re.compile(r"\(| [-–|] ")
_ROLES = set(
    """accounts admin billing customer desk help info mail marketing news newsletter no
    notifications office reply sales service services support team the""".split()
)
_WORD = re.compile(r"[^\W\d_]{2,}")


class KnownDomains:
    """For each owner one string, with a line for each: its shape, and the domain."""

    def __init__(self) -> None:
        self._lines: dict[str, str] = {}
        self._waiting: dict[str, dict[str, None]] = {}  # shaped only once the owner gets mail

    def add(self, owner: str, domain: str) -> None:
        self._waiting.setdefault(owner, {})[domain] = None

    def imitated(self, owner: str, domain: str) -> Iterator[str]:
        """Those that it resembles, unless it is one of them."""
        if waiting := self._waiting.pop(owner, None):
            latest = map(registered_domain, list(waiting)[-ROOM // 10 :])
            lines = [*self._lines.get(owner, "").split("\n"), *(f"{shape(x)} {x}" for x in latest)]
            self._lines[owner] = "\n".join(dict.fromkeys(lines))[-ROOM:] + "\n"
        if not (known := self._lines.get(owner)):
            return
        domain = registered_domain(domain)
        if f" {domain}\n" in known:
            return
        # One slip leaves the start or the end of a name whole.
        own = shape(domain)
        half = (len(own) - 1) // 2
        for piece in (
            (f"\n{own[:half]}", f"{own[-half:]} ") if len(own) >= TYPO_FROM else (f"\n{own} ",)
        ):
            at = 0
            while (at := known.find(piece, at) + 1) > 0:
                line = known[known.rfind("\n", 0, at) + 1 : known.find("\n", at)]
                other, _, name = line.partition(" ")
                if resembles(own, other):
                    yield name


@lru_cache(maxsize=4096)
def shape(domain: str) -> str:
    """A registered domain's own label, as the eye takes it."""
    label = as_unicode(domain.partition(".")[0])
    if not label.isascii():
        label = _ACCENT.sub("", normalize("NFKD", skeleton(label))).lower()
    for pair, letter in _ALIKE:
        label = label.replace(pair, letter)
    return label.translate(_FOLDED)


def resembles(one: str, other: str) -> bool:
    """Of two shapes: the same, or one letter added, dropped, changed or swapped with the next."""
    if one == other or min(len(one), len(other)) < TYPO_FROM or abs(len(one) - len(other)) > 1:
        return one == other
    at = next((n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), len(one))
    a, b = one[at:], other[at:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[1::-1] == b[:2] and a[2:] == b[2:])


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """A hash that is the same in any order and disguise. Empty unless it is a person's name."""
    words = _WORD.findall(
        _ACCENT.sub("", normalize("NFKD", skeleton(_TITLE.split(name)[0]))).lower()
    )
    return (
        xxh3_64_hexdigest(" ".join(sorted(words)).encode())
        if len(words) > 1 and _ROLES.isdisjoint(words)
        else ""
    )
