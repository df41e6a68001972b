"""Sources that carry their own labels: an index, a table, or a folder per label."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from ..config import label_name
from ..errors import UserError
from ..mail.addresses import address_in, normal
from ..mail.authentication import UNKNOWN, Authentication, conclude, reported
from ..mail.excerpt import Excerpt, take_excerpt
from ..mail.mime import read_part
from ..safe import valid
from .mail_files import Skip, read_message
from .mailboxes import read_source
from .marks import Marks
from .roles import Roles
from .textfile import read_text


class Item(Struct):
    name: str
    label: str
    excerpt: Excerpt
    authentication: Authentication = UNKNOWN  # as far as its own header tells

    @property
    def source(self) -> str:
        return valid(self.name)


class Reader(NamedTuple):
    skip: Skip
    subject_tags: Sequence[str] = ()
    label_column: str | None = None
    text_column: str | None = None
    spam_labels: Sequence[str] = ("spam",)
    authserv_ids: Sequence[str] = ()

    def source(self, source: str, label: str = "") -> Iterator[Item]:
        for message in read_source(source, self.skip):
            name, raw = message.name, message.raw
            if label and name == source and (name.lower().endswith(_TABLES) or _INDEX.match(raw)):
                raise UserError(f"{name} has labels of its own: pass it with --index, and no label")
            if reason := label and self.unfit(message.marks, label):
                self.skip(name, reason)
            else:
                yield self.item(name, label, raw)

    def item(self, name: str, label: str, raw: bytes) -> Item:
        excerpt = take_excerpt(raw, self.subject_tags)
        if not self.authserv_ids or excerpt.author.others:
            return Item(name, label, excerpt)
        top = read_part(raw, 0, len(raw))
        sender = normal(address_in(top.field(b"return-path").decode(errors="replace")))
        checks = reported(top, self.authserv_ids, excerpt.author.address, sender)
        return Item(name, label, excerpt, conclude(checks, top, sender))

    def unfit(self, marks: Marks, label: str) -> str:
        """Why a message in a folder of this label should not have it, if so."""
        if marks.deleted:  # which is what moving it to another folder leaves behind
            return "deleted"
        role = Roles().of_labels(marks.labels) if marks.labels else ""
        unwanted = role in ("junk", "trash") and label not in self.spam_labels
        return f"labelled as {role} in Gmail" if unwanted else ""

    def labelled(self, path: Path) -> Iterator[Item]:
        if path.is_dir():
            return self._folders(path)
        if path.suffix.lower() in _TABLES or self.label_column or self.text_column:
            return self._table(path)
        return self._lines(path)

    def _folders(self, path: Path) -> Iterator[Item]:
        if (path / "cur").is_dir():
            raise UserError(f"{path} is a Maildir, which has no labels: give it as a source")
        for folder in sorted(path.iterdir()):
            if folder.is_dir() and not folder.name.startswith("."):
                yield from self.source(str(folder), _label(folder.name, str(folder)))
            else:
                self.skip(str(folder), "not a label's folder")

    def _table(self, path: Path) -> Iterator[Item]:
        from .table import read_table

        for line, label, text in read_table(path, self.label_column, self.text_column):
            name = f"{path}:{line}"
            yield Item(name, _label(label, f"{path}, line {line}"), Excerpt.of_text(text))

    def _lines(self, path: Path) -> Iterator[Item]:
        folder = os.path.join(os.path.dirname(path), "")
        labels: dict[str, str] = {}
        first = True
        for number, line in enumerate(read_text(path).split("\n"), 1):
            line = line.strip()
            if not line or line[0] == "#":
                continue
            match = _INDEX_LINE.fullmatch(line)
            if not match:
                raise UserError(f"{path}, line {number}: expected LABEL PATH")
            label, name = match[1], match[2]
            title, first = first and name.lower() in _TITLES, False
            file = name if name[0] == "/" else folder + name
            if (title or "\\" in name) and not os.path.isfile(file):
                if title:
                    continue
                file = file.replace("\\", "/")
            try:
                raw = read_message(file)
            except UserError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
            if label not in labels:
                labels[label] = _label(label, f"{path}, line {number}")
            yield self.item(file, labels[label], raw)


_INDEX_LINE = re.compile(r'"?([^\s,;"]+)"?[\s,;]+"?([^"]+)"?')
_INDEX = re.compile(rb"(?:(?:ham|spam) \S+\r?\n){2}")
_TABLES = (".csv", ".tsv")
_TITLES = ("path", "file", "filename", "message")


def _label(text: str, where: str) -> str:
    try:
        return label_name(text)
    except ValueError as error:
        raise UserError(f"{where}: {error}") from None
