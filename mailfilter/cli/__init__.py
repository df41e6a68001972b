"""Arguments, output and exit codes. A command's module is imported only when it runs."""

import gc
import os
import sys
from importlib import import_module
from keyword import iskeyword
from typing import NoReturn

from ..errors import StoreError, UserError
from ..safe import printable
from .arguments import COMMANDS, parse

EX_TEMPFAIL = 75  # sysexits.h: worth trying again


def run(argv: list[str]) -> int:
    name, args = parse(argv)
    module = import_module(f".{COMMANDS[name].module}", __name__)
    function = f"{name}_" if iskeyword(name) else name.replace("-", "_")
    try:
        status: int = getattr(module, function)(args) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # as in `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        print(f"mailfilter: {printable(cause)}", file=sys.stderr)
        return EX_TEMPFAIL if isinstance(error, StoreError) else 1
    except KeyboardInterrupt:
        return 130
    return status


def main() -> NoReturn:
    # numpy would start a thread per core, for linear algebra that we never do.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # our objects form few cycles, and imports make very many
    # Once glibc has freed a block this large, it stops returning each batch's arrays to the
    # kernel and faulting them in again: 5% of a bulk run.
    bytes(4 * 2**20)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()  # or the interpreter would search everything for cycles on its way out
    sys.exit(status)
