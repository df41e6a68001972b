"""quarantine."""

import sys
from argparse import Namespace
from itertools import islice

from ..errors import StoreError, UserError
from ..mail.excerpt import take_excerpt
from ..service import quarantine as service
from ..service.site import Site
from ..store.quarantine import Held
from ..store.records import Query
from ..wording import plural
from .context import open_site, teacher
from .output import clock, emit, note, say
from .records import filters, record_fields, show_records


def quarantine(args: Namespace) -> int:
    query = filters(args)
    filtered = query != Query()
    batch = args.action == "list" or (args.action == "delete" and filtered)
    if batch and args.ids:
        args.refuse("give no ID with list, or with a filter such as --before")
    if not batch and (filtered or not args.ids):
        args.refuse(f"give an ID to {args.action}; filters like --before are for list and delete")
    site = open_site(args, upstream=args.upstream)
    records = list(islice(site.quarantine.find(query), args.limit or None)) if batch else []
    ids = service.held_ids(site, args.ids) or [record.id for record in records]
    if args.action == "list":
        show_records(list(map(record_fields, records[::-1])), args.json, "no such mail is held")
    elif args.action == "show":
        for message_id in ids:
            _show(args, service.get(site, message_id))
    elif args.action == "delete" and batch and not args.yes:
        say(f"would delete {plural(len(ids), 'message')}; add --yes to do so")
    elif args.action == "delete":
        site.quarantine.delete(ids)
        say(f"deleted {plural(len(ids), 'message')}")
    else:
        return max(_release(site, message_id, args) for message_id in ids)
    return 0


def _release(site: Site, message_id: str, args: Namespace) -> int:
    try:
        problems = service.release(site, message_id, teacher(args), again=args.again)
    except StoreError:
        raise
    except UserError as error:  # the other messages still get their turn
        note(f"mailfilter: {error}")
        return 1
    for problem in problems:
        note(f"{message_id} stays in the quarantine for {problem}")
    say(f"released {message_id} and learned it as ham")
    return int(bool(problems))


def _show(args: Namespace, held: Held) -> None:
    if not held.sound:
        note(f"warning: {held.record.id} is damaged in the store, and cannot be released")
    if args.raw and sys.stdout.isatty():
        raise UserError("--raw could drive your terminal; send it to a file or a pipe")
    if args.raw:
        sys.stdout.buffer.write(held.message)
        return
    record, excerpt = held.record, take_excerpt(held.message, delivered=False)
    if args.json:
        emit(record_fields(record) | {"header": excerpt.header.strip(), "text": excerpt.text})
        return
    say(f"{record.id}  {clock(record.time)}  score {record.main.decision.score:+.2f}")
    say(f"from <{record.sender}> to {', '.join(record.recipients)}")
    for line in [*excerpt.header.split("\n"), "", *excerpt.text.split("\n")[1:]]:
        say(line)
