"""The only edits made to a relayed message: our fields go on top, and other verdicts go."""

import re
from collections.abc import Iterator, Sequence

from .charsets import decode_words
from .mime import Raw, find, read_part, unload

MAX_HEADER = 2 * 2**20
CHUNK = 64 * 1024

Field = tuple[bytes, bytes]

_OWN = rb"x-mailfilter-[!-9;-~]*+"
# By whether we only watch. Another filter's verdict would contradict ours in users' rules.
_NAMES = {True: _OWN, False: rb"(?:x-spamd?(?:-[!-9;-~]*+)?|%b)" % _OWN}
_VALUE = rb"[ \t]*:([^\n]*+(?:\n[ \t][^\n]*+)*)"
_VERDICT_NAME = {watch: re.compile(names) for watch, names in _NAMES.items()}
_VERDICT_FIELD = {
    watch: re.compile(rb"\n" + names + _VALUE, re.I) for watch, names in _NAMES.items()
}
_SUBJECT = re.compile(rb"\nsubject" + _VALUE, re.I)
# SpamAssassin's, rspamd's and bogofilter's ways to say spam.
_SAYS_SPAM = re.compile(
    rb"\n(?:x-spam(?:-flag|-status)?: *(?:yes|true)|x-spamd-result: *default: *true"
    rb"|x-(?:rspamd|spam)-action: *(?:add header|rewrite subject|reject)|x-bogosity: *spam)",
    re.I,
)


class HeaderTooLargeError(Exception):
    pass


def is_verdict(lower_name: bytes, watch: bool) -> bool:
    return bool(_VERDICT_NAME[watch].fullmatch(lower_name))


def others_say_spam(raw: Raw) -> bool:
    return bool(_SAYS_SPAM.search(read_part(raw, 0, len(raw)).header))


def tagged(subject: bytes, tag: bytes) -> bytes:
    """From and to all that follows the colon."""
    text = subject.lstrip(b" \t")
    if decode_words(text[:2000]).lstrip().startswith(tag):
        return subject
    space = b"" if text[:1] in (b"", b"\r", b"\n") else b" "
    return (subject[: len(subject) - len(text)] or b" ") + tag + space + text


class Message:
    """A message split at the end of its header. The body is never copied whole."""

    def __init__(self, raw: Raw, watch: bool = False, start: int = 0) -> None:
        self.raw, first = raw, raw.find(b"\n", start)
        self.newline = (
            b"\n" if first >= start and raw[max(0, first - 1) : first] != b"\r" else b"\r\n"
        )
        blank = find(raw, b"\n" + self.newline, start, min(len(raw), MAX_HEADER))
        if raw[start : start + len(self.newline)] == self.newline:
            self.body = start
        elif blank >= 0 or len(raw) <= MAX_HEADER:
            self.body = blank + 1 or len(raw)
        else:  # no blank line in reach: either the text just starts, or the header is absurd
            self.body = read_part(raw, start, len(raw)).start
            if self.body > MAX_HEADER // 16:
                raise HeaderTooLargeError
        self._header = b"\n" + raw[start : self.body]
        lower = self._header.lower()
        self.hops = lower.count(b"\nreceived:")
        if lower.find(b"\nx-spam") >= 0 or lower.find(b"\nx-mailfilter-") >= 0:
            self._header = _VERDICT_FIELD[watch].sub(b"", self._header)

    def header(self, fields: Sequence[Field], subject_tag: str | None = None) -> bytes:
        header, newline = self._header, self.newline
        if subject_tag and (subject := _SUBJECT.search(header)):
            before, after = header[: subject.start(1)], header[subject.end(1) :]
            header = before + tagged(subject[1], subject_tag.encode()) + after
        elif subject_tag:
            header = b"\nSubject: %b%b%b" % (subject_tag.encode(), newline, header[1:])
        return (
            b"".join([b"%b: %b%b" % (name, value, newline) for name, value in fields]) + header[1:]
        )

    def stamped(self, fields: Sequence[Field], subject_tag: str | None = None) -> Iterator[bytes]:
        """The message in pieces, with `fields` on top."""
        yield self.header(fields, subject_tag) + self.raw[self.body : self.body + CHUNK]
        yield from pieces_of(self.raw, self.body + CHUNK)


def pieces_of(raw: Raw, start: int = 0) -> Iterator[bytes]:
    for at in range(start, len(raw), CHUNK):
        yield raw[at : at + CHUNK]
        unload(raw)
