"""A message on its way in: the wire's dots undone, its line ends CRLF, large ones on disk."""

import mmap
import re
import tempfile
from contextlib import suppress
from typing import BinaryIO

from ..relay.replies import SmtpError

IN_MEMORY = 256 * 1024

# RFC 5321 §4.1.1.4: only this ends the data. Some servers also take LF.LF, so no bare LF may
# pass: what follows it would run upstream as commands.
_END = b"\r\n.\r\n"
_ODD_LINE = re.compile(rb"\n(?:\.|(?<!\r\n))")  # starts with a dot, or follows a bare LF


class Spool:
    def __init__(self, limit: int, folder: str) -> None:
        self.size = 0
        self.error: SmtpError | None = None  # the client hears of it after its final dot
        self._limit, self._folder = limit, folder
        self._held = b"\r\n"  # the line end of the DATA command, so that a dot can come first
        self._lead = 2
        self._pieces: list[bytes] = []
        self._file: BinaryIO | None = None
        self._map: mmap.mmap | None = None

    @property
    def on_disk(self) -> bool:
        return self._file is not None

    def feed(self, chunk: bytes) -> bytes | None:
        """Take bytes from the wire. Once the data has ended, return what came after it."""
        data = self._held + chunk
        odd = _ODD_LINE.search(data)
        end = data.find(_END, max(0, odd.start() - 1)) if odd else -1
        if end >= 0:
            cut, rest = end + 2, data[end + 5 :]
        else:  # hold back what could be the start of the end
            held = next((n for n in (4, 3, 2, 1) if data.endswith(_END[:n])), 0)
            cut, rest = len(data) - held, None
            self._held = data[cut:]
        if odd and odd.start() < cut - (rest is not None):
            lines = data[:cut].replace(b"\r\n.", b"\r\n").replace(b"\r\n", b"\n")
            self._keep(lines.replace(b"\n", b"\r\n")[self._lead :])
        else:
            self._keep(data[self._lead : cut])
        if cut:
            self._lead = 0
        return rest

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

    def _keep(self, data: bytes) -> None:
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
