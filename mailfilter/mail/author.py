"""Who a message says it is from, and what it answers. None of it is proven."""

import re

from msgspec import Struct
from xxhash import xxh3_64_intdigest

from .addresses import addresses_in, normal
from .charsets import decode_words
from .mime import Part

MAX_AUTHORS, MAX_PARENTS = 5, 6

_ID = re.compile(rb"<([^<>\s]{1,300})>")
_FROM = re.compile(rb"\nfrom *:(.*)", re.I)


class Author(Struct, frozen=True, omit_defaults=True):
    address: str = ""
    others: tuple[str, ...] = ()  # where From has several, readers differ in which they show
    name: str = ""
    newsletter: str = ""  # the List-Id of a list that only its owner writes to
    parents: tuple[int, ...] = ()  # hashes of the Message-IDs that it refers to
    bulk: bool = False
    forged: bool = False  # we have found it so


def read_author(top: Part, delivered: bool) -> Author:
    fields = top.fields
    field = fields.get(b"from", b"")
    address, *others = _addresses(top) or [""]
    name = field.rpartition(b"<")[0] or (
        field.partition(b"(")[2].rstrip(b") ") if address else field
    )
    listed = b"list-id" in fields and not _discussed(top) and _ID.search(fields[b"list-id"])
    newsletter = listed[1].decode(errors="replace").lower() if listed else ""
    earlier = fields.get(b"references", b"") + fields.get(b"in-reply-to", b"")
    return Author(
        address,
        tuple(others),
        decode_words(name[:200]).decode(errors="replace").strip(' \t"'),
        newsletter,
        tuple(dict.fromkeys(id_hashes(earlier))) if earlier else (),
        b"list-id" in fields or b"list-unsubscribe" in fields,
        delivered and b"unauthenticated" in fields.get(b"x-mailfilter-signals", b""),
    )


def _addresses(top: Part) -> list[str]:
    if not (first := top.fields.get(b"from")):
        return []
    alone = len(first) < 2000 and top.lower.count(b"\nfrom") == 1
    fields = [first] if alone else _FROM.findall(top.header)[:MAX_AUTHORS]
    found = [
        normal(x) for each in fields for x in addresses_in(each[-2000:].decode(errors="replace"))
    ]
    return list(dict.fromkeys(found))[:MAX_AUTHORS] if len(found) > 1 else found


def _discussed(top: Part) -> bool:
    """Whether anyone may write to its list, so that one spam says nothing of the rest."""
    marks = b"list-post", b"x-beenthere", b"mailing-list", b"x-mailing-list", b"x-loop"
    return any(top.field(x)[:2].upper() not in (b"", b"NO") for x in marks)


def id_hashes(field: bytes) -> list[int]:
    """Of the last few Message-IDs in it."""
    return [xxh3_64_intdigest(x) >> 1 for x in _ID.findall(field)[-MAX_PARENTS:]]
