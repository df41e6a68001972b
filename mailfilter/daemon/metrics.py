"""/metrics for Prometheus and /health. Any worker answers, for all of them."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from .board import Board, Cell

_VERDICTS = (Cell.HAM, Cell.UNSURE, Cell.SPAM, Cell.UNTRAINED, Cell.UNSCORED)
_OUTCOMES = [Cell(cell) for cell in range(Cell.DELIVERED, Cell.LEARNED + 1)]
_COUNTERS = {
    Cell.BYTES: ("message_bytes", "Size of the messages received"),
    Cell.SECONDS: ("message_seconds", "Time from a message's last byte to our answer"),
    Cell.UPSTREAM_ERRORS: ("upstream_errors", "Failures to reach or hear the upstream"),
    Cell.RECENT_DROPPED: ("recent_dropped", "Messages that could not be kept as recent mail"),
    Cell.RESTARTS: ("worker_restarts", "Workers that died and were replaced"),
}


class Metrics:
    def __init__(self, board: Board, lessons: Callable[[], dict[str, int]]) -> None:
        self._board, self._lessons = board, lessons
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        board = self._board
        for name, label, cells in (
            ("verdicts", "verdict", _VERDICTS),
            ("messages", "outcome", _OUTCOMES),
        ):
            family = CounterMetricFamily(
                f"mailfilter_{name}", f"Messages by {label}", labels=[label]
            )
            for cell in cells:
                family.add_metric([cell.name.lower()], board.total(cell))
            yield family
        for cell, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"mailfilter_{name}", meaning, board.total(cell))
        silence = time.time() - min(board.live(Cell.CHECKED), default=0)
        for name, meaning, value in (
            ("workers", "Running workers", len(board.live(Cell.HEARTBEAT))),
            ("sessions", "Open inbound connections", board.total(Cell.SESSIONS)),
            ("ledger_position", "Of the model in use", min(board.live(Cell.POSITION), default=0)),
            ("ledger_lag", "Changes seen but not yet in use", max(board.live(Cell.LAG), default=0)),
            ("ledger_lag_seconds", "Time since the model was known to be current", silence),
        ):
            yield GaugeMetricFamily(f"mailfilter_{name}", meaning, value)
        lessons = GaugeMetricFamily("mailfilter_lessons", "Lessons by label", labels=["label"])
        for label, size in self._lessons().items():
            lessons.add_metric([label], size)
        yield lessons

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, EOFError, asyncio.LimitOverrunError):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
            status, kind, body = "404 Not Found", "text/plain", b"see /metrics and /health\n"
            if request.startswith((b"GET /metrics ", b"GET /metrics?")):
                status, kind, body = "200 OK", CONTENT_TYPE_LATEST, generate_latest(self._registry)
            elif request.startswith(b"GET /health "):
                status, body = "200 OK", b"ok\n"
            head = f"HTTP/1.0 {status}\r\nContent-Type: {kind}\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n".encode() + body)
