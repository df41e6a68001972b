"""Who may use the console. A link starts sessions; both are tickets, and both expire.

The administrator is the user without a name.
"""

from contextlib import suppress
from pathlib import Path

from ..config import Config
from ..config.network import Endpoint, endpoint
from ..errors import UserError
from ..store import files
from . import contacts
from .site import Site

LINK_SECONDS, SESSION_SECONDS = 3600, 12 * 3600


def user(site: Site, address: str | None) -> str:
    if address is not None and "@" not in address:
        raise UserError(f"{address[:60]!r} is no user: give their whole address")
    return contacts.owner(site, address)


def link(site: Site, user: str, seconds: float = LINK_SECONDS) -> str:
    return f"{console_url(site.config)}/sign-in/{site.tickets.issue('link', user, seconds)}"


def console_url(config: Config) -> str:
    """Without a slash at its end."""
    if config.web_url:
        return config.web_url
    if config.web and (place := endpoint(config.web, "web")).port:
        return _url(place)
    if _note(config).exists():
        return _note(config).read_text()
    raise UserError("there is no console: set `web` in the config, or run `serve --web ADDRESS`")


def note_address(config: Config, place: Endpoint) -> None:
    """For commands that cannot know it: it came from a flag, or the system chose the port."""
    with suppress(OSError):  # on a full disk, the console is needed more than its links
        files.write_durably(_note(config), _url(place).encode())


def _url(place: Endpoint) -> str:
    return f"http://{place}"


def _note(config: Config) -> Path:
    return Path(config.state, "console-url")
