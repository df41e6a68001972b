"""DNS lookups, cached. Each waits on a socket of its own, so a slow one holds up no other."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver
from dns.nameserver import Do53Nameserver

from ..config.network import endpoint

SECONDS = 3.0
MAX_CACHED, MAX_OPEN = 10_000, 200
LONGEST, NEGATIVE, FAILED = 3600, 300, 20  # seconds in the cache

_NO_SUCH_RECORD = (
    dns.resolver.NXDOMAIN,
    dns.resolver.NoAnswer,
    dns.exception.SyntaxError,
    dns.name.NameTooLong,
    dns.name.IDNAException,
)

Question = tuple[str, str]  # a name and a type


class NoAnswerError(Exception):
    """As opposed to the answer that there is no such record."""


class Resolver:
    def __init__(self, servers: Sequence[str]) -> None:
        self._servers = [endpoint(server, "dns_servers") for server in servers]
        self._cache: dict[Question, tuple[float, list[Any] | None]] = {}
        self._open: dict[Question, asyncio.Task[None]] = {}
        self._resolver: dns.asyncresolver.Resolver | None = None

    async def ask(self, name: str, kind: str) -> list[Any]:
        question = name.lower().rstrip("."), kind
        if self._cache.get(question, (0,))[0] < time.monotonic():
            if question not in self._open:
                if len(self._open) >= MAX_OPEN:
                    raise NoAnswerError
                self._open[question] = task = asyncio.create_task(self._fetch(question))
                task.add_done_callback(partial(self._open.pop, question))
            await asyncio.shield(self._open[question])
        if (records := self._cache.get(question, (0, None))[1]) is None:
            raise NoAnswerError
        return records

    async def texts(self, name: str) -> list[bytes]:
        return [b"".join(record.strings) for record in await self.ask(name, "TXT")]

    async def _fetch(self, question: Question) -> None:
        records: list[Any] | None
        try:
            self._resolver = self._resolver or self._configured()
            answer = await self._resolver.resolve(f"{question[0]}.", question[1], lifetime=SECONDS)
            records, seconds = list(answer)[:50], min(LONGEST, answer.expiration - time.time())
        except _NO_SUCH_RECORD:
            records, seconds = [], NEGATIVE
        except (dns.exception.DNSException, OSError, ValueError):
            records, seconds = None, FAILED
        self._cache.pop(question, None)
        self._cache[question] = time.monotonic() + seconds, records
        if len(self._cache) > MAX_CACHED:
            del self._cache[next(iter(self._cache))]

    def _configured(self) -> dns.asyncresolver.Resolver:
        resolver = dns.asyncresolver.Resolver(configure=not self._servers)
        if self._servers:
            resolver.nameservers = [
                Do53Nameserver(host, port or 53) for host, port in self._servers
            ]
        resolver.use_edns(0, payload=1232)
        resolver.timeout = SECONDS / 3
        return resolver
