"""The text that a page shows, and where its links lead. When in doubt, text is visible."""

import re
from collections.abc import Sequence
from html import unescape

from msgspec import Struct
from selectolax.lexbor import LexborDocumentOptions, LexborHTMLParser, LexborNode

from ..text import BACK, FRONT, squeeze
from .bounds import Clock
from .cascade import DISPLAY, Cascade

MAX_LINKS = 100
MAX_HIDDEN = 6000  # characters whose words are counted: about a thousand
STEP = 48  # nodes that are read before asking whether that is enough

_TARGETS = {"a": "href", "area": "href", "form": "action", "img": "src", "iframe": "src"}
_DOCTYPE = re.compile(rb"\s*<!doctype", re.I)
_TAG = re.compile(rb"<[/!a-zA-Z][^<>]*+>")


class Page(Struct):
    text: str = ""
    links: list[str] = []  # and the addresses of images
    named_links: list[tuple[str, str]] = []  # the text and the target, where the text has a dot
    hidden: int = 0  # words, among the text
    images: int = 0


def read_page(html: bytes, clock: Clock | None = None, whole: bool = False) -> Page:
    """From UTF-8. Its time and memory are bounded only for what `bounds.is_light` passes.

    Unless `whole`, the text lacks a middle that no excerpt has room for.
    """
    tree = LexborHTMLParser(html, options=LexborDocumentOptions.WO_EVENTS)
    cascade = Cascade(tree, not _DOCTYPE.match(html), clock or Clock())
    nodes = list(tree.root.traverse(include_text=True)) if tree.root else []
    page = Page()
    runs = [_Run(cascade).read(nodes)] if whole else _ends(cascade, nodes)
    page.text = "\n".join(["".join(run.pieces) for run in runs])
    hidden = " ".join([text for run in runs for text in run.hidden])[:MAX_HIDDEN]
    page.hidden = sum(map(str.isalpha, hidden.split()))
    for node in tree.css(",".join(_TARGETS)):
        if (tag := node.tag) in _TARGETS and (target := node.attrs.get(_TARGETS[tag])):
            page.links.append(target[:300])
            if tag == "a" and "." in (text := node.text().strip()[:300]):
                page.named_links.append((text, target[:300]))
        page.images += tag == "img"
        if len(page.links) == MAX_LINKS:
            page.images = len(tree.tags("img"))
            break
    return page


def strip_tags(html: bytes) -> Page:
    """For a page that the parser gave up on, which must not keep its words from us that way."""
    return Page(unescape(_TAG.sub(b" ", html).decode(errors="replace")))


class _Run:
    """The text of some nodes in a row."""

    def __init__(self, cascade: Cascade) -> None:
        self.pieces: list[str] = []
        self.hidden: list[str] = []
        self._cascade, self._block, self._in_word = cascade, 0, False
        self._measured = self._size = 0

    def holds(self, characters: int) -> bool:
        """Not counting spare spaces and invisible marks, and with a few to spare."""
        if self._size + sum(map(len, new := self.pieces[self._measured :])) > characters:
            self._measured = len(self.pieces)
            self._size += len(squeeze("".join(new)))
        return self._size > characters + 20

    def read(self, nodes: Sequence[LexborNode]) -> "_Run":
        placed, pieces = self._cascade.of, self.pieces
        block, in_word = self._block, self._in_word
        for node in nodes:
            if (text := node.text_content) is not None:
                if not (in_word or text.strip()) or not text:
                    continue
                look, own_block = placed(node.parent)
                if look and (look.shown or (text.isspace() and not look.gone and look.font)):
                    if in_word and own_block != block:
                        pieces.append(" ")
                    pieces.append(text)
                    block, in_word = own_block, not text[-1].isspace()
                elif look:
                    self.hidden.append(text)
                    if in_word and look.leaves_gap and squeeze(text):
                        pieces.append(" ")
                        in_word = False
            elif (tag := node.tag) in DISPLAY and (in_word or tag == "input"):
                look, own_block = placed(node)
                if own_block == node.mem_id:
                    pieces.append(" ")
                    in_word = False
                if tag == "input" and look and look.shown and node.attrs.get("type") in _LABELLED:
                    pieces.append(f"{node.attrs.get('value') or ''} ")
        self._block, self._in_word = block, in_word
        return self


_LABELLED = ("submit", "button", "text")


def _ends(cascade: Cascade, nodes: list[LexborNode]) -> list[_Run]:
    """Enough of the front and of the back, or all in one."""
    front, at, count = _Run(cascade), 0, STEP
    while at + 2 * STEP < len(nodes) and not front.holds(FRONT):
        front.read(nodes[at : (at := at + STEP)])
    while at + 2 * count < len(nodes):
        if (back := _Run(cascade).read(nodes[-count:])).holds(BACK):
            return [front, back]
        count *= 2
    return [front.read(nodes[at:])]
