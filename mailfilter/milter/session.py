"""One connection from a mail server, which speaks for one SMTP client at a time."""

import socket
from contextlib import suppress

from msgspec import structs

from ..config.network import plain_ip
from ..mail.envelope import Client, Envelope, helo_name
from ..relay.replies import SmtpError
from ..service.peers import Front, Peer
from . import packets as p
from .packets import Steps, packet
from .transaction import Transaction, refusal

# The mail server is silent for as long as its client takes. This is libmilter's own figure.
PATIENCE = 7210

_CONTINUE = packet(p.CONTINUE)
_NEEDED = p.ADD_HEADERS | p.CHANGE_HEADERS | p.DELETE_RCPTS


class Session(Peer):
    def __init__(self, front: Front) -> None:
        super().__init__(front, PATIENCE)
        self._buffer, self._steps = b"", 0
        self._client, self._logged_in = Client(forwarded=True), False
        self._transaction: Transaction | None = None

    def received(self, data: bytes) -> None:
        buffer, at, answered = self._buffer + data, 0, False
        while self.waiting and (found := p.split(buffer, at)):
            command, content, at = found
            reply = self._obey(command, content)
            if not reply and command in p.UNANSWERED and not self._steps & p.UNANSWERED[command]:
                reply = _CONTINUE
            if reply:
                self.say(reply)
                answered = True
        self._buffer = buffer[at:]
        if data and self.address and self.waiting and not answered:
            self._acknowledge()

    def closed(self) -> None:
        self._reset()

    def _obey(self, command: int, content: bytes) -> bytes:
        """Returns the reply, if it is not the usual one."""
        transaction = self._transaction
        if command == p.HEADER and transaction:
            name, value, _ = content.split(b"\0", 2)
            transaction.add_field(name, value)
        elif command == p.BODY and transaction:
            transaction.add_body(content)
        elif command == p.MACROS:
            words = content[1:].split(b"\0")
            if content[0] == p.MAIL:
                self._logged_in = bool(
                    dict(zip(words[::2], words[1::2], strict=False)).get(b"{auth_authen}")
                )
        elif command == p.MAIL:
            self._begin(content)
        elif command == p.RCPT and transaction:
            try:
                transaction.add_recipient(*_path(b"RCPT TO:", content))
            except SmtpError as error:
                return refusal(error.reply)
        elif command == p.END:
            if not (transaction and transaction.envelope.recipients):
                return packet(p.ACCEPT)
            transaction.add_body(content)
            self.work(self._finish(transaction))
        elif command == p.NEGOTIATE:
            return self._negotiate(content)
        elif command == p.CONNECT:
            self._client = _client(content)
        elif command == p.HELO:
            self._client = structs.replace(
                self._client, helo=helo_name(content[:-1].decode("latin-1"))
            )
        elif command in (p.ABORT, p.NEXT_CLIENT):
            self._reset()
        elif command == p.QUIT and self.transport:
            self.transport.close()
        return b""

    def _negotiate(self, content: bytes) -> bytes:
        version, actions, offered = (int.from_bytes(content[at : at + 4]) for at in (0, 4, 8))
        if version < 2 or actions & _NEEDED != _NEEDED:
            raise ValueError("it will not let us edit headers; set milter_protocol = 6")
        unanswered = dict(p.UNANSWERED)
        if self.front.config.feedback.addresses:  # only these are ever refused
            del unanswered[p.RCPT]
        self._steps = offered & (sum(Steps) + sum(unanswered.values()))
        macros: list[int | bytes] = (
            [p.MACROS_OF_MAIL, b"{auth_authen}"] if actions & p.CHOOSE_MACROS else []
        )
        wanted = _NEEDED | actions & p.CHOOSE_MACROS
        return packet(p.NEGOTIATE, min(version, p.VERSION), wanted, self._steps, *macros)

    def _begin(self, content: bytes) -> None:
        client = self._client
        if self._logged_in:
            client = structs.replace(client, logged_in=True)
        self._reset()
        envelope = Envelope(client, *_path(b"MAIL FROM:", content))
        self._transaction = Transaction(
            self.front, envelope, bool(self._steps & Steps.LEADING_SPACE)
        )
        self.in_transaction = True

    async def _finish(self, transaction: Transaction) -> None:
        try:
            self.say(await transaction.answer())
        finally:
            self._reset()

    def _reset(self) -> None:
        if self._transaction:
            self._transaction.spool.close()
        self._transaction, self.in_transaction, self._logged_in = None, False, False

    def _acknowledge(self) -> None:
        """With no reply to carry the ACK, the server's next write would wait 40 ms for it."""
        with suppress(OSError, AttributeError):
            sock = self.transport and self.transport.get_extra_info("socket")
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)  # type: ignore[union-attr]


def _client(content: bytes) -> Client:
    name, _, rest = content.partition(b"\0")
    with suppress(ValueError):
        if rest[:1] in (b"4", b"6"):
            address = plain_ip(rest[3:-1].decode().lower().removeprefix("ipv6:"))
            known = "" if name.startswith(b"[") else helo_name(name.decode("latin-1"))
            return Client(
                address, int.from_bytes(rest[1:3]), name=known, protocol="ESMTP", forwarded=True
            )
    return Client(forwarded=True)


def _path(command: bytes, content: bytes) -> tuple[str, bytes]:
    """The address, and the command by which a held message would be released."""
    path, *parameters = content.translate(None, b"\r\n").rstrip(b"\0").split(b"\0")
    path = path if path.startswith(b"<") else b"<%b>" % path
    address = path.rpartition(b"<")[2].partition(b">")[0].decode(errors="replace")
    return address, b" ".join([command + path, *parameters])
