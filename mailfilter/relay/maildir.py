"""Stands in for a mail server, so that mailfilter can be tried with nothing else installed."""

import asyncio
import os
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from .replies import Reply, SmtpError

_OK = Reply.of("250 2.1.0 Ok")


class MaildirDelivery:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    async def mail(self, line: bytes) -> Reply:
        return _OK

    async def rcpt(self, line: bytes) -> Reply:
        return _OK

    async def send(self, pieces: Iterable[bytes]) -> list[Reply]:
        name = f"{time.time_ns() / 1e9:.6f}.{os.urandom(8).hex()}.mailfilter"
        try:
            await asyncio.to_thread(self._write, name, pieces)
        except OSError as error:
            raise SmtpError("452 4.3.1 Cannot store the message", f"Maildir: {error}") from None
        return [Reply.of(f"250 2.0.0 Delivered to Maildir as {name}")]

    def narrow(self, mail: bytes, rcpts: Sequence[bytes]) -> None:
        pass

    def park(self, now: float) -> None:
        pass

    def drop(self) -> None:
        pass

    def _write(self, name: str, pieces: Iterable[bytes]) -> None:
        draft, new = self._folder / "tmp" / name, self._folder / "new"
        try:
            with open(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            draft.rename(new / name)
        finally:
            draft.unlink(missing_ok=True)
        descriptor = os.open(new, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
