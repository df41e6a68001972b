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
_OPEN = ("initial", "revert", "canvastext", "windowtext", *_INHERITING)
_VISIBILITIES = ("visible", "hidden", "collapse")
_SIDES = ("top", "right", "bottom", "left")
_LENGTHS = set(
    """opacity font-size line-height height max-height min-height width max-width min-width
    top right bottom left margin-top margin-left padding-top padding-right padding-bottom
    padding-left text-indent""".split()
)
_AS_WRITTEN = set(
    """content-visibility overflow-x overflow-y position float clip clip-path transform scale filter
    text-shadow box-shadow -webkit-text-stroke background-image background-clip
    -webkit-background-clip flex flex-grow flex-basis animation animation-name color-scheme
    grid-area""".split()
)
_COLOURS = {"color", "background-color", "-webkit-text-fill-color"}
_KEYWORD = re.compile(r"auto|none|normal|medium|(?:x+-)?(?:small|large)(?:e?r)?|\w+-content")
_FUNCTION = re.compile(
    r"(?:var|calc|min|max|clamp|env|attr|color|color-mix|light-dark|(?:ok)?l\w\w)\("
)
_PLACEMENT = re.compile(r"none|top|bottom|left|right|center|fixed|scroll|(?:no-)?repeat(?:-[xy])?")
_CALCULATED = re.compile(r"calc\(\s*([^\s()]+)\s*\)")
LONGEST = 200  # characters of a value that are looked at
_SHORTHANDS = {"background", "font", "overflow", "margin", "padding", "all"}
PROPERTIES = _LENGTHS | _AS_WRITTEN | _COLOURS | _SHORTHANDS | {"display", "visibility"}


def longhands(name: str, value: str) -> Declared:
    """What one declaration sets. As in a browser, an invalid one sets nothing."""
    if name == "background":
        return _background(value)
    value = plain[1] if (plain := _CALCULATED.fullmatch(value)) else value[:LONGEST]
    if name in _AS_WRITTEN:
        return {name: value}
    if name in _LENGTHS:
        pixels = length(value)
        valid = _KEYWORD.fullmatch(value) if pixels is None else pixels >= 0 or name != "font-size"
        return {name: value} if valid or _is_open(value) else {}
    if name in ("display", "visibility"):
        valid = _DISPLAY.fullmatch(value) if name == "display" else value in _VISIBILITIES
        return {name: value} if valid or _is_open(value) else {}
    if name in _COLOURS:
        if value in _INHERITING:
            return {name: UNKNOWN if name == "background-color" else ""}
        return {name: value} if colour(value) or _is_open(value) else {}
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


def _background(value: str) -> Declared:
    image = any(word in value for word in ("url(", "gradient(", "var("))
    words = _WORD.findall(value[:LONGEST])
    paint = UNKNOWN if _is_open(value) else next(filter(colour, words), "")
    if not (image or paint or all(_PLACEMENT.fullmatch(x) or length(x) is not None for x in words)):
        return {}
    return {
        "background-color": paint or "transparent",
        "background-image": UNKNOWN if image else "none",
    }


def needs_quirks(name: str, value: str) -> bool:
    """A colour without its #, or a length without its unit, holds only in pages of the old kind.
    Some with a doctype are of that kind too."""
    if name in _COLOURS:
        return bool(_HEX.fullmatch(value)) and value[0] != "#"
    bare = name in _LENGTHS and name not in ("opacity", "line-height") and value[-1:].isdigit()
    return bare and length(value) != 0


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


def colour_in(value: str) -> Colour | None:
    return next(filter(None, map(colour, _WORD.findall(value))), None)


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
    return value in _OPEN or bool(_FUNCTION.search(value))
