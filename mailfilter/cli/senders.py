"""allow, block and senders."""

from argparse import Namespace

from ..service import contacts
from .context import open_site, teacher
from .output import clock, emit, note, say, table

_KINDS = {"ham": "rescued", "spam": "junked"}


def allow(args: Namespace) -> None:
    _change(args, "allow")


def block(args: Namespace) -> None:
    _change(args, "block")


def senders(args: Namespace) -> None:
    site = open_site(args)
    user = contacts.owner(site, args.user)
    owners = site.policy.senders.owners(user) if user else ()
    rows = [
        (_KINDS.get(fact.value, fact.value), fact.subject, fact.owner, source, time)
        for fact, source, time in contacts.listed(site, owners)
    ]
    if args.json:
        emit(
            *(dict(zip(("list", "sender", "user", "source", "time"), x, strict=True)) for x in rows)
        )
    elif rows:
        cells = [(a, b, user or "everyone", c, clock(t) if t else "") for a, b, user, c, t in rows]
        table([("list", "sender", "for", "source", "time"), *cells], "<<<<<")
    else:
        note(
            "no sender is listed"
            if user
            else "no sender is listed; --user also shows what one has reported"
        )


def _change(args: Namespace, kind: str) -> None:
    site = open_site(args)
    user = contacts.owner(site, args.user)
    change = contacts.unlist if args.remove else contacts.set_listed
    for entry in change(site, args.senders, kind, user, teacher(args)):
        say(f"{entry} is {'no longer ' * args.remove}{kind}ed for {user or 'everyone'}")
