"""The value and the parameters of a MIME field: RFC 2045 §5.1 and RFC 2231."""

import binascii
import re
from functools import lru_cache

from .charsets import to_utf8

_QUOTED = rb'"(?:[^"\\]|\\.)*"?'
# A comment follows white space or a mark. Within a bare value, brackets are a sender's slip.
_COMMENT = re.compile(rb'(%b)|(?<![^\s;="/])\((?:[^()\\]|\\.|\([^()]*\))*\)' % _QUOTED)
_VALUE = re.compile(rb"""[\s"']*([\w.+-]+)(?:\s*(/)\s*([\w.+-]+))?""")
_PARAMETER = re.compile(
    rb'[;\s"]([\w-]++)(?:\*(\d{1,3}))?(\*?)\s*=\s*(?:"((?:[^"\\]|\\.)*)|((?:[^;\s]++|\s++(?![\w*-]++=))*))'
)
_ESCAPE = re.compile(rb'\\(["\\])')


@lru_cache(maxsize=500)
def value(field: bytes) -> bytes:
    """What stands before the parameters, in lower case."""
    match = _VALUE.match(_bare(field))
    return b"".join(match.groups(b"")).lower() if match else b""


@lru_cache(maxsize=500)
def first_parameter(field: bytes, name: bytes) -> bytes:
    return next(iter(parameter(field, name)), b"")


def parameter(field: bytes, name: bytes) -> list[bytes]:
    """Each value that it is given. Readers disagree on which counts, so the caller decides."""
    if field.lower().find(name) < 0:
        return []
    values, pieces = [], dict[int, tuple[bytes, bool]]()
    for found, number, extended, quoted, bare in _PARAMETER.findall(_bare(field)):
        if found.lower() == name:
            text = _ESCAPE.sub(rb"\1", quoted) if b"\\" in quoted else quoted or bare.strip()
            if number or extended:
                pieces.setdefault(int(number or 0), (text, bool(extended)))
            else:
                values.append(text)
    return [_joined([pieces[at] for at in sorted(pieces)]), *values] if pieces else values


def _bare(field: bytes) -> bytes:
    return _COMMENT.sub(lambda match: match[1] or b" ", field) if field.find(b"(") >= 0 else field


def _joined(pieces: list[tuple[bytes, bool]]) -> bytes:
    first, extended = pieces[0]
    charset = b""
    if extended and first.count(b"'") >= 2:  # §4: charset'language'percent-text
        charset, _, first = first.split(b"'", 2)
    texts = [_unescaped(text) if x else text for text, x in [(first, extended), *pieces[1:]]]
    return to_utf8(b"".join(texts), charset) if charset else b"".join(texts)


def _unescaped(text: bytes) -> bytes:
    return binascii.a2b_qp(text.replace(b"=", b"%3D").replace(b"%", b"="))
