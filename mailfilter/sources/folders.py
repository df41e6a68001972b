"""Finds the mail folders under a path: on a server, in a mail program's profile, or exported.

Only the names within an account say what a folder is for. Above it they name domains and users,
and a user may well be called "spam" or "archive".
"""

import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from itertools import islice
from typing import NamedTuple

from ..errors import UserError
from ..mail.mime import read_part
from .mail_files import FROM_DOVECOT, Message, Skip, read_file
from .mailboxes import HOUSEKEEPING, entries_of
from .marks import Marks, of_maildir
from .roles import Role, decoded, role_of_name, sounds_like_junk

MAX_DEPTH = 40
_ENDING = re.compile(r"(?:\.(?:sbd|mbox|mbx|gz|bz2|xz|zst|lz4))+$", re.I)
_MESSAGE_FILE = re.compile(r".*\.emlx?|\d+\.?", re.I)
_DELIVERED = re.compile(r"\d{9,10}(?=\.)")
# Apple Mail's own levels, below the folder that the user named.
_APPLE = re.compile(r"[0-9A-F-]{36}|Data|Messages|\d|mbox")


class Listed(NamedTuple):
    time: float  # of its arrival
    key: str  # by which its folder finds it again
    marks: Marks


class Folder(ABC):
    special: Role | None = None  # what its server says that it is for
    user = ""
    cursor: tuple[str, str] | None = None  # to be stored once its mail has been learned

    def __init__(self, name: str, path: tuple[str, ...]) -> None:
        self.name, self.path = name, path  # the latter within its account

    @abstractmethod
    def listing(self) -> Iterator[Listed]: ...

    @abstractmethod
    def read(self, keys: Collection[str]) -> Iterator[tuple[str, Message]]: ...


class _Files(Folder):
    """A file for each message, as in a Maildir."""

    def __init__(self, name: str, path: tuple[str, ...], maildir: bool, skip: Skip) -> None:
        super().__init__(name, path)
        self._maildir, self._skip = maildir, skip

    def listing(self) -> Iterator[Listed]:
        places = (
            [os.path.join(self.name, x) for x in ("cur", "new")] if self._maildir else [self.name]
        )
        for entry in (x for place in places if os.path.isdir(place) for x in entries_of(place)):
            wanted = entry.name[0] != "." if self._maildir else _MESSAGE_FILE.fullmatch(entry.name)
            if wanted and entry.is_file():
                with suppress(FileNotFoundError):  # its user has just read or moved it
                    yield from self._listed(entry, entry.stat().st_mtime)

    def _listed(self, entry: os.DirEntry[str], changed: float) -> Iterator[Listed]:
        if (stamp := _DELIVERED.match(entry.name)) and not entry.name.endswith(
            ".eml"
        ):  # a copy or a migration makes one of them later
            yield Listed(min(changed, int(stamp[0])), entry.path, of_maildir(entry.name))
        else:
            for key, message in self.read([entry.path]):
                yield Listed(_arrival(message, changed), key, message.marks)

    def read(self, keys: Collection[str]) -> Iterator[tuple[str, Message]]:
        for key in keys:
            yield from ((key, message) for message in _forgiving(key, self._skip, single=True))


class _Mbox(Folder):
    def __init__(self, name: str, path: tuple[str, ...], skip: Skip) -> None:
        super().__init__(name, path)
        self._skip = skip

    def listing(self) -> Iterator[Listed]:
        changed = os.stat(self.name).st_mtime
        for message in self._messages(self._skip):
            yield Listed(_arrival(message, changed), _key(message), message.marks)

    def read(self, keys: Collection[str]) -> Iterator[tuple[str, Message]]:
        for message in self._messages(lambda *_: None):
            if (key := _key(message)) in keys:
                yield key, message

    def _messages(self, skip: Skip) -> Iterator[Message]:
        return _forgiving(self.name, skip, single=False)


def _forgiving(path: str, skip: Skip, single: bool) -> Iterator[Message]:
    """One bad file among a server's millions stops nothing."""
    try:
        yield from read_file(path, skip, single)
    except UserError as error:
        cause = str(error).replace(f" {path}", "", 1).removeprefix(path).strip()
        skip(path, cause if os.path.exists(path) else "moved while the folder was read")


def find_folders(path: str, skip: Skip) -> Iterator[Folder]:
    if not os.path.exists(path):
        raise UserError(f"cannot read {path}: No such file or directory")
    parent, name = os.path.split(os.path.abspath(path))
    if name in ("cur", "new") and os.path.isdir(path):
        yield from islice(find_folders(parent, skip), 1)
    elif not os.path.isdir(path):
        yield _Mbox(path, _mbox_path(parent, name, None), skip)
    else:
        named = role_of_name(_names(name)[0]) != "unknown" or (
            name[:1] == "." and _is_maildir(parent)
        )
        yield from _walk(path.rstrip("/") or "/", _names(name) if named else None, skip, MAX_DEPTH)


def _walk(place: str, path: tuple[str, ...] | None, skip: Skip, depth: int) -> Iterator[Folder]:
    """`path` is None above an account, and empty at its top."""
    own, maildir, loose, entries = os.path.basename(place), _is_maildir(place), False, []
    if own == "dbox-Mails":
        skip(place, f"in a format that only Dovecot reads: {FROM_DOVECOT}")
        return
    if place.endswith("/Mail/Feeds"):  # Thunderbird's news feeds
        return
    for entry in entries_of(place):
        if entry.is_dir():
            entries += [entry] if not maildir or entry.name not in ("cur", "new", "tmp") else []
        elif _MESSAGE_FILE.fullmatch(entry.name) and not _starts_mbox(entry, entry.name.isdigit()):
            loose = True
        elif not (maildir or HOUSEKEEPING.match(entry.name)) and _starts_mbox(entry, True):
            entries.append(entry)
    if maildir or loose:
        usual = maildir and role_of_name(own) == "unknown" and not sounds_like_junk(own)
        yield _Files(place, path or (("INBOX",) if usual else (f"{own} (a user?)",)), maildir, skip)
    roles = {role_of_name(_names(entry.name)[0]) for entry in entries if entry.name[0] != "."}
    if path is None and (
        maildir or "inbox" in roles or len(roles & {"sent", "drafts", "trash"}) > 1
    ):
        path = ()
    for entry in sorted(entries, key=lambda entry: entry.name):
        if not entry.is_dir():
            yield _Mbox(entry.path, _mbox_path(place, entry.name, path), skip)
        elif entry.is_symlink() or not depth:
            skip(entry.path, "a link to a folder" if depth else "too deep")
        elif not os.access(entry.path, os.R_OK | os.X_OK):
            skip(entry.path, "no permission: run as root")
        else:
            yield from _walk(entry.path, _below(path, entry.name), skip, depth - 1)


def _below(path: tuple[str, ...] | None, name: str) -> tuple[str, ...] | None:
    if name.lower() in ("maildir", ".maildir"):
        return None
    if path and _APPLE.fullmatch(name):
        return path
    # These forms are given to folders only, and so tell of an account too.
    folder = _ENDING.search(name) or (name[0] == "." and role_of_name(_names(name)[0]) != "unknown")
    return (*(path or ()), *_names(name)) if path is not None or folder else None


def _mbox_path(parent: str, name: str, path: tuple[str, ...] | None) -> tuple[str, ...]:
    if parent.endswith(("/var/mail", "/spool/mail")):  # named after its user
        return ("INBOX",)
    return path if path and name == "mbox" else (*(path or ()), *_names(name))


def _names(name: str) -> tuple[str, ...]:
    """Maildir++ writes a folder's whole path in one name, with dots."""
    parts = name[1:].split(".") if name[:1] == "." else [_ENDING.sub("", name)]
    return tuple(map(decoded, parts))


def _is_maildir(place: str) -> bool:
    return any(os.path.isdir(os.path.join(place, name)) for name in ("cur", "new"))


def _starts_mbox(entry: os.DirEntry[str], may_be: bool) -> bool:
    if not (may_be and entry.is_file()):
        return False
    if re.search(r"\.mb(?:ox|x)\b", entry.name, re.I):
        return True
    with suppress(OSError), open(entry.path, "rb") as file:
        return file.read(20).lstrip(b"\xef\xbb\xbf\r\n").startswith(b"From ")
    return False


def _key(message: Message) -> str:
    """Not its number, as mail may be delivered and expunged between our two readings."""
    return f"{len(message.raw)} {hash(message.raw[:2000])}"


def _arrival(message: Message, latest: float) -> float:
    """By the receiving server's clock where it shows, as spam lies about its date."""
    top = read_part(message.raw, 0, len(message.raw))
    separator = (message.separator or b"").split(maxsplit=2)[2:]
    for text in (top.field(b"received").rpartition(b";")[2], top.field(b"date"), *separator):
        with suppress(ValueError, OverflowError, IndexError):
            if date := parsedate_tz(text.decode("latin-1")):
                return min(mktime_tz(date), time.time())
    return latest
