"""Runs the parsers that may crash, hang or balloon in a process of their own, under limits.

It starts when first needed, and ends when it has been idle for a while. It is no security
boundary: it has our user's rights. Still, what it answers is data, and is never unpickled.
"""

import os
import select
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from msgspec import DecodeError, msgpack

if TYPE_CHECKING:
    from subprocess import Popen

T = TypeVar("T")

MEMORY = 512 * 2**20  # of address space
JOB_SECONDS, MESSAGE_SECONDS = 2.0, 5.0
START_SECONDS, IDLE_SECONDS = 10.0, 60.0


class WouldWaitError(Exception):
    """The message needs the sandbox, and the caller cannot wait for it."""


class Sandbox:
    """One message's use of it."""

    def __init__(self, seconds: float | None = MESSAGE_SECONDS) -> None:
        """With no seconds left, jobs fail at once. With None, they raise WouldWaitError."""
        self._seconds = seconds

    def run(self, job: Callable[[bytes], T], data: bytes, result: type[T]) -> T | None:
        """None if the job failed in any way."""
        if self._seconds is None:
            raise WouldWaitError
        if self._seconds <= 0:
            return None
        request = msgpack.encode((job.__module__, job.__name__, data))
        with _lock, suppress(OSError, DecodeError):
            _child.wake()
            started = time.monotonic()
            try:
                answer = _child.ask(request, min(JOB_SECONDS, self._seconds))
            finally:
                self._seconds -= time.monotonic() - started
            return msgpack.decode(answer, type=result)
        return None


class _Child:
    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None
        self._owner, self._used = 0, 0.0

    def wake(self) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        fresh = time.monotonic() < self._used + IDLE_SECONDS / 2
        if self._process and self._owner == os.getpid() and fresh and self._process.poll() is None:
            return
        self._stop()
        path = {"PYTHONPATH": os.pathsep.join(sys.path)}  # and none of our secrets
        argv = [sys.executable, "-P", "-m", __name__]
        self._process = Popen(argv, 0, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=path)
        self._owner = os.getpid()
        self.ask(b"", START_SECONDS)

    def ask(self, request: bytes, seconds: float) -> bytes:
        assert self._process and self._process.stdin and self._process.stdout
        deadline = time.monotonic() + seconds
        try:
            _send(self._process.stdin.fileno(), request, deadline)
            answer = _receive(self._process.stdout.fileno(), deadline)
        except BaseException:
            self._stop()
            raise
        self._used = time.monotonic()
        return answer

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process and self._owner == os.getpid():
            with process:
                process.kill()


_child, _lock = _Child(), threading.Lock()


def _wait(pipe: int, event: int, deadline: float) -> None:
    poll = select.poll()
    poll.register(pipe, event)
    if not poll.poll(1000 * max(0, deadline - time.monotonic())):
        raise TimeoutError


def _send(pipe: int, data: bytes, deadline: float) -> None:
    os.set_blocking(pipe, False)
    rest = memoryview(len(data).to_bytes(4) + data)
    while rest:
        _wait(pipe, select.POLLOUT, deadline)
        rest = rest[os.write(pipe, rest) :]


def _receive(pipe: int, deadline: float) -> bytes:
    data = bytearray()
    while len(data) < 4 or len(data) < 4 + int.from_bytes(data[:4]):
        _wait(pipe, select.POLLIN, deadline)
        if not (piece := os.read(pipe, 1 << 16)):
            raise BrokenPipeError
        data += piece
    return bytes(data[4:])


def _serve() -> None:
    import resource
    import signal

    answers = os.dup(1)
    os.dup2(2, 1)  # whatever a library prints is no answer
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    while True:
        request, answer = _receive(0, time.monotonic() + IDLE_SECONDS), b""
        signal.alarm(int(2 * JOB_SECONDS))  # ends a hung job even if our parent is gone
        if request:
            module, name, data = msgpack.decode(request)
            with suppress(Exception):
                answer = msgpack.encode(getattr(import_module(module), name)(data))
        signal.alarm(0)
        _send(answers, answer, time.monotonic() + IDLE_SECONDS)


if __name__ == "__main__":
    _serve()
