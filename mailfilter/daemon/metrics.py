"""/metrics for Prometheus and /health. Any worker answers, for all of them."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from socketserver import BaseServer
from typing import Any
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..counters import Count, Counters
from ..safe import printable

MAX_CLIENTS = 16  # each takes a thread and a descriptor
REQUEST_SECONDS = 10

_VERDICTS = (Count.HAM, Count.UNSURE, Count.SPAM, Count.UNTRAINED, Count.UNSCORED)
_OUTCOMES = [Count(count) for count in range(Count.DELIVERED, Count.SENT + 1)]
_COUNTERS = {
    Count.BYTES: ("message_bytes", "Size of the messages received"),
    Count.SECONDS: ("message_seconds", "Time from a message's last byte to our answer"),
    Count.UPSTREAM_ERRORS: ("upstream_errors", "Failures to reach or hear the upstream"),
    Count.RECENT_DROPPED: ("recent_dropped", "Messages that could not be kept as recent mail"),
    Count.LOG_DROPPED: ("log_lines_dropped", "Lines that the log did not take"),
    Count.RESTARTS: ("worker_restarts", "Workers that died and were replaced"),
}


class Metrics:
    def __init__(self, counters: Counters, lessons: Callable[[], dict[str, int]]) -> None:
        self._counters, self._lessons = counters, lessons

    def collect(self) -> Iterator[Metric]:
        counters = self._counters
        for name, label, counts in (
            ("verdicts", "verdict", _VERDICTS),
            ("messages", "outcome", _OUTCOMES),
        ):
            family = CounterMetricFamily(
                f"mailfilter_{name}", f"Messages by {label}", labels=[label]
            )
            for count in counts:
                family.add_metric([count.name.lower()], counters.total(count))
            yield family
        for count, (name, meaning) in _COUNTERS.items():
            yield CounterMetricFamily(f"mailfilter_{name}", meaning, counters.total(count))
        silence = time.time() - min(counters.live(Count.CHECKED), default=0)
        for name, meaning, value in (
            ("workers", "Running workers", len(counters.live(Count.HEARTBEAT))),
            ("sessions", "Open inbound connections", counters.total(Count.SESSIONS)),
            (
                "ledger_position",
                "Of the model in use",
                min(counters.live(Count.POSITION), default=0),
            ),
            (
                "ledger_lag",
                "Changes seen but not yet in use",
                max(counters.live(Count.LAG), default=0),
            ),
            ("ledger_lag_seconds", "Time since the model was known to be current", silence),
        ):
            yield GaugeMetricFamily(f"mailfilter_{name}", meaning, value)
        lessons = GaugeMetricFamily("mailfilter_lessons", "Lessons by label", labels=["label"])
        for label, size in self._lessons().items():
            lessons.add_metric([label], size)
        yield lessons


class MetricsServer(ThreadingHTTPServer):
    """Accepts in the event loop, so that a worker that hangs is not called healthy."""

    timeout = 0  # another worker may have taken the connection

    def __init__(
        self, sock: socket.socket, metrics: Metrics, trouble: Callable[[], Coroutine[Any, Any, str]]
    ) -> None:
        registry = CollectorRegistry()
        registry.register(metrics)
        BaseServer.__init__(self, sock.getsockname(), _Handler.factory(registry))
        self.socket, self._trouble, self._loop = sock, trouble, asyncio.get_running_loop()
        self._room = threading.Semaphore(MAX_CLIENTS)
        sock.setblocking(False)
        self._loop.add_reader(sock.fileno(), self.handle_request)

    def trouble(self) -> str:
        """Why mail does not flow, if it does not."""
        return asyncio.run_coroutine_threadsafe(self._trouble(), self._loop).result(10)

    def verify_request(self, *_: object) -> bool:
        return self._room.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        # A timeout for each read would never end a client that drips.
        self._loop.call_soon_threadsafe(self._loop.call_later, REQUEST_SECONDS, _cut, request)
        try:
            super().finish_request(request, client_address)
        finally:
            self._room.release()

    def close(self) -> None:
        self._loop.remove_reader(self.socket.fileno())

    def handle_error(self, *_: object) -> None:
        """A client that leaves early is no news."""


def _cut(sock: socket.socket) -> None:
    with suppress(OSError):  # it has mostly been closed by now
        sock.shutdown(socket.SHUT_RDWR)


class _Handler(MetricsHandler):
    server: MetricsServer

    def do_GET(self) -> None:
        match urlsplit(self.path).path:
            case "/metrics":
                super().do_GET()
            case "/health":
                trouble = self.server.trouble()
                self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if trouble else HTTPStatus.OK)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(f"{printable(trouble) or 'ok'}\n".encode())
            case _:
                self.send_error(HTTPStatus.NOT_FOUND, explain="See /metrics and /health")
