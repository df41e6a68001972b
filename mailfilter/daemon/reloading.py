"""Ask a running daemon to reload, and hear how it went. The answer comes through a named pipe."""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path

from ..errors import UserError

_PIPE = "reloading"


def request(pid: int, state: str) -> None:
    """Returns once the new workers have taken over."""
    path = Path(state, _PIPE)
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    try:
        path.chmod(0o622)  # as far as the folder lets anyone reach it
        with open(path, "r+b", buffering=0) as pipe:
            os.kill(pid, signal.SIGHUP)
            while not select.select([pipe], [], [], 1)[0]:
                os.kill(pid, 0)
            if cause := pipe.read(4096).decode(errors="replace").strip():
                raise UserError(cause)
    except ProcessLookupError:
        raise UserError(f"the daemon, process {pid}, is not running") from None
    finally:
        path.unlink(missing_ok=True)


def answer(state: str, failure: str = "") -> None:
    with suppress(OSError):  # after a bare SIGHUP, nobody listens
        pipe = os.open(Path(state, _PIPE), os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            os.write(pipe, f"{failure}\n".encode()[:4096])
        finally:
            os.close(pipe)
