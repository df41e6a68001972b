"""A message on its way in. A large one goes to disk."""

import mmap
import tempfile
from contextlib import suppress
from typing import BinaryIO

from ..relay.replies import SmtpError

IN_MEMORY = 256 * 1024


class Spool:
    def __init__(self, limit: int, folder: str) -> None:
        self.size = 0
        self.error: SmtpError | None = None  # the client hears of it once it has sent it all
        self._limit, self._folder = limit, folder
        self._pieces: list[bytes] = []
        self._file: BinaryIO | None = None
        self._map: mmap.mmap | None = None

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def message(self) -> bytes | mmap.mmap:
        if not self._file:
            return b"".join(self._pieces)
        self._map = self._map or mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._map

    def close(self) -> None:
        for resource in (self._map, self._file):
            if resource:
                with suppress(OSError, BufferError):
                    resource.close()
        self._pieces, self._map, self._file = [], None, None

    def add(self, data: bytes) -> None:
        self.size += len(data)
        if self.error:
            return
        self._pieces.append(data)
        if self.size > self._limit:
            self.error = SmtpError("552 5.3.4 Message too large")
            self.close()
        elif self.size > IN_MEMORY:
            try:
                self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
                self._file.writelines(self._pieces)
                self._file.flush()
                self._pieces.clear()
            except OSError as error:
                self.error = SmtpError("452 4.3.1 Out of storage", f"cannot spool: {error}")
                self.close()
