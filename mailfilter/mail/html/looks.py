"""How an element's text looks, as far as that decides whether it can be seen."""

import re

from msgspec import Struct

from .values import FONT, Colour, Declared, colour, colour_in, length

SMALLEST_FONT, SMALLEST_BOX = 3, 3  # pixels
LEAST_CONTRAST = 0.08  # in any of red, green and blue: #eee on white has 0.067
# Pixels to the left or top, and to the right or bottom, where nobody scrolls. An indent moves
# only the first line, so it must go further.
OFF_SCREEN, FAR_INDENT = (-900, 5000), -4000

_NO_BOX = ("inline", "contents", "table")  # these grow with their content
_CLIPPING = ("hidden", "clip", "auto", "scroll")
_OUTLINES = ("text-shadow", "-webkit-text-stroke")
_OVERFLOWS, _SIZES = ("overflow-x", "overflow-y"), ("height", "min-height", "padding-top")
_RARE = {
    *_OUTLINES,
    *"""all animation animation-name clip clip-path content-visibility filter opacity overflow-x
    overflow-y position text-indent transform visibility background-clip
    -webkit-background-clip scale folds unfolds""".split(),
}
_PLACING = {"margin-left", "margin-top", "position", "transform"}
_LAYERING = {"position", "grid-area", "height", "max-height", "color-scheme"}
_SHRUNK = re.compile(r"(?:scale[xy]?|opacity)\(\s*0*\.?0[\d%]?\s*[,)]")
_MOVED = re.compile(r"translate(?:[xy]|3d)?\(([^(),]*+),?([^(),]*+)[,)]")
_ROUND_CLIP = re.compile(
    r"inset\(\s*(?:[5-9]\d|100)%\s*\)|polygon\([0px%\s,]*\)|circle\(\s*0[a-z%]*[\s)]"
)


class Canvas(Struct, frozen=True, cache_hash=True, gc=False):
    """What holds for a whole page."""

    quirks: bool  # it has no doctype
    animated: bool  # it has keyframes
    link: str  # the colour of links


class Look(Struct, frozen=True, cache_hash=True, gc=False):
    canvas: Canvas
    gone: bool = False  # for good: nothing inside can show itself again
    invisible: bool = False
    clipped: bool = False
    flat: bool = False  # clipped to the height of its lines, which is none
    folded: bool = False  # in closed <details>
    font: float = FONT
    opacity: float = 1
    ink: Colour | None = (0, 0, 0, 1)  # None if unknown
    paper: Colour | None = (1, 1, 1, 1)
    outlined: bool = False
    x: float = 0
    y: float = 0
    indent: float = 0
    shown: bool = True  # what follows from all that
    leaves_gap: bool = True  # if it is not shown, it still takes room in its line


def inherit(parent: Look, own: Declared) -> Look:
    """`own` always has a `display`."""
    get = own.get
    canvas, font, ink, paper = parent.canvas, parent.font, parent.ink, parent.paper
    invisible, clipped, flat, folded = parent.invisible, parent.clipped, parent.flat, parent.folded
    opacity, outlined, x, y, indent = (
        parent.opacity,
        parent.outlined,
        parent.x,
        parent.y,
        parent.indent,
    )
    gone, loose = own["display"] == "none", get("position") in ("absolute", "fixed")
    boxed = loose or get("float", "none") != "none" or not _grows(own["display"])
    if "font-size" in own:
        font = _font(parent, own["font-size"])
    if painted := get("-webkit-text-fill-color") or get("color"):
        ink = colour(painted)
    if not _PLACING.isdisjoint(own):
        right, down = _offset(own, font, boxed)
        x, y = x + right, y + down
        if min(right, down) < -font:
            paper = None
    if not _LAYERING.isdisjoint(own) and _may_overlap(own):
        paper = None
    paper = _paper(paper, own)
    if flat:  # until something inside has a height of its own
        flat = length(get("line-height", "0")) == 0 and own["display"] != "table"
        flat = flat and own.keys().isdisjoint(_SIZES)
    if not _RARE.isdisjoint(own):
        moves = canvas.animated and get("animation", get("animation-name", "none")) != "none"
        if not gone and (moves or "all" in own):
            return Look(canvas, ink=None, paper=None)
        gone = gone or _vanishes(own, loose, boxed)
        opacity *= min(1, _or(length(get("opacity", "1"), whole=1), 1))
        if get("visibility", "inherit") not in ("inherit", "unset"):
            invisible = own["visibility"] in ("hidden", "collapse")
        clips = boxed and "fills" not in own and any(get(x) in _CLIPPING for x in _OVERFLOWS)
        clipped = (clipped and not loose) or (clips and _too_small(own, font))
        flat = flat or (clips and not {*_SIZES} & {*own} and length(get("line-height", "")) == 0)
        folded = (folded and "unfolds" not in own) or "folds" in own
        outlined = outlined or _has_outline(own, paper)
        indent = _or(length(get("text-indent", ""), font), indent) if boxed else indent
    in_place = (
        not (gone or clipped or flat or folded)
        and font >= SMALLEST_FONT
        and OFF_SCREEN[0] < x < OFF_SCREEN[1]
        and OFF_SCREEN[0] < y < OFF_SCREEN[1]
        and indent > FAR_INDENT
    )
    contrast = opacity * (1 if outlined else _contrast(ink, paper))
    shown = in_place and not invisible and contrast >= LEAST_CONTRAST
    states, gap = (gone, invisible, clipped, flat, folded), in_place and paper is not None
    return Look(canvas, *states, font, opacity, ink, paper, outlined, x, y, indent, shown, gap)


def _may_overlap(own: Declared) -> bool:
    """Whether something other than its parent's background may lie behind it."""
    return (
        own.get("position", "static") != "static"
        or "grid-area" in own
        or 0 in (length(own.get("height", "")), length(own.get("max-height", "")))
        or own.get("color-scheme") in ("dark", "only dark", "dark only")
    )


def _font(parent: Look, size: str) -> float:
    if size in ("inherit", "unset", "smaller", "larger"):
        return parent.font
    font = _or(length(size, parent.font), FONT)
    if font and parent.font == FONT and size.endswith(("%", "em")):
        return max(font, 6)  # browsers keep a share of the reader's own size legible
    if size.endswith("rem") and font >= FONT / 10:
        return max(font, 6)  # some pages set a root size of 100 pixels
    return font


def _has_outline(own: Declared, paper: Colour | None) -> bool:
    if any(own.get(f"{prefix}background-clip") == "text" for prefix in ("", "-webkit-")):
        return True
    edges = [own[name] for name in _OUTLINES if own.get(name, "none") != "none"]
    return any(_contrast(colour_in(edge), paper) >= LEAST_CONTRAST for edge in edges)


def _vanishes(own: Declared, loose: bool, boxed: bool) -> bool:
    effects = own.get("filter", "") + (own.get("transform", "") if boxed else "")
    effects += f"scale({own['scale']})" if boxed and "scale" in own else ""
    return (
        own.get("content-visibility") == "hidden"
        or bool(_SHRUNK.search(effects) or _ROUND_CLIP.match(own.get("clip-path", "")))
        or (loose and _clipped_away(own.get("clip", "")))
    )


def _or(value: float | None, default: float) -> float:
    return default if value is None else value


def _grows(display: str) -> bool:
    return display in _NO_BOX or display.startswith("table-")


def _too_small(own: Declared, font: float) -> bool:
    def pixels(name: str, default: float) -> float:
        return _or(length(own.get(name, ""), font, whole=1000), default)

    if any(own.get(name, "0")[:1] not in "0n" for name in ("flex", "flex-grow", "flex-basis")):
        return False
    for size, sides in (("height", ("top", "bottom")), ("width", ("left", "right"))):
        room = max(min(pixels(size, 1000), pixels(f"max-{size}", 1000)), pixels(f"min-{size}", 0))
        if room + sum(pixels(f"padding-{side}", 0) for side in sides) < SMALLEST_BOX:
            return True
    return False


def _clipped_away(clip: str) -> bool:
    edges = [length(word) for word in re.findall(r"[^\s,()]+", clip)[1:]]
    known = [edge for edge in edges if edge is not None]
    return len(known) == 4 and min(known[2] - known[0], known[1] - known[3]) < SMALLEST_BOX


def _offset(own: Declared, font: float, boxed: bool) -> tuple[float, float]:
    def pixels(value: str) -> float:
        return 0 if value in ("", "0", "auto") else length(value.strip(), font, 1000) or 0

    x, y = pixels(own.get("margin-left", "")), pixels(own.get("margin-top", "")) if boxed else 0
    if "float" in own and own.get("margin-left", "").endswith("%"):
        x = 0  # a column that is pulled up beside the one before
    if own.get("position") in ("absolute", "fixed", "relative"):
        x += pixels(own.get("left", "")) or -pixels(own.get("right", ""))
        y += pixels(own.get("top", "")) or -pixels(own.get("bottom", ""))
    moved = boxed and "transform" in own and _MOVED.search(own["transform"])
    if moved and "%" not in moved[0]:
        x, y = x + pixels(moved[1]), y + pixels(moved[2])
    return x, y


def _paper(behind: Colour | None, own: Declared) -> Colour | None:
    if own.get("background-image", "none") != "none" or "inset" in own.get("box-shadow", ""):
        return None
    if "background-color" not in own:
        return behind
    paint = colour(own["background-color"])
    if not paint or paint[3] == 1:
        return paint
    if not behind:
        return None
    red, green, blue = (
        old + (new - old) * paint[3] for old, new in zip(behind[:3], paint, strict=False)
    )
    return red, green, blue, 1


def _contrast(ink: Colour | None, paper: Colour | None) -> float:
    if not (ink and paper):
        return ink[3] if ink else 1
    return ink[3] * max(abs(ink[0] - paper[0]), abs(ink[1] - paper[1]), abs(ink[2] - paper[2]))
