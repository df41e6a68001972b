"""Finds out whether a message's addresses are forged: by a trusted server's word, or itself."""

import asyncio
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import TYPE_CHECKING

from .. import log
from ..config import Config
from ..config.network import within
from ..judging.contacts import Contacts
from ..mail.addresses import normal
from ..mail.authentication import Authentication, Checks, Status, conclude, reported
from ..mail.author import Author, id_hashes
from ..mail.envelope import Client, Envelope
from ..mail.mime import Raw, read_part

if TYPE_CHECKING:
    from .verifying import Verifier

# SPF says nothing of a client in here: it is one of the site's own machines.
_INSIDE = [
    "127.0.0.1",
    "::1",
    "10.0.0.0/8",
    "172.16.0.0/12",
    "192.168.0.0/16",
    "fc00::/7",
    "fe80::/10",
]


_MILDER: dict[Status, Status] = {"fail": "doubtful", "doubtful": "relayed"}


class Authenticator:
    def __init__(
        self, config: Config, verify: Callable[[bytes], Awaitable[dict[str, bool] | None]]
    ) -> None:
        self._config, self._verify = config, verify
        self._servers = config.trusted_authserv_ids
        self._inside, self._peer = within(_INSIDE), within(config.trusted_peers)
        self._verifier: Verifier | None = None

    async def check(
        self, raw: Raw, author: Author, envelope: Envelope, contacts: Contacts
    ) -> Authentication:
        top, sender = read_part(raw, 0, len(raw)), normal(envelope.sender)
        checks = reported(top, self._servers, author.address, sender) if self._servers else Checks()
        if checks.dmarc not in ("pass", "fail") and self._config.dns_servers is not None:
            if not self._verifier:  # the libraries take a tenth of a second to load
                module = await asyncio.to_thread(import_module, ".verifying", __package__)
                self._verifier = module.Verifier(self._config.dns_servers, self._verify)
            from .verifying import Claimed

            client = self._outside_address(envelope.client)
            try:
                own = await self._verifier.check(
                    Claimed(top, author.address, sender, client, envelope.client.helo)
                )
                checks = Checks(checks.signers | own.signers, checks.spf or own.spf, own.dmarc)
            except Exception as error:  # the message is still judged
                log.error(f"authentication failed to run: {log.describe(error)}")
        found = conclude(checks, top, sender)
        if author.others and self._outside_address(envelope.client):  # RFC 7489 §6.6.1
            return found._replace(author="fail")
        # A message of ours may have come back. But all who got it know its id, so that is no proof.
        if contacts.sent_to(id_hashes(top.field(b"message-id")), author.address):
            return found._replace(author=_MILDER.get(found.author, found.author))
        return found

    def _outside_address(self, client: Client) -> str:
        address = client.address
        direct = self._config.faces_clients
        gateway = self._peer(address) and not address.startswith("127.")
        return (
            address
            if (client.forwarded or direct) and not (gateway or self._inside(address))
            else ""
        )
