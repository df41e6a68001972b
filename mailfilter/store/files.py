"""Files in the state folder. They hold mail, so only their owner and group may read them.

Whoever makes a file, it takes the folder's owner and group, so that a command run as root or by
a member of the group leaves it usable by the service.
"""

import glob
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import UserError


def state_folder(path: str) -> Path:
    folder = Path(path)
    try:
        if not folder.is_dir():
            folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot create the state folder {folder}: {error.strerror}") from None
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise UserError(
            f"no access to the state folder {folder}: "
            "run as root or as a member of its group, or choose another with --state"
        )
    return folder


def create(path: Path) -> None:
    """Make an empty file, unless there is one."""
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
        try:
            folder = path.parent.stat()
            # In a folder that is open to all, such as /tmp, the group says nothing about trust.
            if not folder.st_mode & 0o002:
                # The service may not call chown; there, the folder's setgid bit gives the group.
                with suppress(PermissionError):
                    os.fchown(descriptor, folder.st_uid if os.geteuid() == 0 else -1, folder.st_gid)
                if folder.st_mode & 0o020 and os.fstat(descriptor).st_gid == folder.st_gid:
                    os.fchmod(descriptor, 0o660)
        finally:
            os.close(descriptor)


def announcement(state: str) -> Path:
    return Path(state, "revision")


def announce(path: Path) -> None:
    """Change this file, so that the workers here ask the database before their next message."""
    with suppress(OSError):  # they also poll
        create(path)
        descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)
        try:
            os.write(descriptor, os.urandom(16))
        finally:
            os.close(descriptor)


@contextmanager
def scratch(path: Path) -> Iterator[Path]:
    """Give a new, hidden file beside `path`, and remove it afterwards."""
    for left in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 12}"):
        with suppress(OSError):  # by a process that was killed
            if left.stat().st_mtime < time.time() - 3600:
                left.unlink()
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    try:
        create(draft)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a new file to fill, which then takes the place of `path` in one step."""
    with scratch(path) as draft:
        yield draft
        draft.replace(path)


def write_durably(path: Path, data: bytes) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make its new names durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
