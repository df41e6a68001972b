"""Log lines on standard error. Under systemd they carry a priority, and journald adds the time."""

import os
from contextlib import suppress

from .safe import printable

_PRIORITIES = "JOURNAL_STREAM" in os.environ


def info(line: str) -> None:
    with suppress(OSError):  # a full log disk must not stop mail
        os.write(2, printable(line).encode() + b"\n")


def warning(line: str) -> None:
    info(f"{'<4>' * _PRIORITIES}warning: {line}")


def error(line: str) -> None:
    info(f"{'<3>' * _PRIORITIES}error: {line}")


def describe(problem: BaseException) -> str:
    """An unexpected exception and where it came from, on one line."""
    trace = problem.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f" in {trace.tb_frame.f_code.co_qualname}:{trace.tb_lineno}" if trace else ""
    return f"{type(problem).__name__}: {str(problem)[:200]}{place}"
