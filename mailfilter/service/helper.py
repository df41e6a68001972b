"""Runs what may refit the model in a process of its own.

A refit takes seconds and hundreds of megabytes, which a process that carries mail cannot spare.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

from ..errors import StoreError

T = TypeVar("T")


def apart(work: Callable[[], T]) -> T:
    """Blocks. `work` is pickled, as are its result and what it raises: only we hold the pipes."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps(work),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    if done.returncode:
        raise StoreError(f"the process that teaches the model ended with status {done.returncode}")
    result: T
    result, error = pickle.loads(done.stdout)
    if error:
        raise error
    return result


def _main() -> None:
    work = pickle.load(sys.stdin.buffer)
    answer: tuple[object, Exception | None]
    try:
        answer = work(), None
    except Exception as error:
        answer = None, error
    pickle.dump(answer, sys.stdout.buffer)


if __name__ == "__main__":
    _main()
