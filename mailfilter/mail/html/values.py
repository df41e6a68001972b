"""CSS values. One that is valid but beyond us is UNKNOWN, which never hides anything."""

import re
from functools import lru_cache

Declared = dict[str, str]
Colour = tuple[float, float, float, float]  # red, green, blue and alpha, from 0 to 1

UNKNOWN = "unknown"
FONT = 16.0  # pixels

_NUMBER = r"[+-]?(?:\d{1,12}(?:\.\d{0,12})?|\.\d{1,12})"
_LENGTH = re.compile(rf"({_NUMBER})([a-z%]*)")
_PIXELS = {
    "": 1, "px": 1, "pt": 4 / 3, "pc": 16, "in": 96, "cm": 37.8, "mm": 3.78, "q": 0.945,
    "rem": FONT, "vw": 12, "vh": 8, "vmin": 8, "vmax": 12,
}  # fmt: skip
_OF_FONT = {"em": 1, "%": 0.01, "ex": 0.5, "ch": 0.5}
_FONT_SIZE = re.compile(rf"(?<!\S)({_NUMBER}[a-z%]+|0)(?:\s*/\s*(\S+))?\s+\S")
_WORD = re.compile(r"[^\s(,]++(?:\([^()]*\))?")
_HEX = re.compile(r"#?((?:[0-9a-f]{3}){1,2})")
_DISPLAY = re.compile(
    r"none|block|contents|list-item|grid|(?:inline|table|flex|flow|ruby|-webkit-)[\w -]*"
)
_INHERITING = ("inherit", "unset", "currentcolor")
_SIDES = ("top", "right", "bottom", "left")
_AS_WRITTEN = set(
    """visibility content-visibility opacity font-size line-height height max-height min-height
    width max-width min-width overflow-x overflow-y position float top right bottom left margin-top
    margin-left padding-top padding-right padding-bottom padding-left text-indent clip clip-path
    transform filter text-shadow -webkit-text-stroke -webkit-text-fill-color background-image
    animation animation-name""".split()
)
_SHORTHANDS = {"background", "font", "overflow", "margin", "padding", "all"}
PROPERTIES = _AS_WRITTEN | _SHORTHANDS | {"display", "color", "background-color"}
RELEVANT = re.compile(
    "display|visib|opac|font|color|backg|height|width|overf|posit|margin|indent|clip|transf|filt",
    re.I,
)


def longhands(name: str, value: str) -> Declared:
    """What one declaration sets. As in a browser, an invalid one sets nothing."""
    if name in _AS_WRITTEN:
        return {name: value}
    if name == "display":
        return {name: value} if _DISPLAY.fullmatch(value) or _is_open(value) else {}
    if name in ("color", "background-color"):
        if value in _INHERITING:
            return {name: "" if name == "color" else UNKNOWN}
        return {name: value} if colour(value) or _is_open(value) else {}
    if name == "background":
        colours = [word for word in _WORD.findall(value)[:12] if colour(word)] or ["transparent"]
        image = any(word in value for word in ("url(", "gradient(", "var("))
        return {"background-color": colours[0], "background-image": UNKNOWN if image else "none"}
    if name == "font" and value == "inherit":
        return {"font-size": value}
    if name == "font":
        size = _FONT_SIZE.search(value)
        return {"font-size": size[1] if size else UNKNOWN, "line-height": (size and size[2]) or ""}
    words = value.split()
    if name == "overflow":
        return {"overflow-x": words[0], "overflow-y": words[-1]}
    if name in ("margin", "padding"):
        four = [*words, words[1]] if len(words) == 3 else words * 4
        return {f"{name}-{side}": word for side, word in zip(_SIDES, four, strict=False)}
    return {"all": value} if name == "all" else {}


def length(value: str, font: float = FONT, whole: float | None = None) -> float | None:
    """In pixels. A percentage is of `whole`, or else of the font."""
    return _length(value, font, whole) if len(value) < 40 else None


@lru_cache(maxsize=1000)
def _length(value: str, font: float, whole: float | None) -> float | None:
    if not (match := _LENGTH.fullmatch(value)):
        return None
    number, unit = float(match[1]), match[2]
    if unit in _OF_FONT:
        return number * _OF_FONT[unit] * (whole if whole and unit == "%" else font)
    return number * _PIXELS[unit] if unit in _PIXELS else None


def colour(value: str) -> Colour | None:
    return _colour(value) if len(value) < 60 else None


@lru_cache(maxsize=1000)
def _colour(value: str) -> Colour | None:
    if match := _HEX.fullmatch(value):  # old mail leaves out the #
        digits = match[1] if len(match[1]) == 6 else "".join(2 * digit for digit in match[1])
        red, green, blue = bytes.fromhex(digits)
        return red / 255, green / 255, blue / 255, 1
    from tinycss2.color4 import parse_color

    try:
        red, green, blue, alpha = (min(1, max(0, x or 0)) for x in parse_color(value).to("srgb"))
    except (AttributeError, NotImplementedError, ArithmeticError, ValueError):
        return None  # no colour, or one in another space
    return red, green, blue, alpha


def _is_open(value: str) -> bool:
    """Whether a browser may well take a value that we do not."""
    return "(" in value or value in ("initial", "revert", "canvastext", "windowtext", *_INHERITING)
