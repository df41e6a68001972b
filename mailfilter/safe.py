"""Text from mail, made harmless for terminals, logs and headers."""

import os
import re

_UNSAFE_IN_FIELD = re.compile(r"[^!#-+\--\[\]-~]")  # all but ASCII; space " , and \ too


def printable(text: str) -> str:
    """Escape whatever a terminal would act on or hide."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def valid(name: str) -> str:
    """Valid Unicode, which a file's name or an argument need not be."""
    return name if name.isascii() else os.fsencode(name).decode(errors="replace")


def field(text: str) -> str:
    """One ASCII word that cannot pass for another field of a log line or header."""
    return _UNSAFE_IN_FIELD.sub(lambda match: _escape(ord(match[0])), text)


def _escape(code: int) -> str:
    return f"\\x{code:02x}" if code < 256 else f"\\u{{{code:x}}}"
