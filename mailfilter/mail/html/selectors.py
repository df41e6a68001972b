"""Which elements a selector matches.

The parser's own engine matches each compound. Combinators are followed here, because it
backtracks on them: five in a row over 200 nested elements take it eight seconds.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from .bounds import Clock

_COMPOUND = re.compile(r"([\s>+~]*+)((?:[^\s>+~,\[(]|\[[^\]]*+\]?|\([^()]*+\)?)+|,)")
_NAME = re.compile(r"[.#]?[\w-]+|\*")
_PIECE = re.compile(r"\[[^\]]*\]|\([^()]*\)|[.#:]*(?:[\w-]|\\.)+")
# What is no element, and what only the parser's engine could follow.
_UNMATCHED = re.compile(
    r"::|:(?:before|after|first-l|has\()|:(?!nth-)[\w-]+\([^()]*[^\s(,]\s*[\s>+~]\s*[^\s),]|\([^)]*\(",
    re.I,
)
# One of these makes a browser drop the whole rule.
_UNKNOWN_PSEUDO = re.compile(
    r"(?<![\\:])::?+(?!-webkit-|(?:first|last|nth|only|focus|any)-|(?:active|after|before|checked|disabled"
    r"|empty|enabled|focus|has|hover|is|lang|link|marker|not|placeholder|root|selection|target"
    r"|visited|where)\b)",
    re.I,
)


class Selector(NamedTuple):
    compounds: list[tuple[str, str]]  # each after its combinator
    specificity: tuple[int, int, int]
    key: str  # an #id, .class or tag that a matching element has, or *


def parse(selectors: str) -> Iterator[Selector]:
    if ":" in selectors and _UNKNOWN_PSEUDO.search(re.sub(r"\[[^\[\]]*\]", "", selectors)):
        return
    compounds: list[tuple[str, str]] = []
    for combinator, compound in _COMPOUND.findall(f"{selectors},"):
        if compound != ",":
            compounds.append((combinator.strip(), compound))
            continue
        text = " ".join(compound for _, compound in compounds)
        if compounds and len(text) < 300 and not _UNMATCHED.search(text):
            starts = [piece[0] for piece in _PIECE.findall(text) if piece[0] != "("]
            ids, classes = starts.count("#"), sum(map(starts.count, ".:["))
            names = [x for x in _PIECE.findall(compounds[-1][1]) if _NAME.fullmatch(x)] or ["*"]
            yield Selector(
                compounds, (ids, classes, len(starts) - ids - classes), names[-1].lower()
            )
        compounds = []


class Matcher:
    def __init__(self, tree: LexborHTMLParser, clock: Clock) -> None:
        self._tree, self._clock = tree, clock
        self._found: dict[str, set[int]] = {}

    def matches(self, selector: Selector, node: LexborNode) -> bool:
        """From right to left, with all the elements that can stand for a compound at once."""
        # Most are for the pages of some webmail, and fail on their first compound.
        if not self._elements(selector.compounds[0][1]):
            return False
        nodes = {node.mem_id: node}
        for at, (combinator, compound) in reversed(list(enumerate(selector.compounds))):
            wanted = self._elements(compound)
            if not (kept := [x for key, x in nodes.items() if key in wanted]):
                return False
            nodes = self._related(kept, combinator) if at else {}
        return True

    def _elements(self, compound: str) -> set[int]:
        if compound not in self._found:
            self._clock.check()
            try:
                self._found[compound] = {node.mem_id for node in self._tree.css(compound)}
            except SelectolaxError:
                self._found[compound] = set()
        return self._found[compound]

    def _related(self, nodes: list[LexborNode], combinator: str) -> dict[int, LexborNode]:
        self._clock.check()
        found: dict[int, LexborNode] = {}
        for start in nodes:
            node: LexborNode | None = start
            while node is not None:
                node = node.prev if combinator in ("+", "~") else node.parent
                if node is not None and node.is_element_node:
                    met, found[node.mem_id] = node.mem_id in found, node
                    if met or combinator in (">", "+"):
                        break
        return found
