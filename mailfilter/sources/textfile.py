"""Read a file that a person wrote or a spreadsheet saved."""

import re
import sys
from pathlib import Path

import webencodings

from ..errors import UserError


def read_text(path: Path) -> str:
    """UTF-8, or whatever a byte-order mark says, with LF for every line end."""
    try:
        data = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
        text, _ = webencodings.decode(data, webencodings.UTF8, errors="strict")
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text; save the file as UTF-8")
    return re.sub(r"\r+\n?", "\n", text)
