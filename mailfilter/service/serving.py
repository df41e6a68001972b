"""What a config must pass before it is served. The supervisor uses this, so no numpy here."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..config import Config
from ..config.network import Endpoint
from ..errors import UserError

if TYPE_CHECKING:
    from ssl import SSLContext


def check_exposure(config: Config, endpoints: Sequence[Endpoint]) -> None:
    """Refuse to be an open relay: the mail server trusts whatever comes from us."""
    exposed = [f"listening on {endpoint}" for endpoint in endpoints if not endpoint.local]
    if config.mode == "mx":
        exposed.append("mode mx")
    if config.balancers:
        exposed.append("taking balancers")
    for protocol in ("milter", "spamd"):
        for endpoint in config.endpoints[protocol]:
            if not (endpoint.local or config.mail_servers):
                raise UserError(
                    f"{protocol}: anyone who reaches {endpoint} could use it: "
                    "list the networks that may under `mail_servers`"
                )
    if exposed and endpoints and not config.domains:
        raise UserError(
            f"{exposed[0]} would make an open relay: "
            "list the recipient domains under `domains` in the config file"
        )


def tls_context(config: Config) -> "SSLContext | None":
    if not config.tls_certificate:
        return None
    import ssl  # megabytes that the supervisor does not need otherwise

    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(config.tls_certificate, config.tls_key, password=lambda: "")
    except OSError as error:
        files = " and ".join(filter(None, (config.tls_certificate, config.tls_key)))
        raise UserError(
            f"tls_certificate: cannot load {files}: {error.strerror}; the service must be able "
            "to read a PEM certificate and its unencrypted key"
        ) from None
    return context
