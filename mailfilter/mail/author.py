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
    every = _FROM.findall(top.header)[:MAX_AUTHORS] if field else []
    found = (
        normal(x) for each in every for x in addresses_in(each[-2000:].decode(errors="replace"))
    )
    address, *others = list(dict.fromkeys(found))[:MAX_AUTHORS] or [""]
    name = field.rpartition(b"<")[0] or (
        field.partition(b"(")[2].rstrip(b") ") if address else field
    )
    listed = _ID.search(fields.get(b"list-id", b"")) if not _discussed(top) else None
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


def _discussed(top: Part) -> bool:
    """Whether anyone may write to its list, so that one spam says nothing of the rest."""
    marks = b"list-post", b"x-beenthere", b"mailing-list", b"x-mailing-list", b"x-loop"
    return b"list-id" in top.fields and any(
        top.field(x)[:2].upper() not in (b"", b"NO") for x in marks
    )


def id_hashes(field: bytes) -> list[int]:
    """Of the last few Message-IDs in it."""
    return [xxh3_64_intdigest(x) >> 1 for x in _ID.findall(field)[-MAX_PARENTS:]]
