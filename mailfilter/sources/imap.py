"""Read what is new in a folder on an IMAP server. Nothing on the server is changed."""

import imaplib
import os
import ssl
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from ..errors import UserError, missing_extra
from .textfile import read_text

PASSWORD_VARIABLE = "MAILFILTER_IMAP_PASSWORD"
TIMEOUT = 60


class Folder:
    def __init__(self, url: str, password_file: Path | None, ca_file: str | None) -> None:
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
        self._user, self._folder = unquote(parts.username), unquote(parts.path[1:]) or "INBOX"
        self.name = f"imaps://{self._user}@{self._host}:{self._port}/{self._folder}"
        self._ca_file = ca_file
        self._password = os.environ.get(PASSWORD_VARIABLE, "")
        if password_file:
            self._password = read_text(password_file).partition("\n")[0]
        if not self._password:
            raise UserError(f"{self.name} needs --password-file or {PASSWORD_VARIABLE}")
        self.cursor = ""  # UIDVALIDITY and the last UID read

    def read(self, cursor: str | None) -> Iterator[tuple[str, bytes]]:
        try:
            from imap_tools.errors import ImapToolsError, MailboxFolderSelectError
            from imap_tools.mailbox import MailBox
        except ImportError:
            raise missing_extra("imap") from None
        try:
            context = ssl.create_default_context(cafile=self._ca_file)
            with MailBox(self._host, self._port, TIMEOUT, ssl_context=context) as box:
                box.login_utf8(self._user, self._password, initial_folder=None)
                box.folder.set(self._folder, readonly=True)
                validity = box.folder.status(self._folder)["UIDVALIDITY"]
                # RFC 9051 §2.3.1.1: UIDs mean nothing once UIDVALIDITY has changed.
                known, _, last = (cursor or "").partition(" ")
                done = int(last) if known == str(validity) else 0
                # "N:*" always includes the last message, even when its UID is below N.
                uids = sorted(uid for uid in map(int, box.uids(f"UID {done + 1}:*")) if uid > done)
                for at in range(0, len(uids), 20):
                    some = ",".join(map(str, uids[at : at + 20]))
                    status, replies = box.client.uid("fetch", some, "(BODY.PEEK[])")
                    if status != "OK":
                        raise UserError(f"{self.name}: the server would not send {some}")
                    for reply in replies:
                        if isinstance(reply, tuple):
                            yield f"{self.name}:{int(reply[0].split()[0])}", reply[1]
                self.cursor = f"{validity} {max(uids, default=done)}"
        except (OSError, imaplib.IMAP4.error, ImapToolsError) as error:
            cause = str(error).replace(self._password, "***")
            if isinstance(error, ssl.SSLCertVerificationError):
                cause = f"certificate verify failed: {error.verify_message}; see --ca-file"
            elif isinstance(error, MailboxFolderSelectError):
                cause = "the server has no such folder, or will not open it"
            raise UserError(f"cannot read {self.name}: {cause}") from None
