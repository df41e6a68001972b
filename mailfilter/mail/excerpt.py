"""The bounded piece of a message that the model reads: what a reader sees, and the header.

A delivered copy gives the same excerpt as the message that came over the wire, so whatever
mail servers, filters and mail readers add on the way is left out.
"""

import re
from collections.abc import Sequence

from msgspec import Struct, msgpack

from ..bayes.folding import fold
from ..errors import GARBLED
from .author import Author, read_author
from .body import Body
from .charsets import decode_words
from .identity import content_digest, excerpt_digest
from .lookalikes import unmask
from .mime import Part, Raw, Walk, find, plain, read_part
from .remarks import remarks
from .sandbox import Sandbox
from .text import shorten

# In characters.
HEADER, FIELD, LINKS = 1000, 200, 300
MAX_ATTACHMENTS = 12  # that are named

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE = GTUBE.encode()

# These are read wherever they stand: signatures and relays alone can fill the budget.
_FIRST = b"from message-id to cc reply-to list-id content-type".split()
_LINE_STARTS = [(name, b"\n%b:" % name) for name in _FIRST]
# Of the others, leave out those that tell when or where a message was filed, how it was packed
# or what a filter made of it. In Received, the time follows the semicolon.
_OTHERS = re.compile(
    rb"\n(received:[^;\n]{0,%d}|"
    rb"(?!(?:%b|subject|date|delivery-date|resent-date|return-path|delivered-to|envelope-to"
    rb"|content-(?:length|transfer-encoding)|lines|status):|x-(?:original(?:-to|-date|arrivaltime)"
    rb"|envelope|spam|mailfilter|rspamd|bogosity|mozilla|evolution|sieve|status|keywords|uid|imap|label"
    rb"|gmail-labels|gm-thrid|account-key)).{0,%d})" % (FIELD, b"|".join(_FIRST), FIELD)
)
# What stands above these came after us.
_OURS = re.compile(rb"\nx-mailfilter-id:.*(?:\nreceived:.*)?")
_MAIL_FIELD = re.compile(rb"\n(?:received|date|mime-version|return-path):")
_SPAM_TAGS = re.compile(rb"^(?:\s*+(?:\[spam\]|\*++ ?spam ?\*++|\{spam\??\}))*\s*", re.I)


class Excerpt(Struct, frozen=True, omit_defaults=True):
    text: str  # the subject on the first line, then the visible text and its links
    header: str  # header fields and attachments, one to a line
    digest: int  # of the whole message
    gtube: bool = False  # whether the test string is anywhere in it
    author: Author = Author()

    @property
    def document(self) -> tuple[str, str]:
        return self.text, self.header

    @property
    def subject(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def from_field(self) -> str:
        return self.header.split("\n", 2)[1][5:] if self.header.startswith("\nfrom:") else ""

    @property
    def empty(self) -> bool:
        """As a lesson, it would only teach what every message without text has in common."""
        return not (self.text.strip() or self.from_field or "\nattachment:" in self.header)

    def old_digest(self, subject_tag: str = "") -> int:
        """Under which it is in the ledger if it was taught in store format 1."""
        return excerpt_digest(subject_tag + self.text, self.header)

    def pack(self) -> bytes:
        return msgpack.encode(self)

    @classmethod
    def unpack(cls, data: bytes) -> "Excerpt":
        try:
            return _unpack(data)
        except GARBLED:
            return BLANK

    @classmethod
    def of_text(cls, text: str) -> "Excerpt":
        digest = content_digest([b""] * 4, [plain(text.encode())])
        return cls("\n" + unmask(shorten(text.replace("\r", ""))), "", digest)


BLANK = Excerpt("", "", 0)  # of a message that was not read, or whose stored excerpt is damaged
_unpack = msgpack.Decoder(Excerpt).decode


def take_excerpt(
    raw: Raw,
    subject_tags: Sequence[str] = (),
    delivered: bool = True,
    sandbox: Sandbox | None = None,
) -> Excerpt:
    """Read a message, or plain text. On the wire, `delivered` is False: no field is ours yet."""
    top = read_part(raw, 0, len(raw))
    fields, lower = top.fields, top.lower
    if not fields and not _MAIL_FIELD.search(lower):
        top, lower = plain(raw), b""
    subject = decode_words(fields.get(b"subject", b"")).strip()
    for tag in subject_tags:
        subject = subject.removeprefix(tag.encode())
    subject = _SPAM_TAGS.sub(b"", subject, 1)
    parts = [top] if top.type.startswith(b"text/") else list(Walk().leaves(top))
    attachments, body = _attachments(top, parts), Body(parts, sandbox or Sandbox())

    title = fold(subject.decode(errors="replace"))[:FIELD].rstrip()
    written = f"{title}\n{shorten(body.text)}"
    text = unmask(written)
    header = _header(fields, lower, attachments, delivered)
    header += remarks(body, text, text is not written, fields.get(b"from", b""))
    if title:
        header += "\nsubject:" + text.partition("\n")[0]
    # In the raw bytes wherever the budgets fall, and in the text however it was encoded.
    gtube = find(raw, _GTUBE, 0, len(raw)) >= 0 or ("*2" in text and GTUBE in text.upper())
    if body.hosts:
        text += "\n" + " ".join(body.hosts)[:LINKS]
    names = fields.get(b"from", b""), fields.get(b"message-id", b""), subject, attachments
    digest, author = content_digest(names, parts), read_author(top, delivered)
    return Excerpt(text, header.replace("\0", " "), digest, gtube, author)


def _header(fields: dict[bytes, bytes], lower: bytes, attachments: bytes, delivered: bool) -> str:
    ours = lower.find(b"\nx-mailfilter-id:") if delivered else -1
    ours = match.end() if ours >= 0 and (match := _OURS.match(lower, ours)) else 0
    others = b"\n".join(_OTHERS.findall(lower, ours))
    lines = [start + fields[name][:FIELD] for name, start in _LINE_STARTS if name in fields]
    block = b"%b%b\n%b" % (decode_words(b"".join(lines)), attachments, others[:HEADER])
    return block.decode(errors="replace").rstrip()


def _attachments(top: Part, parts: Sequence[Part]) -> bytes:
    lines = []
    for part in parts:
        textual = part.type.startswith(b"text/")
        if part is not top or not textual:
            name = part.filename()[:80].replace(b"\n", b" ")
            if name or not textual:
                lines.append(b"\nattachment:%b %b" % (part.type[:80], name))
    return b"".join(lines[:MAX_ATTACHMENTS])
