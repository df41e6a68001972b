"""Replies, and the one error type that becomes a reply."""

from msgspec import Struct


class Reply(Struct, frozen=True, gc=False):
    code: int
    lines: bytes  # as on the wire, with every line's code and CRLF

    @property
    def ok(self) -> bool:
        return self.code < 300

    @classmethod
    def of(cls, line: str) -> "Reply":
        return cls(int(line[:3]), line.encode() + b"\r\n")

    def noting(self, note: str) -> "Reply":
        return Reply(self.code, b"%b (%b)\r\n" % (self.lines[:-2], note.encode()))

    def __str__(self) -> str:
        return " ".join(self.lines.decode(errors="replace").split())


class SmtpError(Exception):
    """The client is told `reply`; `cause` goes to the log only."""

    def __init__(self, reply: str, cause: str = "") -> None:
        super().__init__(cause or reply)
        self.reply, self.cause = Reply.of(reply), cause


class UpstreamError(SmtpError):
    def __init__(self, cause: str) -> None:
        super().__init__("451 4.4.1 The mail server is not available, try again later", cause)


class UnansweredError(UpstreamError):
    """The whole message has gone, so the upstream may have taken it."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.reply = UNANSWERED


def reply_for(error: Exception) -> Reply:
    return error.reply if isinstance(error, SmtpError) else Reply.of(LOCAL_ERROR)


UNANSWERED = Reply.of("451 4.4.1 The mail server has not answered, try again later")
LOCAL_ERROR = "451 4.3.0 Local error, try again later"
REJECTED = "550 5.7.1 Rejected as spam"
