"""The rules of a page's style sheets that apply to an element."""

from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from . import css, selectors
from .bounds import Clock
from .selectors import Selector

LARGE_SHEETS = 40_000  # characters

# The bodies of some rules as one text, in the order of the cascade. One for each screen, the
# widest first, where screens differ.
Applying = tuple[str, ...]
NO_RULES: Applying = ("",)

# A selector's specificity and order, itself, and its rule's body and screens.
_Entry = tuple[tuple[int, int, int], int, Selector, str, tuple[int, ...]]


class _Candidates(NamedTuple):
    """For all elements of one tag, class and id."""

    sure: list[_Entry]
    unsure: list[_Entry]  # these depend on more than that
    applying: Applying  # if none of those matches


class Sheets:
    def __init__(self, tree: LexborHTMLParser, clock: Clock) -> None:
        self._matcher, self._clock = selectors.Matcher(tree, clock), clock
        sheets = tuple(
            (node.text(), node.attrs.get("media") or "")
            for node in tree.tags("style")
            if (node.attrs.get("type") or "text/css").lower() == "text/css"
        )
        small = sum(len(sheet) + len(media) for sheet, media in sheets) < LARGE_SHEETS
        clock.check(slow=not small)
        self.entries = (_known_index if small else _index)(sheets)
        self.animated = any("keyframes" in sheet for sheet, _ in sheets)
        self._candidates: dict[tuple[str, str | None, str | None], _Candidates] = {}

    def applying(
        self, node: LexborNode, tag: str, classes: str | None, name: str | None
    ) -> Applying:
        if (found := self._candidates.get(key := (tag, classes, name))) is None:
            found = self._candidates[key] = self._find(tag, classes or "", name or "")
        if found.unsure:
            self._clock.check()
            matches = self._matcher.matches
            if more := [entry for entry in found.unsure if matches(entry[2], node)]:
                return _joined(found.sure + more)
        return found.applying

    def _find(self, tag: str, classes: str, name: str) -> _Candidates:
        keys = {tag, "*", *[f".{x}" for x in classes.lower().split()], f"#{name.lower()}"}
        plain = (written := classes + name) == written.lower()  # or the case may matter
        sure, unsure = [], []
        for key in keys & self.entries.keys():
            self._clock.check()
            for entry in self.entries[key]:
                if plain and not entry[2].compounds:
                    sure.append(entry)
                elif self._matcher.may_match(entry[2]):
                    unsure.append(entry)
        return _Candidates(sure, unsure, _joined(sure)) if sure or unsure else _NO_CANDIDATES


_NO_CANDIDATES = _Candidates([], [], NO_RULES)


def _joined(entries: list[_Entry]) -> Applying:
    # A rule that several of its selectors match counts once, by the strongest.
    rules = list(dict.fromkeys([entry[3:] for entry in sorted(entries, reverse=True)]))[::-1]
    # On a line of its own, as that ends a string which was left open.
    texts = ["\n;".join([body for body, some in rules if x in some]) for x in css.SCREENS[::-1]]
    return tuple(dict.fromkeys(texts))


def _index(sheets: tuple[tuple[str, str], ...]) -> dict[str, list[_Entry]]:
    entries: dict[str, list[_Entry]] = {}
    order = 0
    for sheet, media in sheets:
        for names, body, screens in css.rules(sheet, css.matching_screens(media.lower())):
            for selector in (_known_selectors if len(names) < 300 else selectors.parse)(names):
                order += 1
                entry = selector.specificity, order, selector, body, screens
                entries.setdefault(selector.key, []).append(entry)
    return entries


# Mail is made from templates, so most sheets and selectors have been met before.
_known_index = lru_cache(maxsize=30)(_index)
_known_selectors = lru_cache(maxsize=1000)(selectors.parse)
