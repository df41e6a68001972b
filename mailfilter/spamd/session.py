"""One request and its answer. The protocol is in spamd/PROTOCOL of SpamAssassin's source."""

import asyncio
import re
import zlib
from collections.abc import Iterable
from time import monotonic

from ..mail.mime import WINDOW
from ..service.peers import Front, Peer
from ..service.spool import Spool
from .answers import COMMANDS, PROTOCOL, Failure, Request, answer

MAX_HEAD = 8192

_HEAD_END = re.compile(rb"\n\r?\n")
_FIRST_LINE = re.compile(rb"([A-Z_]+) SPAMC/(\d{1,3}\.\d{1,3})\s*")


class Session(Peer):
    def __init__(self, front: Front) -> None:
        super().__init__(front, front.config.limits.idle_timeout)
        self._head = b""
        self._request: Request | None = None
        self._spool = Spool(front.config.limits.message_size, front.config.state)
        self._left: int | None = None  # bytes, where the client has said
        self._inflater: zlib._Decompress | None = None
        self._latest = monotonic() + front.config.limits.data_timeout
        self._done = False
        self._writable = asyncio.Event()
        self._writable.set()

    def received(self, data: bytes) -> None:
        self.deadline = min(self.deadline, self._latest)
        try:
            if not self._request and not self._done:
                data = self._read_head(data)
            if self._request and not self._done:
                self._read_message(data)
        except Failure as failure:
            self._close(failure.line)

    def eof_received(self) -> bool:
        if not self._done and self._request and self._left is None:
            self._start()
        elif not self._done:
            self._close(Failure(PROTOCOL, "the request was cut short").line if self._head else b"")
        return True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self._writable.set()
        super().connection_lost(exc)

    def closed(self) -> None:
        self._spool.close()

    def _read_head(self, data: bytes) -> bytes:
        """Returns what follows it."""
        self._head += data
        line, whole, _ = self._head[:100].partition(b"\n")
        first = _FIRST_LINE.fullmatch(line)
        if whole and first and first[1] in (b"PING", b"SKIP"):
            # Until version 1.5, no empty line followed.
            if float(first[2]) < 1.5 or _HEAD_END.search(self._head):
                self._close(b"SPAMD/1.5 0 PONG\r\n" if first[1] == b"PING" else b"")
            return b""
        end = _HEAD_END.search(self._head, 0, MAX_HEAD)
        if (whole and not (first and first[1] in COMMANDS)) or (
            not end and len(self._head) > MAX_HEAD
        ):
            raise Failure(PROTOCOL, "bad request")
        if not (end and first):
            return b""
        lines = self._head[: end.start()].decode(errors="replace").split("\n")[1:]
        fields = {x.partition(":")[0].lower(): x.partition(":")[2].strip() for x in lines}
        length, compression = fields.get("content-length"), fields.get("compress", "").lower()
        if not re.fullmatch(r"[0-9]{1,12}", length or "0") or compression not in ("", "zlib"):
            raise Failure(PROTOCOL, "bad Content-length or Compress")
        self._left = int(length) if length else None
        self._inflater = zlib.decompressobj() if compression else None
        self._request = Request(first[1], float(first[2]), fields, self.address)
        self.in_transaction = True
        return self._head[end.end() :]

    def _read_message(self, data: bytes) -> None:
        if self._left is not None:
            data = data[: self._left]
            self._left -= len(data)
        while data and not self._spool.error:  # past the limit, the rest is only waited for
            try:
                self._spool.add(self._inflater.decompress(data, WINDOW) if self._inflater else data)
            except zlib.error:
                raise Failure(PROTOCOL, "bad compression") from None
            data = self._inflater.unconsumed_tail if self._inflater else b""
        if self._left == 0:
            self._start()

    def _start(self) -> None:
        assert self._request
        if self._inflater and not self._spool.error:
            self._spool.add(self._inflater.flush())
            if not self._inflater.eof:
                self._close(Failure(PROTOCOL, "bad compression").line)
                return
        self._done = True
        self.work(self._answer(self._request))

    async def _answer(self, request: Request) -> None:
        pieces: Iterable[bytes]
        try:
            pieces = await answer(self.front, request, self._spool)
        except Failure as failure:
            pieces = [failure.line]
        for piece in pieces:
            self.say(piece)
            if not self._writable.is_set():
                self.deadline = min(
                    self._latest, monotonic() + self.front.config.limits.idle_timeout
                )
                await self._writable.wait()
        self._close(b"")

    def _close(self, last_words: bytes) -> None:
        self._done = True
        self.say(last_words)
        if self.transport:
            self.transport.close()
