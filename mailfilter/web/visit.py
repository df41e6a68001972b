"""What a page's function is given, and what it answers."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, TypeVar
from urllib.parse import urlencode

from ..errors import UserError
from ..service.site import Site

T = TypeVar("T")
ROWS = 50  # to a page


@dataclass
class Session:
    """What is remembered between pages. It may be lost at any time."""

    notice: "Done | None" = None
    kept: dict[str, Any] = field(default_factory=dict)


@dataclass
class Visit:
    site: Site
    user: str  # empty for the administrator
    ticket: str
    session: Session
    path: str
    fields: Mapping[str, Sequence[str]]  # from the path, and the query or the form
    upload: bytes = b""

    def __getitem__(self, name: str) -> str:
        return next(iter(self.fields.get(name, ())), "").strip()

    def number(self, name: str, default: int = 0) -> int:
        if (text := self[name]) and not (text.isdecimal() and len(text) < 16):
            raise UserError(f"{name}: {text[:40]!r} is not a number")
        return int(text or default)

    def choice(self, name: str, *choices: str) -> str:
        if self[name] not in choices:
            raise UserError(f"{name}: choose from {', '.join(filter(None, choices))}")
        return self[name]

    @property
    def source(self) -> str:
        """Of the lessons and list entries that it makes."""
        return f"web:{self.user}" if self.user else "web"

    def page_of(self, rows: Iterable[T], key: Callable[[T], object]) -> tuple[list[T], str]:
        """The first rows, and if there are more, where the next page is."""
        shown = list(islice(rows, ROWS + 1))
        if len(shown) <= ROWS:
            return shown, ""
        query = {name: self[name] for name in self.fields if self[name]}
        return shown[:ROWS], f"{self.path}?{urlencode(query | {'below': key(shown[ROWS - 1])})}"

    def page_at(self, rows: Sequence[T]) -> tuple[list[T], str]:
        """The same, of a list that is all there."""
        start = self.number("below")
        return self.page_of(rows[start:], lambda _: start + ROWS)


# What users are told, as the cause names the site's files and servers.
STORE_TROUBLE = "The filter's store cannot be used just now. Try again in a while."


class Page(NamedTuple):
    template: str
    values: dict[str, Any]


class Done(NamedTuple):
    """A change has been made. It is recorded, and the visitor is sent on."""

    to: str
    notice: str = ""
    changes: Sequence[tuple[str, str]] = ()  # what was done, and to what
    problems: Sequence[str] = ()
    ticket: str | None = None  # of a new session; empty to end this one
