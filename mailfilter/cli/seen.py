"""recent, what-if and quarantine."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from math import inf
from typing import get_args

from msgspec import structs

from ..errors import UserError
from ..judging.decision import Action, Opinion, decide
from ..mail.excerpt import take_excerpt
from ..store.quarantine import Quarantine
from ..store.recent import Recent, Record, clean_id
from .context import Context
from .judge import describe_thresholds
from .output import clip, clock, emit, note, plural, say, table

ACTIONS = get_args(Action)


def recent(args: Namespace) -> None:
    def wanted(record: Record) -> bool:
        texts = (record.sender, " ".join(record.recipients), record.subject)
        parts = zip((args.sender, args.to, args.subject), texts, strict=True)
        return (
            args.verdict in (None, record.verdict)
            and args.action in (None, record.action)
            and all(part is None or part.casefold() in text.casefold() for part, text in parts)
        )

    records = filter(wanted, Recent(Context(args).config).records(args.since or 0))
    _list(args, list(islice(records, args.limit or None)), "no recent mail matches")
    if next(records, None):
        note("there is more; see --limit")


def what_if(args: Namespace) -> None:
    flags = {key: getattr(args, key) for key in ("tag_above", "quarantine_above", "reject_above")}
    context = Context(args, **flags)
    judge = context.live_judge()
    was: Counter[str] = Counter()
    would: Counter[str] = Counter()
    changed = []
    for record in Recent(context.config).records(args.since or 0):
        if record.action in ACTIONS:
            rule = judge.policy.rule(record.sender, record.recipients[0])
            trained = record.verdict != "untrained"
            action = decide(
                Opinion(record.score, trained),
                judge.policy.listed(record.sender),
                judge.thresholds(rule),
            ).action
            was[record.action] += 1
            would[action] += 1
            if action != record.action:
                changed.append(structs.replace(record, action=f"{record.action}>{action}"))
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
    _list(args, shown, "")


def quarantine(args: Namespace) -> int:
    batch = args.action == "list" or (args.action == "delete" and args.before)
    if batch and args.ids:
        args.refuse("give no ID with list, or with --before")
    if not batch and (args.before or not args.ids):
        args.refuse(f"give an ID to {args.action}; --before is for list and delete")
    context = Context(args, upstream=args.upstream)
    held = Quarantine(context.config)
    records = [r for r in held.records() if r.time < (args.before or inf)] if batch else []
    ids = [held.get(clean_id(text))[0].id for text in args.ids] or [r.id for r in records]
    if args.action == "list":
        _list(args, records, "no such mail is held")
    elif args.action == "show":
        for message_id in ids:
            _show(args, *held.get(message_id)[::2])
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
    excerpt = take_excerpt(held.get(message_id)[2], context.reader.subject_tag, delivered=False)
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
        emit(_fields(record) | {"header": excerpt.header.strip(), "text": excerpt.text})
        return
    say(f"{record.id}  {clock(record.time)}  score {record.score:+.2f}")
    say(f"from <{record.sender}> to {', '.join(record.recipients)}")
    for line in [*excerpt.header.split("\n"), "", *excerpt.text.split("\n")[1:]]:
        say(line)


def _fields(record: Record) -> dict[str, object]:
    return structs.asdict(record) | {"time": record.time}


def _list(args: Namespace, records: Sequence[Record], empty: str) -> None:
    if args.json:
        emit(*map(_fields, records))
    elif records:
        table(
            [
                ("id", "time", "score", "verdict", "action", "from", "to", "subject"),
                *_rows(records),
            ],
            "<<><<<<<",
        )
    elif empty:
        note(empty)


def _rows(records: Iterable[Record]) -> Iterable[Sequence[str]]:
    for r in records:
        texts = clip(r.sender or "<>", 24), clip(",".join(r.recipients), 24), clip(r.subject, 40)
        yield r.id, clock(r.time)[5:], f"{r.score:+.2f}", r.verdict, r.action, *texts
