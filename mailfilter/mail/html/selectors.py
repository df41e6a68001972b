"""Which elements a selector matches.

The parser's own engine matches each compound. Combinators are followed here, because it
backtracks on them: five in a row over 200 nested elements take it eight seconds.
"""

import re

from msgspec import Struct
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from .bounds import Clock

_COMPOUND = re.compile(r"([\s>+~]*+)((?:[^\s>+~,\[(]|\[[^\]]*+\]?|\([^()]*+\)?)+|,)")
_NAME = re.compile(r"[.#]?[\w-]+|\*")
_LOWER_NAME, _PLAIN = re.compile(r"[.#]?[a-z_][a-z0-9_-]*"), re.compile(r"[\w.# -]+")
_BRACKETS = re.compile(r"\[[^\[\]]*\]")
_ARGUMENTS = re.compile(r"\([^()]*+\)|\\.")
_PIECE = re.compile(r"\[[^\]]*\]|\([^()]*\)|[.#:]*(?:[\w-]|\\.)+")
# What is no element, and what only the parser's engine could follow.
_UNMATCHED = re.compile(
    r"::|:(?:before|after|first-l|has\()|:(?!nth-)[\w-]+\([^()]*[^\s(,]\s*[\s>+~]\s*[^\s),]|\([^)]*\(",
    re.I,
)
# One of these makes a browser drop the whole rule: a name that starts with a digit, a mark that
# belongs in none, an empty selector, a combinator with an empty side, an unknown pseudo-class.
_MALFORMED = re.compile(
    r"(?:^|[\s.#,>+~])-?\d|[.#](?![\w\x80-\U0010ffff-])|[!$%&/;<=?@^`'\"]"
    r"|(?:^|[,>+~])\s*+(?:[,>+~]|$)"
)
_UNKNOWN_PSEUDO = re.compile(
    r"(?<![\\:])::?+(?!-webkit-|(?:first|last|nth|only|focus|any)-|(?:active|after|before|checked|disabled"
    r"|empty|enabled|focus|has|hover|is|lang|link|marker|not|placeholder|root|selection|target"
    r"|visited|where)\b)",
    re.I,
)


class Selector(Struct, gc=False):
    compounds: list[tuple[str, str]]  # each after its combinator; none if the key says it all
    specificity: tuple[int, int, int]
    key: str  # an #id, .class or tag that a matching element has, or *


def parse(selectors: str) -> list[Selector]:
    if _LOWER_NAME.fullmatch(selectors):
        kind = selectors[0]
        return [Selector([], (kind == "#", kind == ".", kind not in ".#"), selectors)]
    bare = _BRACKETS.sub("[]", selectors) if "[" in selectors else selectors
    if _MALFORMED.search(_ARGUMENTS.sub("x", bare)) or (
        ":" in bare and _UNKNOWN_PSEUDO.search(bare)
    ):
        return []
    found, compounds = [], list[tuple[str, str]]()
    for combinator, compound in _COMPOUND.findall(f"{selectors},"):
        if compound != ",":
            compounds.append((combinator.strip(), compound))
            continue
        text = " ".join([compound for _, compound in compounds])
        if (
            compounds
            and len(text) < 300
            and (_PLAIN.fullmatch(text) or not _UNMATCHED.search(text))
        ):
            found.append(_selector(compounds, text))
        compounds = []
    return found


def _selector(compounds: list[tuple[str, str]], text: str) -> Selector:
    starts = [piece[0] for piece in _PIECE.findall(text) if piece[0] != "("]
    ids, classes = starts.count("#"), sum(map(starts.count, ".:["))
    key = ([x for x in _PIECE.findall(compounds[-1][1]) if _NAME.fullmatch(x)] or ["*"])[-1].lower()
    if compounds == [("", key)]:
        compounds = []
    elif len(compounds) == 2 and _PLAIN.fullmatch(text):  # one combinator is safe for the engine
        compounds = [("", f"{compounds[0][1]} {' '.join(compounds[1])}")]
    return Selector(compounds, (ids, classes, len(starts) - ids - classes), key)


class Matcher:
    def __init__(self, tree: LexborHTMLParser, clock: Clock) -> None:
        self._tree, self._clock = tree, clock
        self._found: dict[str, set[int]] = {}

    def may_match(self, selector: Selector) -> bool:
        """Most are for the pages of some webmail, and fail on their first compound."""
        return not selector.compounds or bool(self._elements(selector.compounds[0][1]))

    def matches(self, selector: Selector, node: LexborNode) -> bool:
        """From right to left, with all the elements that can stand for a compound at once."""
        if len(selector.compounds) < 2:
            text = selector.compounds[0][1] if selector.compounds else selector.key
            return node.mem_id in self._elements(text)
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
