"""An element's look, from its parent's, the browser's defaults, its attributes and the sheets."""

from functools import lru_cache

from selectolax.lexbor import LexborHTMLParser, LexborNode

from . import css
from .bounds import Clock
from .looks import Canvas, Look, inherit
from .sheets import NO_RULES, Applying, Sheets
from .values import UNKNOWN, Declared

CACHED = 1500  # characters. Mail is made from templates, so most styles have been met before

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
_HAVE_DEFAULTS = {"details", "dialog", "table", *_DEFAULTS}
_UNRENDERED = set(
    """head title style script template iframe noembed noframes datalist audio video canvas desc
    metadata defs""".split()
)
_PAINTED = ("body", "table", "tbody", "thead", "tfoot", "tr", "td", "th", "marquee")
_ATTRIBUTES = {
    "hidden", "popover", "open", "color", "size", "text",
    "bgcolor", "background", "display", "visibility", "opacity"
}  # fmt: skip
_STYLING = {"style", "href", *_ATTRIBUTES}
_LINK = (("href", ""),)

Hints = tuple[tuple[str, str], ...]  # the attributes that bear on a look
# A look, or None for what is no content, such as a script. And the id of the nearest element, from
# this one outward, that parts words.
Placed = tuple[Look | None, int]


class Cascade:
    """Styles an element only when it is asked for: most of a newsletter's are empty scaffolding."""

    def __init__(self, tree: LexborHTMLParser, quirks: bool, clock: Clock) -> None:
        self._sheets, self._clock = Sheets(tree, clock), clock
        link = ((tree.body and tree.body.attrs.get("link")) or "#00e").lower()[:60]
        self._root: Placed = _blank(quirks, self._sheets.animated, link), 0
        self._known: dict[int, Placed] = {}

    def of(self, node: LexborNode | None) -> Placed:
        known, unknown, found = self._known, [], None
        while node is not None and (found := known.get(node.mem_id)) is None:
            unknown.append(node)
            node = node.parent
        look, block = found = found or self._root
        for node in reversed(unknown):
            if (tag := node.tag or "") in _UNRENDERED:
                look = None
            elif look and not look.gone and tag[0] != "-":
                attributes, parts = node.attributes, tag in DISPLAY
                if (
                    self._sheets.entries
                    or tag in _HAVE_DEFAULTS
                    or not _STYLING.isdisjoint(attributes)
                ):
                    look, parts = self._styled(look, node, tag, attributes)
                block = node.mem_id if parts else block
            found = known[node.mem_id] = look, block
        return found

    def _styled(
        self, parent: Look, node: LexborNode, tag: str, attributes: dict[str, str | None]
    ) -> tuple[Look, bool]:
        style, rules = attributes.get("style") or "", NO_RULES
        if self._sheets.entries:
            rules = self._sheets.applying(node, tag, attributes.get("class"), attributes.get("id"))
        hints: Hints = _LINK if tag == "a" and "href" in attributes else ()
        if not _ATTRIBUTES.isdisjoint(attributes):
            for name, value in attributes.items():
                if name in _ATTRIBUTES:
                    hints += ((name, (value or "").strip()[:60]),)
        if len(style) + len(rules[0]) + len(rules[-1]) > CACHED or len(tag) > 20:
            self._clock.check()
            return _styled(parent, tag, hints, rules, style)
        return _known_styled(parent, tag, hints, rules, style)


@lru_cache(maxsize=100)
def _blank(quirks: bool, animated: bool, link: str) -> Look:
    return Look(Canvas(quirks, animated, link))


def _styled(parent: Look, tag: str, hints: Hints, rules: Applying, style: str) -> tuple[Look, bool]:
    """And whether it parts words. Where screens differ, it looks as on the one that shows more."""
    defaults = {"display": DISPLAY.get(tag, "inline")}
    if hints or tag in _HAVE_DEFAULTS:
        given = {name: value.lower() for name, value in hints}
        defaults |= _defaults(tag, given, parent.canvas) | _presented(tag, given)
    elif not style and rules == NO_RULES:
        return parent, tag in DISPLAY
    results = []
    for sheet in rules:
        own = defaults | css.declared((sheet, style), parent.canvas.quirks)
        look, display = inherit(parent, own), own["display"]
        joins = look.gone or display in ("inline", "contents")
        joins |= display == "inline-block" and tag == "span"  # as parts of a word can be
        if look.shown:
            return look, not joins
        results.append((look, not joins))
    return min(results, key=lambda result: result[0].gone)


_known_styled = lru_cache(maxsize=4000)(_styled)


def _defaults(tag: str, given: dict[str, str], canvas: Canvas) -> Declared:
    """The browser's own, from HTML's "Rendering" section."""
    if "href" in given:
        return {"color": canvas.link}
    if tag in ("dialog", "details") and "open" not in given:
        return {"display": "none"} if tag == "dialog" else {"folds": "yes"}
    if tag == "table":
        return _AFRESH if canvas.quirks else {}
    return _DEFAULTS.get(tag, {})


def _presented(tag: str, given: dict[str, str]) -> Declared:
    """What the attributes of old HTML and of SVG stand for."""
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
