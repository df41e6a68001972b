"""The bounded piece of a message that the model reads: what a reader sees, and the header.

A delivered copy gives the same excerpt as the message that came over the wire, so whatever
mail servers, filters and mail readers add on the way is left out.
"""

import re
from hashlib import sha256
from typing import NamedTuple

from ..bayes.characters import fold
from .html import read_html
from .mime import Part, Raw, Walk, decode_words, find, read_part

# In characters. The end of a long text is read too: that is where footers and links are, and
# where spam ends up when it is padded in front.
FRONT, BACK, LINKS = 2500, 700, 400
HEAD, FIELD = 1600, 200
MAX_SOURCE = 400_000  # bytes of HTML or text that are decoded to find those characters
MAX_LABELS = 12  # attachments and inner headers that are named

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
_GTUBE = GTUBE.encode()

_FIRST, _RECEIVED, _OURS, _SKIPPED = range(4)
_FIELDS = {
    # These are read wherever they stand: signatures and relays alone can fill the budget.
    **dict.fromkeys(b"from to subject message-id reply-to content-type list-id".split(), _FIRST),
    b"received": _RECEIVED,
    b"x-mailfilter-id": _OURS,
    **dict.fromkeys(
        b"""date delivery-date resent-date x-original-date x-originalarrivaltime return-path
        delivered-to x-original-to envelope-to content-length lines status x-status x-keywords
        x-uid x-uidl x-imap x-imapbase x-label x-gmail-labels x-gm-thrid x-account-key
        content-transfer-encoding""".split(),
        _SKIPPED,
    ),
}
_SKIPPED_FAMILIES = tuple(
    b"x-spam x-mailfilter x-rspamd x-bogosity x-mozilla x-evolution x-sieve".split()
)
_MAIL_FIELD = re.compile(
    rb"\n(?:from|to|subject|received|date|message-id|content-type|mime-version|return-path) *:",
    re.I,
)
_SPAM_TAGS = re.compile(rb"(?:\s*(?:\[spam\]|\*+ ?spam ?\*+|\{spam\??\}))*\s*", re.I)
_ARMOUR = re.compile(
    rb"-----BEGIN PGP [A-Z ,/0-9]{1,30}-----[ \t]*\n(?:[A-Za-z]{4,9}: [^\n]{0,80}\n){0,4}"
    rb"(?:\s*+(?:[A-Za-z0-9+/=]++[ \t]*\n)++\s*+-----END PGP [A-Z ,/0-9]{1,30}-----"
    rb"|\s*+(?:[A-Za-z0-9+/=]{40,}+\n?)++)?"
)


class Excerpt(NamedTuple):
    text: str  # the subject on the first line, then the visible text and its links
    head: str  # header fields and attachments, one to a line

    @property
    def subject(self) -> str:
        return self.text.partition("\n")[0]

    @property
    def sender(self) -> str:
        return self._field("from")

    def digest(self) -> bytes:
        """What makes two copies the same message, however they were routed, wrapped or quoted."""
        identity = f"{self._field('message-id')}\0{self._field('from')}\0{self.text}"
        return sha256(identity.encode().translate(None, b" \t\n>")).digest()[:16]

    def _field(self, name: str) -> str:
        # The first fields are sorted and named in lower case.
        start = self.head.find(f"\n{name}:")
        return self.head[start + len(name) + 2 :].partition("\n")[0].strip() if start >= 0 else ""

    def pack(self) -> bytes:
        return f"{self.text}\0{self.head}".encode()

    @classmethod
    def unpack(cls, data: bytes) -> "Excerpt":
        text, _, head = data.decode().rpartition("\0")
        return cls(text, head)

    @classmethod
    def of_text(cls, text: str) -> "Excerpt":
        return cls("\n" + _shorten(text.replace("\r", "")), "")


def take_excerpt(raw: Raw, subject_tag: str = "", delivered: bool = True) -> Excerpt:
    """Read a message, or plain text. On the wire, `delivered` is False: no field is ours yet."""
    top = read_part(raw, 0, len(raw))
    if not _MAIL_FIELD.search(top.head):
        top = Part(b"", raw, 0, len(raw), b"text/plain", b"", b"")
    first, others = _read_fields(top.head, delivered)

    subject = decode_words(first.pop(b"subject", b"")[:2000]).strip()
    if subject_tag:
        subject = subject.removeprefix(subject_tag.encode())
    subject = subject[_SPAM_TAGS.match(subject).end() :]  # type: ignore[union-attr]
    title = fold(subject.decode(errors="replace"))[:FIELD].rstrip()

    text, links, labels = _read_body(top)
    lines = [b"%b:%b" % (name, decode_words(first[name][:2000])[:FIELD]) for name in sorted(first)]
    head = b"\n".join([b"", *lines, *labels[:MAX_LABELS], decode_words(others[:HEAD])])
    body = _shorten(text.decode(errors="replace"))
    if links:
        body += "\n" + links[:LINKS].decode(errors="replace")
    fields = head.decode(errors="replace").rstrip()
    if title:
        fields += f"\nsubject: {title}"
    if _GTUBE in text or find(raw, _GTUBE, 0, len(raw)) >= 0:  # wherever the budgets fall
        fields += f"\n{GTUBE}"
    return Excerpt(f"{title}\n{body}", fields.replace("\0", " "))


def _read_fields(head: bytes, delivered: bool) -> tuple[dict[bytes, bytes], bytes]:
    first: dict[bytes, bytes] = {}
    others: list[bytes] = []
    after_ours = False
    for line in head.split(b"\n", 1000)[1:1000]:
        name, _, value = line.partition(b":")
        name = name.lower()
        kind = _FIELDS.get(name)
        if kind is None:
            if not name.startswith(_SKIPPED_FAMILIES):
                others.append(line[:FIELD])
        elif kind == _RECEIVED:
            if not after_ours:
                others.append(line.partition(b";")[0][:FIELD])  # the time follows the semicolon
            after_ours = False
        elif kind == _FIRST:
            first.setdefault(name, value)
        elif kind == _OURS and delivered:  # all above came after us; our Received comes next
            others.clear()
            after_ours, delivered = True, False
    return first, b"\n".join(others)


def _read_body(top: Part) -> tuple[bytes, bytes, list[bytes]]:
    """The visible text, the link targets, and a line for each attachment."""
    texts, links = [], []
    labels: list[bytes] = []
    budget = MAX_SOURCE
    for part in Walk().leaves(top):
        textual = part.type.startswith(b"text/")
        if part.head and part is not top and len(labels) < MAX_LABELS:
            fields, _ = _read_fields(part.head[:20_000], delivered=False)
            if b"subject" in fields:
                texts.append(decode_words(fields[b"subject"][:2000]))
        if (name := part.filename()) or not textual:
            labels.append(b"attachment: %b %b" % (part.type[:80], name[:80].replace(b"\n", b" ")))
        if textual and budget > 0:
            text = part.text(budget)
            budget -= part.end - part.start if len(text) > FRONT else len(text)
            if part.type == b"text/html":
                text, targets = read_html(text)
                links.append(targets)
            texts.append(text)
    text = b"\n".join(texts).replace(b"\r", b"")
    if b"-----BEGIN PGP" in text:
        text = _ARMOUR.sub(b"", text)
    return text, b" ".join(links).strip(), labels


def _shorten(text: str) -> str:
    """The front and the back. Spaces and invisible marks take nothing from the budget."""
    whole = FRONT + BACK
    reach = whole + whole // 4
    if len(text) <= reach:
        text = fold(text).strip()
        if len(text) <= whole:
            return text
    while len(front := _squeeze(text[:reach])) <= whole + 50 and reach < len(text):
        reach *= 4
    if len(front) <= whole:
        return front
    reach = 2 * BACK
    while len(back := _squeeze(text[-reach:])) <= BACK + 50 and reach < len(text):
        reach *= 4
    return f"{front[:FRONT]}\n{back[-BACK:]}"


def _squeeze(text: str) -> str:
    return " ".join(fold(text).split())
