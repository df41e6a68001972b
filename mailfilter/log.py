"""Log lines on standard error. Under systemd they carry a priority, and journald adds the time."""

import os
import select
from contextlib import suppress

from .safe import printable

_PRIORITIES = "JOURNAL_STREAM" in os.environ
_MAX_LINE = select.PIPE_BUF - 100  # bytes: a pipe that takes anything takes that much at once

_dropped = 0


def info(line: str) -> None:
    """A full disk, or a reader that has stalled, costs lines and must not stop mail."""
    global _dropped
    data = printable(line).encode()[:_MAX_LINE] + b"\n"
    if _dropped:
        data = b"warning: %d lines were dropped, as the log took none\n%b" % (_dropped, data)
    _dropped += 1
    with suppress(OSError):
        if select.select((), (2,), (), 0)[1]:
            os.write(2, data)
            _dropped = 0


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
