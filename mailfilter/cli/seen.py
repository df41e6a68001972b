"""recent, what-if and quarantine."""

import sys
from argparse import Namespace
from collections import Counter
from itertools import islice
from math import inf
from typing import get_args

from ..errors import UserError
from ..judging.decision import Action
from ..mail.excerpt import take_excerpt
from ..store.quarantine import Quarantine
from ..store.recent import Recent
from ..store.records import Query, Record, clean_id
from .context import Context
from .judge import describe_thresholds
from .output import clock, emit, note, plural, say, table
from .records import record_fields, show_records

ACTIONS = get_args(Action)


def recent(args: Namespace) -> None:
    texts = {"sender": args.sender, "recipient": args.to, "subject": args.subject}
    query = Query(since=args.since or 0, verdict=args.verdict, outcome=args.action, **texts)
    records = map(record_fields, Recent(Context(args).config).find(query))
    show_records(list(islice(records, args.limit or None)), args.json, "no recent mail matches")
    if next(records, None):
        note("there is more; see --limit")


def what_if(args: Namespace) -> None:
    flags = {key: getattr(args, key) for key in ("tag_above", "quarantine_above", "reject_above")}
    context = Context(args, **flags)
    judge = context.live_judge()
    was: Counter[str] = Counter()
    would: Counter[str] = Counter()
    changed = []
    for record in Recent(context.config).find(Query(since=args.since or 0)):
        main = record.main
        if main.outcome in ACTIONS:
            action = judge.reconsider(main.decision, record.sender, main.recipient).action
            was[main.outcome] += 1
            would[action] += 1
            if action != main.outcome:
                changed.append(record_fields(record) | {"action": f"{main.outcome}>{action}"})
    shown = changed[: args.limit or None]
    if args.json:
        emit(
            {"was": dict(was), "would_be": dict(would), "changes": len(changed), "messages": shown}
        )
        return
    table(describe_thresholds(judge), "<<")
    say()
    table([("", "was", "would be"), *((a, was[a], would[a]) for a in ACTIONS)], "<>>")
    say(f"{len(changed):,} of {plural(was.total(), 'message')} would be treated otherwise")
    show_records(shown, json=False)


def quarantine(args: Namespace) -> int:
    batch = args.action == "list" or (args.action == "delete" and args.before)
    if batch and args.ids:
        args.refuse("give no ID with list, or with --before")
    if not batch and (args.before or not args.ids):
        args.refuse(f"give an ID to {args.action}; --before is for list and delete")
    context = Context(args, upstream=args.upstream)
    held = Quarantine(context.config)
    records = list(held.find(Query(before=args.before or inf)))[::-1] if batch else []
    ids = list(map(clean_id, args.ids))
    for message_id in ids:
        if not held.holds(message_id):
            raise UserError(f"{message_id} is not in the quarantine")
    ids = ids or [record.id for record in records]
    if args.action == "list":
        show_records(list(map(record_fields, records)), args.json, "no such mail is held")
    elif args.action == "show":
        for message_id in ids:
            if found := held.get(message_id):
                _show(args, found.record, found.message)
    elif args.action == "delete" and batch and not args.yes:
        say(f"would delete {plural(len(ids), 'message')}; add --yes to do so")
    elif args.action == "delete":
        held.delete(ids)
        say(f"deleted {plural(len(set(ids)), 'message')}")
    else:
        return max(_release(context, held, message_id) for message_id in dict.fromkeys(ids))
    return 0


def _release(context: Context, held: Quarantine, message_id: str) -> int:
    from ..daemon.release import release

    judge = context.live_judge()
    found = held.get(message_id)
    assert found
    excerpt = take_excerpt(found.message, context.reader.subject_tags, delivered=False)
    problems = release(context.config, held, message_id, judge.thresholds().tag)
    for problem in problems:
        note(f"{message_id} stays in the quarantine for {problem}")
    try:
        context.live.learn([("ham", excerpt)], context.source())
    except UserError as error:
        raise UserError(f"{message_id} was released, but not learned: {error}") from None
    say(f"released {message_id} and learned it as ham")
    return int(bool(problems))


def _show(args: Namespace, record: Record, raw: bytes) -> None:
    if args.raw and sys.stdout.isatty():
        raise UserError("--raw could drive your terminal; send it to a file or a pipe")
    if args.raw:
        sys.stdout.buffer.write(raw)
        return
    excerpt = take_excerpt(raw, delivered=False)
    if args.json:
        emit(record_fields(record) | {"header": excerpt.header.strip(), "text": excerpt.text})
        return
    say(f"{record.id}  {clock(record.time)}  score {record.main.decision.score:+.2f}")
    say(f"from <{record.sender}> to {', '.join(record.recipients)}")
    for line in [*excerpt.header.split("\n"), "", *excerpt.text.split("\n")[1:]]:
        say(line)
