"""Say which key of a config is wrong, and what would be right.

msgspec tells that only in a text for programmers, so each key is tried by itself.
"""

from typing import Any, get_args, get_origin

import msgspec
from msgspec import inspect, structs

from ..errors import suggestion

_KINDS = {
    str: "text",
    int: "whole number",
    float: "number",
    bool: "true or false",
    list: "list",
    dict: "mapping",
    type(None): "nothing",
}
_BOUNDS = {"gt": ">", "ge": ">=", "le": "<="}


def find_mistake(value: object, wanted: Any, *path: str) -> str:
    """Empty if the value is of the wanted type."""
    try:
        msgspec.convert(value, wanted)
    except msgspec.ValidationError as error:
        failed_check = error.__cause__
    else:
        return ""
    place, kind = f"{'.'.join(path)}: " if path else "", inspect.type_info(wanted)
    inner: list[tuple[object, Any, str]] = []  # values, their types and their keys
    if isinstance(value, dict) and isinstance(kind, inspect.StructType):
        known = {field.name: field.type for field in structs.fields(wanted)}
        for key in value:
            if key not in known:
                return f"{place}unknown key {key}; {suggestion(str(key), list(known))}"
        inner = [(item, known[key], key) for key, item in value.items()]
    elif isinstance(value, dict) and get_origin(wanted) is dict:
        inner = [(key, str, str(key)) for key in value]
        inner += [(item, get_args(wanted)[1], str(key)) for key, item in value.items()]
    elif isinstance(value, list) and get_origin(wanted) is list:
        inner = [(item, get_args(wanted)[0], str(at)) for at, item in enumerate(value, 1)]
    for item, its_type, key in inner:
        if mistake := find_mistake(item, its_type, *path, key):
            return mistake
    if failed_check:
        return f"{place}{failed_check}"
    if isinstance(value, str) and (choices := _choices(kind)):
        return f"{place}{value!r} is not allowed; choose from {', '.join(choices)}."
    given = value if _describe(kind).startswith(_kind(value)) else _kind(value)
    return f"{place}expected {_describe(kind)}, got {given}"


def _kind(value: object) -> str:
    return _KINDS.get(type(value), type(value).__name__)


def _choices(kind: inspect.Type) -> list[str]:
    if isinstance(kind, inspect.Metadata):
        return _choices(kind.type)
    if isinstance(kind, inspect.UnionType):
        return [choice for member in kind.types for choice in _choices(member)]
    return list(map(str, kind.values)) if isinstance(kind, inspect.LiteralType) else []


def _describe(kind: inspect.Type) -> str:
    match kind:
        case inspect.Metadata():
            return _describe(kind.type)
        case inspect.UnionType():
            return " or ".join(map(_describe, kind.types))
        case inspect.IntType() | inspect.FloatType():
            bounds = {sign: getattr(kind, name) for name, sign in _BOUNDS.items()}
            limits = " and".join(f" {sign} {n:g}" for sign, n in bounds.items() if n is not None)
            return _KINDS[int if isinstance(kind, inspect.IntType) else float] + limits
        case inspect.ListType():
            return f"list of {_describe(kind.item_type)}"
        case inspect.StructType() | inspect.DictType():
            return _KINDS[dict]
        case inspect.BoolType():
            return _KINDS[bool]
        case inspect.NoneType():
            return _KINDS[type(None)]
    return _KINDS[str]
