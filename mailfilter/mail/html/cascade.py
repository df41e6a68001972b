"""An element's look, from its parent's, the browser's defaults, its attributes and the sheets."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode

from . import css, selectors
from .looks import Look, inherit
from .values import RELEVANT, UNKNOWN, Declared

MAX_RULES = 3000
MAX_TRIES = 50_000  # of a rule on an element, in one page; then only its own attributes count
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
_DEFAULTS = dict.fromkeys(("button", "select", "textarea"), _CONTROL)
_DEFAULTS |= {"mark": {"color": "#000", "background-color": "#ff0"}, "svg": _AFRESH}
_HAVE_DEFAULTS = {"a", "dialog", "table", *_DEFAULTS}
_PAINTED = ("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee")
_ATTRIBUTES = {
    "hidden", "color", "size", "text", "bgcolor", "background", "display", "visibility", "opacity"
}  # fmt: skip

Attributes = Mapping[str, str | None]
Styled = tuple[Look, str]  # and the element's `display`


class _Entry(NamedTuple):
    rank: tuple[tuple[int, int, int], int]
    selector: selectors.Selector
    rule: css.Rule


class Cascade:
    def __init__(self, tree: LexborHTMLParser, quirks: bool) -> None:
        self._matcher, self._quirks, self._tries = selectors.Matcher(tree), quirks, MAX_TRIES
        self._entries: dict[str, list[_Entry]] = {}
        self._link = ((tree.body and tree.body.attributes.get("link")) or "#00e").lower()[:60]
        sheets = [(x.text(), x.attributes.get("media") or "") for x in tree.tags("style")]
        self._small = sum(len(sheet) + len(media) for sheet, media in sheets) < 30 * CACHED
        if sheets:
            self._entries = (_known_index if self._small else _index)(tuple(sheets))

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
        small = len(style) < CACHED and len(rules) < 20 and self._small
        return (_known_styled if small else _styled)(parent, tag, hints, rules, style)

    def _rules(self, node: LexborNode, tag: str, attributes: Attributes) -> tuple[css.Rule, ...]:
        keys = [tag, "*"]
        if classes := attributes.get("class"):
            keys += {f".{name}" for name in classes.lower().split()}
        if name := attributes.get("id"):
            keys.append(f"#{name.lower()}")
        found: list[_Entry] = []
        for key in keys:
            if (entries := self._entries.get(key)) and self._tries > 0:
                self._tries -= len(entries)
                matches = self._matcher.matches
                found += [x for x in entries if x.selector.simple or matches(x.selector, node)]
        found.sort()
        return tuple([entry.rule for entry in found])

    def _defaults(self, tag: str, attributes: Attributes) -> Declared:
        """The browser's own, from HTML's "Rendering" section."""
        if tag == "a":
            return {"color": self._link} if "href" in attributes else {}
        if tag == "dialog":
            return {} if "open" in attributes else {"display": "none"}
        if tag == "table":
            return _AFRESH if self._quirks else {}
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
    if "hidden" in given:
        own["display"] = "none"
    return own


def _index(sheets: tuple[tuple[str, str], ...]) -> dict[str, list[_Entry]]:
    entries: dict[str, list[_Entry]] = {}
    order = 0
    for sheet, media in sheets:
        for rule in css.rules(sheet, css.matching_screens(media.lower())):
            for selector in selectors.parse(rule.selectors) if RELEVANT.search(rule.body) else ():
                if (order := order + 1) > MAX_RULES:
                    return entries
                entry = _Entry((selector.specificity, order), selector, rule._replace(selectors=""))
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
