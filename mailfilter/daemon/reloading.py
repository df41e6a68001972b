"""Ask a running daemon to reload, and hear how it went. The answer comes through a named pipe."""

import fcntl
import os
import select
import signal
from contextlib import suppress
from io import FileIO
from pathlib import Path

from ..errors import UserError

_PIPE = "reloading"
# The daemon says first that it has heard, and then how it went, which may be after a refit.
HEARD_SECONDS, DONE_SECONDS = 10, 570
HEARD = "heard"


def request(pid: int, state: str) -> None:
    """Returns once the new workers have taken over."""
    path, folder = Path(state, _PIPE), os.open(state, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)  # one at a time
    try:
        path.unlink(missing_ok=True)
        os.mkfifo(path)
        path.chmod(0o622)  # as far as the folder lets anyone reach it
        with open(path, "r+b", buffering=0) as pipe:
            os.kill(pid, signal.SIGHUP)
            if (said := _listen(pipe, pid, HEARD_SECONDS)) == HEARD:
                said = _listen(pipe, pid, DONE_SECONDS)
        if said != "":
            raise UserError(said or f"the daemon has not answered in {state}; see its log")
    except ProcessLookupError:
        raise UserError(f"the daemon, process {pid}, is not running") from None
    finally:
        path.unlink(missing_ok=True)
        os.close(folder)


def _listen(pipe: FileIO, pid: int, seconds: int) -> str | None:
    for _ in range(seconds):
        if select.select([pipe], [], [], 1)[0]:
            return pipe.readline().decode(errors="replace").strip()
        os.kill(pid, 0)
    return None


def answer(state: str, failure: str = "") -> None:
    """Or HEARD."""
    with suppress(OSError):  # after a bare SIGHUP, nobody listens
        pipe = os.open(Path(state, _PIPE), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            os.write(pipe, " ".join(failure.split()).encode()[:4000] + b"\n")
        finally:
            os.close(pipe)
