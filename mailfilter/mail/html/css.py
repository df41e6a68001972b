"""The syntax of CSS: a style sheet's rules, and the declarations that bear on what is shown.

A full CSS parser in Python takes ten times as long as all the rest of a message.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from .values import LONGEST, PROPERTIES, UNKNOWN, Declared, length, longhands, needs_quirks

SCREENS = (375, 1200)  # pixels wide: a phone and a desktop

_NOISE = re.compile(
    r"""/\*(?s:.*?)(?:\*/|$)|"[^"\n]*+"?|'[^'\n]*+'?|url\([^)]*+\)?|\\(?:[0-9a-fA-F]{1,6} ?|.)"""
)
_PUNCTUATION = re.compile("[{};]")
_BRACE = re.compile("([{}])")
_IMPORTANT = re.compile(r"!\s*important\s*$")
_FEATURE = re.compile(r"\(\s*+([\w-]++)\s*+([:<>=]*+)([^()]*+)\)")


Rule = tuple[str, str, tuple[int, ...]]  # its selectors, its body and the screens where it applies


def rules(sheet: str, screens: tuple[int, ...] = SCREENS) -> Iterator[Rule]:
    pieces = _BRACE.split(_NOISE.sub(_quiet, sheet) + "}")
    blocks = [("", screens)]  # that are open
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        selectors, screens = blocks[-1]
        if selectors and screens:
            yield selectors, text, screens
        if brace == "{":
            prelude = text.rpartition(";")[2].replace("<!--", "").replace("-->", "").strip()
            if selectors:  # nested in a rule, which mail readers do not take
                blocks.append(("", ()))
            elif prelude.startswith("@"):
                blocks.append(("", _within(prelude[:500].lower(), screens)))
            else:
                blocks.append((prelude, screens if prelude else ()))
        elif len(blocks) > 1:
            blocks.pop()


def matching_screens(queries: str, screens: tuple[int, ...] = SCREENS) -> tuple[int, ...]:
    if not queries:
        return screens
    return tuple(x for x in screens if any(_holds(query, x) for query in queries.split(",")))


def declared(bodies: tuple[str, ...], quirks: bool) -> Declared:
    """What these set in the end, the last prevailing."""
    found: tuple[Declared, Declared] = {}, {}
    for body in filter(None, bodies):
        for text in _NOISE.sub(_quiet, body).split(";"):
            if own := (_known_declaration if len(text) < LONGEST else _declaration)(text, quirks):
                found[own[0]].update(own[1])
    return found[0] | found[1]


def _declaration(text: str, quirks: bool) -> tuple[bool, Declared] | None:
    """Whether it is important, and what it sets."""
    name, _, value = text.lower().partition(":")
    if (name := name.strip()) not in PROPERTIES:
        return None
    value, important = _IMPORTANT.subn("", value) if "!" in value else (value, 0)
    if not (value := value.strip()):
        return None
    own = longhands(name, value)
    if not quirks:
        own |= {name: UNKNOWN for name, value in own.items() if needs_quirks(name, value)}
    return bool(important), own


_known_declaration = lru_cache(maxsize=4000)(_declaration)


def _quiet(match: re.Match[str]) -> str:
    """Comments go, strings and addresses lose their punctuation, and escaped letters are spelt."""
    text = match[0]
    if text[0] == "\\":
        code = re.match(r"\\([0-9a-fA-F]+)", text)
        letter = chr(min(int(code[1], 16), 127)) if code else text[1]
        return letter if letter.isalpha() else _PUNCTUATION.sub("_", text)
    return "" if text[0] == "/" else _PUNCTUATION.sub("_", text)


@lru_cache(maxsize=200)
def _within(at_rule: str, screens: tuple[int, ...]) -> tuple[int, ...]:
    if at_rule.startswith("@media"):
        return matching_screens(at_rule[6:], screens)
    # Which readers support something we cannot tell, so this follows the newest.
    supported = at_rule.startswith("@supports") and "not" not in at_rule
    return screens if supported or at_rule.startswith("@layer") else ()


def _holds(query: str, width: int) -> bool:
    words = set(_FEATURE.sub(" ", query).split())
    holds = words <= {"not", "only", "all", "screen", "and"}
    for name, sign, value in _FEATURE.findall(query):
        size = {"width": width, "height": 800}.get(name.rpartition("-")[2])
        if size and (limit := length(value.strip())) is not None:
            holds &= limit <= size if name.startswith("min") or ">" in sign else size <= limit
        else:  # such as dark mode or a sharp screen: take it for the phone's
            holds &= width == SCREENS[0]
    return holds != ("not" in words)
