"""An element's look, from its parent's, the browser's defaults, its attributes and the sheets."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from . import css, selectors
from .bounds import Clock
from .looks import Look, inherit
from .values import RELEVANT, UNKNOWN, Declared

LARGE_SHEETS = 40_000  # characters
CACHED = 1000  # characters. Mail is made from templates, so most styles have been met before

_DISPLAYS = {
    "block": """address article aside blockquote body br caption center dd details dialog dir div dl
        dt fieldset figcaption figure footer foreignobject form h1 h2 h3 h4 h5 h6 header hr html
        legend li listing main marquee menu nav ol optgroup option p plaintext pre section summary
        text ul xmp""",
    "inline-block": "button img input select svg textarea",
    "table": "table tbody td tfoot th thead tr",
}
DISPLAY = {tag: display for display, tags in _DISPLAYS.items() for tag in tags.split()}
_CONTROL = {"color": "#000", "background-color": "#eee", "font-size": "13px"}
_AFRESH = {"color": UNKNOWN, "font-size": UNKNOWN}
_DEFAULTS = dict.fromkeys(("button", "input", "select", "textarea"), _CONTROL)
_DEFAULTS |= {
    "mark": {"color": "#000", "background-color": "#ff0"},
    "svg": _AFRESH,
    "summary": {"unfolds": "yes"},
}
_DEFAULTS |= {tag: {"fills": "the window"} for tag in ("html", "body")}
_HAVE_DEFAULTS = {"a", "dialog", "table", *_DEFAULTS}
_PAINTED = ("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee")
_ATTRIBUTES = {
    "hidden", "popover", "color", "size", "text",
    "bgcolor", "background", "display", "visibility", "opacity"
}  # fmt: skip

Attributes = Mapping[str, str | None]
Styled = tuple[Look, str]  # and the element's `display`


class _Entry(NamedTuple):
    rank: tuple[tuple[int, int, int], int]
    selector: selectors.Selector
    rule: css.Rule
    simple: bool  # the key says it all


class Cascade:
    def __init__(self, tree: LexborHTMLParser, quirks: bool, clock: Clock) -> None:
        self._matcher, self._clock = selectors.Matcher(tree, clock), clock
        self._link = ((tree.body and tree.body.attributes.get("link")) or "#00e").lower()[:60]
        sheets = tuple(
            (node.text(), node.attrs.get("media") or "")
            for node in tree.tags("style")
            if (node.attrs.get("type") or "text/css").lower() == "text/css"
        )
        small = sum(len(sheet) + len(media) for sheet, media in sheets) < LARGE_SHEETS
        clock.check(slow=not small)
        self._entries = (_known_index if small else _index)(sheets)
        self.root = Look(quirks, animated=any("keyframes" in sheet for sheet, _ in sheets))

    def styled(self, parent: Look, node: LexborNode, tag: str, attributes: Attributes) -> Styled:
        style = attributes.get("style") or ""
        rules = self._rules(node, tag, attributes) if self._entries else ()
        hints: tuple[tuple[str, str], ...] = ()
        if not _ATTRIBUTES.isdisjoint(attributes):
            hints = tuple((self._defaults(tag, attributes) | _presented(tag, attributes)).items())
        elif tag in _HAVE_DEFAULTS:
            hints = tuple(self._defaults(tag, attributes).items())
        if not (style or rules or hints):
            return parent, DISPLAY.get(tag, "inline")
        size = len(style) + sum([len(rule.body) for rule in rules]) if rules else len(style)
        return (_known_styled if size < CACHED else _styled)(parent, tag, hints, rules, style)

    def _rules(self, node: LexborNode, tag: str, attributes: Attributes) -> tuple[css.Rule, ...]:
        classes, name = attributes.get("class") or "", attributes.get("id") or ""
        keys = [tag, "*", *{f".{x}" for x in classes.lower().split()}] if classes else [tag, "*"]
        if name:
            keys.append(f"#{name.lower()}")
        plain = (written := classes + name) == written.lower()  # or the case may matter
        found: list[_Entry] = []
        for key in keys:
            if entries := self._entries.get(key):
                self._clock.check()
                matches = self._matcher.matches
                found += [x for x in entries if (plain and x.simple) or matches(x.selector, node)]
        found.sort(reverse=True)
        return tuple({entry.rule: None for entry in found})[::-1]

    def _defaults(self, tag: str, attributes: Attributes) -> Declared:
        """The browser's own, from HTML's "Rendering" section."""
        if tag == "a":
            return {"color": self._link} if "href" in attributes else {}
        if tag == "dialog":
            return {} if "open" in attributes else {"display": "none"}
        if tag == "table":
            return _AFRESH if self.root.quirks else {}
        return _DEFAULTS.get(tag, {})


def _presented(tag: str, attributes: Attributes) -> Declared:
    """What the attributes of old HTML and of SVG stand for."""
    given = {x: (attributes[x] or "").strip().lower()[:60] for x in _ATTRIBUTES & attributes.keys()}
    own: Declared = {}
    if tag in ("svg", "text", "g"):
        own = {x: given[x] for x in ("display", "visibility", "opacity") if x in given}
    if tag == "font" and "size" in given:
        own["font-size"] = UNKNOWN
    if ink := given.get({"font": "color", "body": "text"}.get(tag, "")):
        own["color"] = ink
    if tag in _PAINTED and given.get("bgcolor"):
        own["background-color"] = given["bgcolor"]
    if tag in _PAINTED and given.get("background"):
        own["background-image"] = UNKNOWN
    if "hidden" in given or "popover" in given:
        own["display"] = "none"
    return own


def _index(sheets: tuple[tuple[str, str], ...]) -> dict[str, list[_Entry]]:
    entries: dict[str, list[_Entry]] = {}
    order = 0
    for sheet, media in sheets:
        for rule in css.rules(sheet, css.matching_screens(media.lower())):
            for selector in selectors.parse(rule.selectors) if RELEVANT.search(rule.body) else ():
                order += 1
                simple = selector.compounds == [("", selector.key)]
                entry = _Entry(
                    (selector.specificity, order), selector, rule._replace(selectors=""), simple
                )
                entries.setdefault(selector.key, []).append(entry)
    return entries


def _styled(
    parent: Look,
    tag: str,
    hints: tuple[tuple[str, str], ...],
    rules: tuple[css.Rule, ...],
    style: str,
) -> Styled:
    """Where screens differ, it looks as on the one that shows more."""
    blocks = [(_declarations(rule.body), rule.screens) for rule in rules]
    blocks.append((_declarations(style), css.SCREENS))
    alike = all(rule.screens == css.SCREENS for rule in rules)
    results = []
    for screen in css.SCREENS[::-1][: 1 if alike else None]:
        own = {"display": DISPLAY.get(tag, "inline"), **dict(hints)}
        for importance in (0, 1):
            for declarations, screens in blocks:
                if screen in screens:
                    own.update(declarations[importance])
        results.append((inherit(parent, own), own["display"]))
        if results[-1][0].shown:
            return results[-1]
    return min(results, key=lambda result: result[0].gone)


def _declarations(body: str) -> css.Declarations:
    return (_known_declarations if len(body) < CACHED else css.declarations)(body)


_known_index = lru_cache(maxsize=30)(_index)
_known_styled = lru_cache(maxsize=4000)(_styled)
_known_declarations = lru_cache(maxsize=2000)(css.declarations)
