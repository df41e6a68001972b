"""The text that a page shows, and where its links lead. When in doubt, text is visible.

Only the elements around some text are styled: most of a newsletter's are empty scaffolding.
"""

import re
from html import unescape
from typing import NamedTuple

from msgspec import Struct
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from .bounds import Clock
from .cascade import DISPLAY, Cascade
from .looks import Look

MAX_LINKS = 100

_UNRENDERED = set(
    """head title style script template iframe noembed noframes datalist audio video canvas desc
    metadata defs""".split()
)
_TARGETS = {"a": "href", "area": "href", "form": "action", "img": "src", "iframe": "src"}
_DOCTYPE = re.compile(rb"\s*<!doctype", re.I)
_TAG = re.compile(rb"<[/!a-zA-Z][^<>]*+>")


class Page(Struct):
    text: str = ""
    links: list[str] = []  # and the addresses of images
    named_links: list[tuple[str, str]] = []  # the text and the target, where the text has a dot
    hidden: int = 0  # words
    images: int = 0


class _Element(NamedTuple):
    look: Look | None  # None for what is no content, such as a script
    block: int  # the nearest element around it that parts words
    link: str


def read_page(html: bytes, clock: Clock | None = None) -> Page:
    """From UTF-8. Its time and memory are bounded only for what `bounds.is_light` passes."""
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    element = _Elements(Cascade(tree, not _DOCTYPE.match(html), clock or Clock())).of
    page, pieces = Page(), list[str]()
    block, in_word = 0, False
    for node in tree.root.traverse(include_text=True) if tree.root else ():
        tag = node.tag
        if tag == "-text":
            text = node.text_content or " "
            if not in_word and text.isspace():
                continue
            look, own_block, link = element(node.parent)
            if look and (look.shown or (text.isspace() and not look.gone and look.font)):
                pieces += " " * (in_word and own_block != block), text
                block, in_word = own_block, not text[-1].isspace()
                if link and "." in text and len(page.named_links) < MAX_LINKS:
                    page.named_links.append((text[:300], link))
            elif look:
                page.hidden += sum(map(str.isalpha, text.split()))
            continue
        if in_word and tag in DISPLAY and element(node).block == node.mem_id:
            pieces.append(" ")
            in_word = False
        if tag == "input" and node.attrs.get("type") in ("submit", "button", "text"):
            look = element(node).look
            pieces.append(f"{node.attrs.get('value') or ''} " * bool(look and look.shown))
        elif tag in _TARGETS:
            page.images += tag == "img"
            if len(page.links) < MAX_LINKS and (target := node.attrs.get(_TARGETS[tag])):
                page.links.append(target[:300])
    page.text = "".join(pieces)
    return page


def strip_tags(html: bytes) -> Page:
    """For a page that the parser gave up on, which must not keep its words from us that way."""
    return Page(unescape(_TAG.sub(b" ", html).decode(errors="replace")))


class _Elements:
    def __init__(self, cascade: Cascade) -> None:
        self._styled, self._root = cascade.styled, cascade.root
        self._known: dict[int, _Element] = {}

    def of(self, node: LexborNode | None) -> _Element:
        known, unknown = self._known, []
        while node is not None and (found := known.get(node.mem_id)) is None:
            unknown.append(node)
            node = node.parent
        if node is None or found is None:
            found = _Element(self._root, 0, "")
        for node in reversed(unknown):
            tag = node.tag or ""
            if found.look is None or tag in _UNRENDERED:
                found = _Element(None, found.block, "")
            elif tag[0] != "-":
                attributes = node.attributes
                look, display = self._styled(found.look, node, tag, attributes)
                if tag == "details" and "open" not in attributes:
                    look = look._replace(folded=True, shown=False)
                joins = look.gone or display in ("inline", "contents")
                joins |= display == "inline-block" and tag == "span"  # as parts of a word can be
                link = (tag == "a" and attributes.get("href")) or found.link
                found = _Element(look, found.block if joins else node.mem_id, link[:300])
            known[node.mem_id] = found
        return found
