"""Reads a message's parts, and the containers among them, within one budget."""

import re
from collections.abc import Iterable
from time import monotonic
from typing import TYPE_CHECKING

from . import containers
from .calendars import calendar_text
from .charsets import decode_words, is_unnamed, to_utf8
from .formats import Format, format_of
from .links import host
from .mime import Part, Walk, plain, read_part
from .sandbox import Sandbox
from .transfer import UUENCODED, from_uuencode

if TYPE_CHECKING:
    from .html.page import Page

MAX_TEXT = 400_000  # bytes of text and HTML, not counting the images within that
MAX_HTML = 8 * 2**20  # counting them
MAX_CONTAINERS, MAX_CONTAINER = 6, 16 * 2**20
MAX_PAGES = 20
OWN_SECONDS = 0.05  # for a message's pages; then they go to the sandbox, which reads them alike
LITTLE = 500  # characters; a message with fewer has its PDF read

_DECLARED = re.compile(
    rb"""<(?:meta\s[^<>]*?charset|\?xml\s[^<>]*?encoding)\s*=["'\s]*([\w:.-]+)""", re.I
)
_EMBEDDED = re.compile(rb";base64,\s*+(?:[A-Za-z0-9+/=%]{40,}+\s*+)+")
# What goes from a page that is too long: space, comments, and images in whatever form.
_FILLER = re.compile(
    rb"\s{20,}+|<!--[^-]*+(?:-(?!-!?>)[^-]*+)*(?:--!?>)?"
    rb"""|data:(?:(?<="data:)[^"]*+|(?<='data:)[^']*+|(?<=\(data:)[^)]*+)"""
)
_UNCLOSED_SCRIPT = re.compile(rb"<script[^<>]*/>")
_SOFT_BREAK = re.compile(rb" \r?\n>*+ ?")
_ARMOUR = re.compile(
    rb"-----BEGIN PGP [A-Z ,/0-9]{1,30}-----[ \t]*\n(?:[A-Za-z]{4,9}: [^\n]{0,80}\n){0,4}"
    rb"(?:\s*+(?:[A-Za-z0-9+/=]{40,}+[ \t]*\n)*"
    rb"(?:[A-Za-z0-9+/=]++\s*+){0,2}-----END PGP [A-Z ,/0-9]{1,30}-----"
    rb"|\s*+(?:[A-Za-z0-9+/=]{40,}+\n?)+)?"
)


class Body:
    def __init__(self, parts: Iterable[Part], sandbox: Sandbox) -> None:
        self.hosts: dict[str, None] = {}  # that links lead to and images come from, in order
        self.named_links: list[tuple[str, str]] = []
        self.hidden = self.images = 0
        self._texts: list[str] = []
        self._pdfs: list[Part] = []
        self._sandbox, self._seconds = sandbox, OWN_SECONDS
        self._room, self._containers, self._pages = MAX_TEXT, MAX_CONTAINERS, MAX_PAGES
        self._read(parts)
        for part in self._pdfs:
            if len("".join(self.text[: 50 * LITTLE].split())) < LITTLE:
                self._add(self._open(part, "pdf"))

    @property
    def text(self) -> str:
        return "\n".join(self._texts)

    def _read(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if part.type.startswith(b"message/") and b"subject" in part.fields:
                self._add(decode_words(part.fields[b"subject"]))
                continue
            if self._room <= 0:
                return
            kind = format_of(part, part.filename(), is_body=not self._texts)
            if kind == "text":
                self._read_text(part)
            elif kind == "html":
                self._read_html(part)
            elif kind == "calendar":
                text = calendar_text(part.content(self._room))
                self._add(to_utf8(text, part.parameter(b"charset")))
            elif kind == "pdf":
                self._pdfs.append(part)
            elif kind == "message":
                self._containers -= 1
                entity = part.content(self._room * 4) if self._containers >= 0 else b""
                self._read(Walk().leaves(plain(entity, b"message/rfc822")))
            elif kind == "other":
                self.images += part.type.startswith(b"image/")
            elif entity := self._open(part, kind):
                self._read(Walk().leaves(read_part(entity, 0, len(entity))))

    def _open(self, part: Part, kind: Format) -> bytes:
        self._containers -= 1
        if self._containers < 0 or part.end - part.start > MAX_CONTAINER:
            return b""
        return self._sandbox.run(_OPENERS[kind], part.content(MAX_CONTAINER), bytes) or b""

    def _read_text(self, part: Part) -> None:
        data = part.content(self._room)
        text, files = to_utf8(data, part.parameter(b"charset")), []
        if part.parameter(b"delsp").lower() == b"yes":  # RFC 3676 §4.2
            text = _SOFT_BREAK.sub(b"", text)
        if text.find(b"\r") >= 0:
            text = b"\n".join(text.splitlines())
        if text.find(b"-----BEGIN PGP") >= 0:
            text = _ARMOUR.sub(b"", text)
        if text.find(b"begin ") >= 0 and (text.find(b"\nM") >= 0 or text.find(b"\n`\n") >= 0):
            files = [
                plain(from_uuencode(x)) for _, x in UUENCODED.findall(text)[: self._containers]
            ]
            text = UUENCODED.sub(rb"\1", text) if files else text
            self._containers = max(0, self._containers - len(files))
        self._add(text, len(data))
        self._read(files)

    def _read_html(self, part: Part) -> None:
        data, charset = part.content(MAX_HTML), part.parameter(b"charset")
        if data.find(b";base64,") >= 0:
            data = _EMBEDDED.sub(b";base64,", data)
        if len(data) > self._room:
            data = _FILLER.sub(lambda match: b" " if match[0].isspace() else b"", data, 10_000)
        if part.type != b"text/html" and data.startswith(b"<?xml"):
            data = _UNCLOSED_SCRIPT.sub(b"", data)  # which in HTML would take all that follows
        if is_unnamed(charset) and (own := _DECLARED.search(data, 0, 8000)):
            # What could be read as ASCII is not UTF-16, whatever it says.
            charset = b"" if own[1].lower().startswith(b"utf-16") else own[1]
        shown = self._render(html := to_utf8(data[: self._room], charset))
        self._room -= len(html)
        self._texts.append(shown.text.replace("\r", ""))
        self.hosts |= dict.fromkeys(filter(None, map(host, dict.fromkeys(shown.links))))
        self.named_links += shown.named_links
        self.hidden += shown.hidden
        self.images += shown.images

    def _render(self, html: bytes) -> "Page":
        from .html.bounds import Clock, TooSlowError, is_light
        from .html.page import Page, read_page, strip_tags

        self._pages -= 1
        if self._pages < 0:
            return strip_tags(html)
        if self._seconds > 0 and is_light(html):
            started = monotonic()
            try:
                return read_page(html, Clock(self._seconds))
            except TooSlowError:
                pass
            finally:
                self._seconds -= monotonic() - started
        return self._sandbox.run(read_page, html, Page) or strip_tags(html)

    def _add(self, text: bytes, cost: int = 0) -> None:
        self._room -= cost or len(text)
        self._texts.append(text.decode(errors="replace").replace("\r", ""))


_OPENERS = {
    "pdf": containers.pdf_text,
    "tnef": containers.tnef_content,
    "s/mime": containers.signed_content,
}
