"""Log lines on standard error. Under systemd they carry a priority, and journald adds the time."""

import os
import select
from contextlib import suppress
from functools import cache

from .errors import UserError
from .safe import printable

_PRIORITIES = "JOURNAL_STREAM" in os.environ
_MAX_LINE = select.PIPE_BUF - 100  # bytes: a pipe that takes anything takes that much at once

_dropped = 0  # since a line got through
_uncounted = 0


def take_dropped() -> int:
    """How many lines were dropped since the last call."""
    global _uncounted
    count, _uncounted = _uncounted, 0
    return count


def info(line: str) -> None:
    """A full disk, or a reader that has stalled, costs lines and must not stop mail."""
    global _dropped, _uncounted
    data = printable(line).encode()[:_MAX_LINE] + b"\n"
    if _dropped:
        data = b"warning: %d lines were dropped, as the log took none\n%b" % (_dropped, data)
    with suppress(OSError):
        if select.select((), (2,), (), 0)[1] and os.write(_descriptor(), data) == len(data):
            _dropped = 0
            return
    _dropped, _uncounted = _dropped + 1, _uncounted + 1


@cache
def _descriptor() -> int:
    """A terminal with room for one byte counts as ready, so ours must not block. It is opened
    anew, as the shell shares the flags of standard error."""
    with suppress(OSError):
        return os.open(os.ttyname(2), os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
    return 2


def warning(line: str) -> None:
    info(f"{'<4>' * _PRIORITIES}warning: {line}")


def error(line: str) -> None:
    info(f"{'<3>' * _PRIORITIES}error: {line}")


def describe(problem: BaseException) -> str:
    """On one line. An unexpected exception also tells where it came from."""
    if isinstance(problem, UserError):
        return str(problem)
    trace = problem.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    place = f" in {trace.tb_frame.f_code.co_qualname}:{trace.tb_lineno}" if trace else ""
    return f"{type(problem).__name__}: {str(problem)[:200]}{place}"
