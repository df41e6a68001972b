"""Read what is new in the folders of an IMAP account. Nothing on the server is changed."""

import imaplib
import os
import re
import ssl
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ..config.network import trusting
from ..errors import UserError, missing_extra
from .folders import Folder, Listed
from .mail_files import Message
from .marks import Marks
from .roles import Role
from .textfile import read_text

PASSWORD_VARIABLE = "MAILFILTER_IMAP_PASSWORD"
TIMEOUT = 60

# RFC 6154 §2. The last three only show the mail of other folders again.
_SPECIAL: dict[str, Role] = {
    "\\archive": "archive", "\\junk": "junk", "\\sent": "sent", "\\trash": "trash",
    "\\drafts": "drafts", "\\all": "unknown", "\\flagged": "unknown", "\\important": "unknown",
}  # fmt: skip
_UID = re.compile(rb"\bUID (\d+)")

Cursors = Callable[[str], str | None]  # how far the folder of this name has been read


class Account:
    def __init__(self, url: str, password_file: str | None, ca_file: str | None) -> None:
        shape = "write imaps://USER@HOST[:PORT]/FOLDER"
        try:
            parts = urlsplit(url)
            self._host, self._port = parts.hostname or "", parts.port or 993
        except ValueError:
            raise UserError(f"cannot read the IMAP address: {shape}") from None
        if parts.password is not None:
            raise UserError(f"give the password in --password-file or {PASSWORD_VARIABLE}")
        if parts.scheme != "imaps" or not parts.username or not self._host:
            raise UserError(f"IMAP needs TLS and a user: {shape}")
        self.user, self.named = unquote(parts.username), unquote(parts.path[1:])
        self.name = f"imaps://{self.user}@{self._host}:{self._port}"
        self._ca_file = ca_file
        self._password = os.environ.get(PASSWORD_VARIABLE, "")
        if password_file:
            self._password = read_text(Path(password_file)).partition("\n")[0]
        if not self._password:
            raise UserError(f"{self.name} needs --password-file or {PASSWORD_VARIABLE}")
        self._box: Any = None

    def folders(self, cursors: Cursors) -> list["ImapFolder"]:
        """All, or the one that the address names."""
        found = []
        with self.talking(self.name) as box:
            for listed in box.folder.list():
                flags = [flag.lower() for flag in listed.flags]
                if "\\noselect" not in flags and self.named in ("", listed.name):
                    path = listed.name.split(listed.delim) if listed.delim else [listed.name]
                    found.append(folder := ImapFolder(self, listed.name, cursors, tuple(path)))
                    folder.special = next((_SPECIAL[x] for x in flags if x in _SPECIAL), None)
        return found

    @contextmanager
    def talking(self, about: str) -> Iterator[Any]:
        try:
            from imap_tools.errors import ImapToolsError, MailboxFolderSelectError
            from imap_tools.mailbox import MailBox
        except ImportError:
            raise missing_extra("imap") from None
        try:
            if not self._box:
                context = trusting(self._ca_file)
                self._box = MailBox(self._host, self._port, TIMEOUT, ssl_context=context)
                self._box.login_utf8(self.user, self._password, initial_folder=None)
            yield self._box
        except (OSError, imaplib.IMAP4.error, ImapToolsError) as error:
            cause = str(error).replace(self._password, "***")
            if isinstance(error, ssl.SSLCertVerificationError):
                cause = f"certificate verify failed: {error.verify_message}; see --ca-file"
            elif isinstance(error, MailboxFolderSelectError):
                cause = "the server has no such folder, or will not open it"
            raise UserError(f"cannot read {about}: {cause}") from None

    def close(self) -> None:
        box, self._box = self._box, None
        with suppress(OSError, imaplib.IMAP4.error):
            if box:
                box.client.logout()


class ImapFolder(Folder):
    def __init__(
        self, account: Account, folder: str, cursors: Cursors, path: tuple[str, ...] = ()
    ) -> None:
        super().__init__(f"{account.name}/{folder}", path)
        self._account, self._folder, self._cursors = account, folder, cursors
        self.user = account.user

    def listing(self) -> Iterator[Listed]:
        with self._account.talking(self.name) as box:
            box.folder.set(self._folder, readonly=True)
            validity = box.folder.status(self._folder)["UIDVALIDITY"]
            # RFC 9051 §2.3.1.1: UIDs mean nothing once UIDVALIDITY has changed.
            known, _, last = (self._cursors(self.name) or "").partition(" ")
            done = int(last) if known == str(validity) else 0
            # "N:*" always includes the last message, even when its UID is below N.
            _, replies = box.client.uid("fetch", "*", "(UID)")
            highest = max(
                (int(x[1]) for x in map(_UID.search, filter(None, replies)) if x), default=0
            )
            if highest > done:
                for line, _ in self._fetch(box, f"{done + 1}:{highest}", "FLAGS INTERNALDATE"):
                    if (uid := _UID.search(line)) and (date := imaplib.Internaldate2tuple(line)):
                        flags = imaplib.ParseFlags(line)
                        marks = Marks(b"\\Deleted" in flags, b"\\Seen" in flags)
                        yield Listed(time.mktime(date), uid[1].decode(), marks)
            self.cursor = self.name, f"{validity} {max(done, highest)}"

    def read(self, keys: Collection[str]) -> Iterator[tuple[str, Message]]:
        uids = sorted(keys, key=int)
        with self._account.talking(self.name) as box:
            box.folder.set(self._folder, readonly=True)
            for at in range(0, len(uids), 10):
                for line, raw in self._fetch(box, ",".join(uids[at : at + 10]), "BODY.PEEK[]"):
                    if raw and (uid := _UID.search(line)):
                        yield uid[1].decode(), Message(f"{self.name}:{uid[1].decode()}", raw)

    def _fetch(self, box: Any, uids: str, what: str) -> Sequence[tuple[bytes, bytes]]:
        """Each message's line, and the literal within it."""
        status, replies = box.client.uid("fetch", uids, f"(UID {what})")
        if status != "OK":
            raise UserError(f"{self.name}: the server would not send {uids}")
        found: list[tuple[bytes, bytes]] = []
        for reply in filter(None, replies):
            if isinstance(reply, tuple):
                found.append(reply)
            elif found and not reply[:1].isdigit():  # the rest of the line, after its literal
                found[-1] = found[-1][0] + reply, found[-1][1]
            else:
                found.append((reply, b""))
        return found
