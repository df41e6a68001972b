"""What every request must pass, and what every answer carries."""

import hmac
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ..config import Config
from ..config.network import Endpoint

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def token(ticket: str) -> str:
    """For the forms of one session."""
    return hmac.new(ticket.encode(), b"form", "sha256").hexdigest()


def check_route(request: Request, config: Config) -> None:
    """Only at its own name, and beyond loopback only through TLS."""
    public, headers = urlsplit(config.web_url or ""), request.headers
    host = request.url.hostname or ""
    if host != public.hostname and not Endpoint(host, 0).local:
        raise HTTPException(421, "The console is not served under this name; see web_url.")
    proxied = "x-forwarded-for" in headers or "forwarded" in headers
    if headers.get("x-forwarded-proto") == "http" or (proxied and public.scheme != "https"):
        raise HTTPException(403, "Behind a proxy the console needs https; see web_url.")


def check_post(request: Request, config: Config, most: int) -> None:
    """Before its body is read."""
    public = urlsplit(config.web_url or "")
    ours = {f"{x.scheme}://{x.netloc}".lower().removesuffix(":443") for x in (public, request.url)}
    if (origin := request.headers.get("origin")) and origin not in ours:
        raise HTTPException(403, "This form came from another site, so nothing was changed.")
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "A form must state its length.")
    if int(request.headers.get("content-length", 0)) > most:
        raise HTTPException(413, f"That is too large: the limit is {most / 2**20:.3g} MiB.")


def check_token(given: str, ticket: str) -> None:
    if not hmac.compare_digest(given.encode(), token(ticket).encode()):
        raise HTTPException(403, "This form is out of date. Go back, reload and try again.")
