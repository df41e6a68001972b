"""The sender lists: a user's own, or everyone's."""

from ..service import contacts
from ..store.ids import clean_id
from .visit import Done, Page, Visit


def lists(visit: Visit) -> Page:
    owners = visit.site.names_of(visit.user) if visit.user else ()
    entries, text = contacts.listed(visit.site, owners)[::-1], visit["text"].lower()
    rows, more = visit.page_at([x for x in entries if text in f"{x.fact.subject} {x.fact.owner}"])
    return Page("senders", {"rows": rows, "more": more})


def change(visit: Visit) -> Done:
    kind, site = visit.choice("list", "allow", "block"), visit.site
    user = visit.user or contacts.owner(site, visit["for"] or None)
    if visit.user and visit["for"] in site.names_of(user):
        user = visit["for"]
    edit = contacts.unlist if visit["remove"] else contacts.set_listed
    (entry,) = edit(site, [visit["sender"]], kind, user, visit.source)
    action = f"no longer {kind}ed" if visit["remove"] else f"{kind}ed"
    to = f"/messages/{clean_id(visit['message'])}" if visit["message"] else "/senders"
    notice = f"{entry} is {action} for {'you' if visit.user else user or 'everyone'}."
    return Done(to, notice, [(action, f"{entry} for <{user}>" if user else entry)])
