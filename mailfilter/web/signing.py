"""Signing in and out, and who did what."""

from ..errors import NotFoundError
from ..service.access import SESSION_SECONDS
from .visit import ROWS, Done, Page, Visit


def welcome(visit: Visit) -> Page:
    """Mail scanners open links, so that only shows a button."""
    return Page("welcome", {"owner": _owner(visit)})


def sign_in(visit: Visit) -> Done:
    visit.user = _owner(visit)
    ticket = visit.site.tickets.issue("session", visit.user, SESSION_SECONDS)
    return Done("/", changes=[("signed in", "")], ticket=ticket)


def sign_out(visit: Visit) -> Done:
    visit.site.tickets.revoke(visit.ticket)
    return Done("/", changes=[("signed out", "")], ticket="")


def activity(visit: Visit) -> Page:
    newest = visit.site.audit.newest(visit["below"] or "G", ROWS + 1)
    changes, more = visit.page_of(newest, lambda change: change.id)
    sessions = visit.site.tickets.sessions()
    return Page("activity", {"changes": changes, "more": more, "sessions": sessions})


def revoke(visit: Visit) -> Done:
    owner = visit["owner"]
    visit.site.tickets.revoke_all(owner)
    change = "revoked the sign-ins of", f"<{owner}>" if owner else "the administrator"
    return Done("/activity", "Their links and sessions no longer work.", [change])


def _owner(visit: Visit) -> str:
    if (owner := visit.site.tickets.owner("link", visit["link"])) is None:
        raise NotFoundError("this link has expired or was revoked; ask for a new one")
    return owner
