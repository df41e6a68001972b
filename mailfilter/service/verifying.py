"""Our own checks of DKIM, SPF and DMARC. Where an answer is missing, nothing has failed."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import spf
from msgspec import Struct, msgpack

from ..mail import signatures
from ..mail.addresses import domain_of
from ..mail.authentication import Checks, aligned
from ..mail.links import registered_domain
from ..mail.mime import Part
from .dns import SECONDS, NoAnswerError, Question, Resolver

MAX_SIGNED = 32 * 2**20  # bytes; the signatures of a larger message are left unknown
MAX_KEYS = 4
MAX_QUESTIONS = 120  # of one SPF check: RFC 7208 §4.6.4 allows ten, and ten more for each

Verify = Callable[[bytes], Awaitable[dict[str, bool] | None]]


class Claimed(Struct):
    top: Part
    author: str
    sender: str
    client: str  # empty if it is not known, or not on the outside
    helo: str


class Verifier:
    def __init__(self, servers: Sequence[str], verify: Verify) -> None:
        self._dns, self._verify = Resolver(servers), verify

    async def check(self, claimed: Claimed) -> Checks:
        """All at once, and with what has come in by the deadline."""
        domain = domain_of(claimed.author)
        jobs = self._signers(claimed), self._spf(claimed, claimed.sender), self._policy(domain)
        tasks = [asyncio.create_task(_unless_unanswered(job)) for job in jobs]
        deadline = asyncio.get_running_loop().time() + SECONDS
        try:
            await asyncio.wait(tasks, timeout=SECONDS)
            signers, result, policy = (task.result() if task.done() else None for task in tasks)
        finally:
            for task in tasks:
                task.cancel()
        whole = frozenset(name for name, complete in (signers or {}).items() if complete)
        checks = Checks(whole, result or "")

        def proves(other: str, mode: str) -> bool:
            return aligned(domain, other, strict=(policy or {}).get(mode) == "s")

        sending = domain_of(claimed.sender or claimed.helo)
        if any(proves(x, "adkim") for x in whole) or (result == "pass" and proves(sending, "aspf")):
            return checks._replace(dmarc="pass")
        open_signature = signers is None or any(aligned(domain, x) for x in signers.keys() - whole)
        open_spf = result in (None, "temperror", "permerror") and aligned(domain, sending)
        if not claimed.client or open_signature or open_spf or policy is None:
            return checks
        if not policy:  # without DMARC, a domain can still say which hosts send its mail
            with suppress(TimeoutError, NoAnswerError):
                async with asyncio.timeout_at(deadline):
                    if await self._spf(claimed, claimed.author) in ("fail", "softfail"):
                        return checks._replace(dmarc="fail")
            return checks
        return checks._replace(dmarc="fail")

    async def _signers(self, claimed: Claimed) -> dict[str, bool] | None:
        """Those of the author's and the sender's domains, and whether each signed it all."""
        top, domains = claimed.top, [domain_of(x) for x in (claimed.author, claimed.sender) if x]
        names = signatures.key_names(top)
        wanted = [x for domain in domains for x in names if aligned(domain, names[x])]
        wanted = list(dict.fromkeys(wanted))[:MAX_KEYS]
        if not wanted or len(top.raw) > MAX_SIGNED:
            return None if wanted else {}
        found = await asyncio.gather(*(_unless_unanswered(self._dns.texts(x)) for x in wanted))
        keys = {name: texts[0] for name, texts in zip(wanted, found, strict=True) if texts}
        good = await self._verify(msgpack.encode((keys, top.raw[:]))) if keys else {}
        if good is None:
            return None
        unanswered = {
            names[x]: False for x, texts in zip(wanted, found, strict=True) if texts is None
        }
        return unanswered | {
            names[x]: whole for x, whole in sorted(good.items(), key=lambda x: x[1])
        }

    async def _policy(self, domain: str) -> dict[str, str]:
        """RFC 7489 §6.6.3."""
        for name in dict.fromkeys([domain, registered_domain(domain)] if domain else []):
            texts = await self._dns.texts(f"_dmarc.{name}")
            if records := [x for x in texts if x.replace(b" ", b"").startswith(b"v=DMARC1")]:
                return signatures.tags(records[0].decode("latin-1")) if len(records) == 1 else {}
        return {}

    async def _spf(self, claimed: Claimed, sender: str) -> str | None:
        """pyspf cannot wait, so it starts again each time that it lacks an answer."""
        answers: dict[Question, list[Any]] = {}
        while claimed.client and len(answers) < MAX_QUESTIONS:
            try:
                return str(_Query(answers, claimed.client, sender, claimed.helo).check()[0])
            except _UnaskedError as error:
                name, kind = error.args
                answers[name, kind] = list(map(_FOR_PYSPF[kind], await self._dns.ask(name, kind)))
            except (ValueError, AttributeError, IndexError):  # it trips over some odd names
                return "permerror"
        return None


class _UnaskedError(Exception):
    pass


class _Query(spf.query):  # type: ignore[misc]
    def __init__(self, answers: dict[Question, list[Any]], *arguments: str) -> None:
        super().__init__(*arguments)
        self._answers = answers

    def dns(self, name: str, qtype: str, cnames: object = None, ignore_void: bool = False) -> Any:
        if (found := self._answers.get((str(name), qtype))) is None:
            raise _UnaskedError(str(name), qtype)
        self.void_lookups += not (found or ignore_void)
        if self.void_lookups > spf.MAX_VOID_LOOKUPS:
            raise spf.PermError("too many names without a record")
        return found

    def get_explanation(self, spec: str) -> None:
        """Nobody is shown it, so it is worth no lookup."""


_FOR_PYSPF: dict[str, Callable[[Any], object]] = {
    "A": lambda record: record.address,
    "AAAA": lambda record: record.address,
    "MX": lambda record: (record.preference, record.exchange.to_text(True)),
    "PTR": lambda record: record.target.to_text(True),
    "TXT": lambda record: record.strings,
}


async def _unless_unanswered(job: Awaitable[Any]) -> Any:
    with suppress(NoAnswerError):
        return await job
    return None
