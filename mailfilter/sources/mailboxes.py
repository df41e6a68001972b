"""Find the messages in files, mboxes, Maildirs and folders, and say what was left out."""

import os
import re
from collections.abc import Iterator

from ..errors import UserError
from .mail_files import Message, Skip, read_file

HOUSEKEEPING = re.compile(
    r"\.|dovecot|courier|cyrus\.|(?:maildirsize|maildirfolder|subscriptions|desktop\.ini)$"
    r"|.*\.(?:msf|lock|index|plist)$",
    re.I,
)


def read_source(source: str, skip: Skip) -> Iterator[Message]:
    """Each message of a file, a folder or `-`."""
    if source.startswith(("imap://", "imaps://")):
        raise UserError("only `learn` and `import` read from IMAP")
    if source != "-" and os.path.isdir(source):
        return _read_folder(source, skip)
    return read_file(source, skip)


def entries_of(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from entries
    except OSError as error:
        raise UserError(f"cannot read {folder}: {error.strerror}") from None


def _read_folder(folder: str, skip: Skip, depth: int = 0) -> Iterator[Message]:
    entries = sorted(entries_of(folder), key=lambda entry: entry.name)
    maildir = any(entry.name in ("cur", "new") and entry.is_dir() for entry in entries)
    single = os.path.basename(folder.rstrip("/")) in ("cur", "new")
    for entry in entries:
        if entry.is_dir():
            if entry.name in ("cur", "new") or not (maildir or entry.name.startswith(".")):
                if entry.is_symlink() and depth:
                    skip(entry.path, "a link to a folder")
                else:
                    yield from _read_folder(entry.path, skip, depth + 1)
            elif entry.name != "tmp":  # .Junk inside an inbox must not be learned as ham
                skip(entry.path, "another mail folder, to be named by itself")
        elif maildir or HOUSEKEEPING.match(entry.name) or not entry.is_file():
            skip(entry.path, "not a message")
        elif single and not os.path.exists(entry.path):
            skip(entry.path, "moved while the folder was read")
        else:
            for message in read_file(entry.path, skip, single):
                if message.raw:
                    yield message
                else:
                    skip(message.name, "empty")
