"""The syntax of CSS: a style sheet's rules, and the declarations that bear on what is shown.

A full CSS parser in Python takes ten times as long as all the rest of a message.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .values import PROPERTIES, Declared, length, longhands

SCREENS = (375, 1200)  # pixels wide: a phone and a desktop

_NOISE = re.compile(
    r"""/\*(?s:.*?)(?:\*/|$)|"[^"\n]*+"?|'[^'\n]*+'?|url\([^)]*+\)?|\\(?:[0-9a-fA-F]{1,6} ?|.)"""
)
_PUNCTUATION = re.compile("[{};]")
_BRACE = re.compile("([{}])")
_IMPORTANT = re.compile(r"!\s*important\s*$")
_FEATURE = re.compile(r"\(\s*+([\w-]++)\s*+([:<>=]*+)([^()]*+)\)")


class Rule(NamedTuple):
    selectors: str
    body: str
    screens: tuple[int, ...]  # on which it applies


class Declarations(NamedTuple):
    normal: Declared
    important: Declared


def rules(sheet: str, screens: tuple[int, ...] = SCREENS) -> Iterator[Rule]:
    pieces = _BRACE.split(_NOISE.sub(_quiet, sheet) + "}")
    blocks = [("", screens)]  # that are open
    for text, brace in zip(pieces[::2], pieces[1::2], strict=False):
        selectors, screens = blocks[-1]
        if selectors and screens:
            yield Rule(selectors, text, screens)
        if brace == "{":
            prelude = text.rpartition(";")[2].replace("<!--", "").replace("-->", "").strip()
            if selectors:  # nested in a rule, which mail readers do not take
                blocks.append(("", ()))
            elif prelude.startswith("@"):
                blocks.append(("", _within(prelude.lower(), screens)))
            else:
                blocks.append((prelude, screens if prelude else ()))
        elif len(blocks) > 1:
            blocks.pop()


def matching_screens(queries: str, screens: tuple[int, ...] = SCREENS) -> tuple[int, ...]:
    return tuple(x for x in screens if any(_holds(query, x) for query in queries.split(",")))


def declarations(body: str) -> Declarations:
    found = Declarations({}, {})
    for declaration in _NOISE.sub(_quiet, body).lower().split(";"):
        name, _, value = declaration.partition(":")
        if (name := name.strip()) in PROPERTIES:
            value, important = _IMPORTANT.subn("", value) if "!" in value else (value, 0)
            if value := value.strip():
                found[important].update(longhands(name, value))
    return found


def _quiet(match: re.Match[str]) -> str:
    """Comments go, strings and addresses lose their punctuation, and escaped letters are spelt."""
    text = match[0]
    if text[0] == "\\":
        code = re.match(r"\\([0-9a-fA-F]+)", text)
        letter = chr(min(int(code[1], 16), 127)) if code else text[1]
        return letter if letter.isalpha() else _PUNCTUATION.sub("_", text)
    return "" if text[0] == "/" else _PUNCTUATION.sub("_", text)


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
