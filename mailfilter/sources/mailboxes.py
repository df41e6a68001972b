"""Find the messages in files, mboxes, Maildirs and folders, and say what was left out."""

import os
import re
from collections.abc import Iterator

from ..errors import UserError
from .mail_files import Message, Skip, read_file
from .roles import role_of_name

# MH marks a deleted message with a comma.
HOUSEKEEPING = re.compile(
    r"\.|,\d+$|(?!.*\.eml$)(?:dovecot|courier|cyrus\.)"
    r"|(?:maildirsize|maildirfolder|subscriptions|desktop\.ini|(?:filter|junk)log\.html)$"
    r"|(?:msgFilterRules|popstate)\.dat$|.*\.(?:msf|lock|index|plist|emlxpart)$",
    re.I,
)
_APART = "another mail folder, to be named by itself"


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
    unwanted = _beside_mail(entries)
    for entry in entries:
        if entry.name in unwanted:
            skip(entry.path, unwanted[entry.name])
        elif entry.is_dir():
            if entry.name in ("cur", "new") or not (maildir or entry.name.startswith(".")):
                if entry.is_symlink() and depth:
                    skip(entry.path, "a link to a folder")
                else:
                    yield from _read_folder(entry.path, skip, depth + 1)
            elif entry.name != "tmp":  # .Junk inside an inbox must not be learned as ham
                skip(entry.path, _APART)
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


def _beside_mail(entries: list[os.DirEntry[str]]) -> dict[str, str]:
    """What a mail program keeps next to it, by name, and why that is not read."""
    names = {entry.name for entry in entries}
    found = {"Attachments": "not a message"} if "Messages" in names else {}  # Apple Mail
    folders = {x: role_of_name(x) for x in names if f"{x}.msf" in names}  # Thunderbird
    if "inbox" in folders.values():
        found |= {name: _APART for name, role in folders.items() if role in ("junk", "trash")}
    return found
