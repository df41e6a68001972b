"""What an invitation shows: RFC 5545 §3.1 and §3.3.11."""

import re

_FOLD = re.compile(rb"\r?\n[ \t]")
_SHOWN = re.compile(
    rb'^(?:SUMMARY|DESCRIPTION|LOCATION|COMMENT|URL)(?:;(?:[^":\n]++|"[^"\n]*+")*)?:(.*)',
    re.M | re.I,
)
_ESCAPE = re.compile(rb"\\(.)")


def calendar_text(data: bytes) -> bytes:
    text = b"\n".join(dict.fromkeys(_SHOWN.findall(_FOLD.sub(b"", data))))
    return _ESCAPE.sub(lambda match: b"\n" if match[1] in b"nN" else match[1], text)
