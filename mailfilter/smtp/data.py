"""The data of an SMTP message: the wire's dots undone, and its line ends made CRLF."""

import re

from ..service.spool import Spool

# RFC 5321 §4.1.1.4: only this ends the data. Some servers also take LF.LF, so no bare LF may
# pass: what follows it would run upstream as commands.
_END = b"\r\n.\r\n"
_ODD_LINE = re.compile(rb"\n(?:\.|(?<!\r\n))")  # starts with a dot, or follows a bare LF


class Data:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._held = b"\r\n"  # the line end of the DATA command, so that a dot can come first
        self._lead = 2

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
            self._spool.add(lines.replace(b"\n", b"\r\n")[self._lead :])
        else:
            self._spool.add(data[self._lead : cut])
        if cut:
            self._lead = 0
        return rest
