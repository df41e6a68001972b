"""sign-in, digest and erase."""

from argparse import Namespace

from ..service import access, contacts, erasing
from ..service.digest import send_all
from ..wording import plural
from .context import open_site
from .output import emit, note, say, table

_TRACES = {
    "recent": "recent messages",
    "held": "held messages",
    "lessons": "lessons",
    "senders": "listed or reported senders",
    "correspondents": "correspondents",
}


def sign_in(args: Namespace) -> None:
    site = open_site(args)
    user = access.user(site, args.address)
    who = user or "the administrator"
    if args.revoke:
        say(f"revoked {site.tickets.revoke_all(user):,} of {who}'s links and sessions")
    else:
        say(access.link(site, user))
        note(f"this signs {who} in, for the next {access.LINK_SECONDS // 60} minutes")


def digest(args: Namespace) -> int:
    site, failed = open_site(args, upstream=args.upstream), False
    if site.config.web and not site.config.web_url:
        note("warning: the links work only on this machine; set web_url")
    for user, count, problem in send_all(site, args.dry_run):
        if problem:
            failed = True
            note(f"the digest for {user} was not sent: {problem}")
        else:
            say(f"{'would tell' if args.dry_run else 'told'} {user} of {plural(count, 'message')}")
    return int(failed)


def erase(args: Namespace) -> None:
    site = open_site(args)
    user = contacts.owner(site, args.address)
    counts = (erasing.erase if args.yes else erasing.traces)(site, user).counts
    for name in set(site.policy.senders.owners(user)) - {*site.names_of(user)}:
        if site.people.owned([name]):
            note(f"what is kept under {name} may be another domain's user's; see `erase {name}`")
    if args.json:
        emit({"address": user, "erased" if args.yes else "would_erase": counts})
        return
    table([(f"{count:,}", _TRACES[name]) for name, count in counts.items()], "><")
    if args.yes:
        say(f"erased {user} from the store; backups and the log are not changed")
    else:
        say(f"would erase these of {user}; add --yes to do so")
