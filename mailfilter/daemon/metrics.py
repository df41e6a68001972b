"""/metrics for Prometheus and /health. Any worker answers, for all of them."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from ..counters import Count, Counters

_VERDICTS = (Count.HAM, Count.UNSURE, Count.SPAM, Count.UNTRAINED, Count.UNSCORED)
_OUTCOMES = [Count(count) for count in range(Count.DELIVERED, Count.LEARNED + 1)]
_COUNTERS = {
    Count.BYTES: ("message_bytes", "Size of the messages received"),
    Count.SECONDS: ("message_seconds", "Time from a message's last byte to our answer"),
    Count.UPSTREAM_ERRORS: ("upstream_errors", "Failures to reach or hear the upstream"),
    Count.RECENT_DROPPED: ("recent_dropped", "Messages that could not be kept as recent mail"),
    Count.RESTARTS: ("worker_restarts", "Workers that died and were replaced"),
}


class Metrics:
    def __init__(self, counters: Counters, lessons: Callable[[], dict[str, int]]) -> None:
        self._counters, self._lessons = counters, lessons
        self._registry = CollectorRegistry()
        self._registry.register(self)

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
