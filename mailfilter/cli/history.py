"""recent, compare and what-if."""

from argparse import Namespace
from itertools import islice

from ..service import history, status
from ..store.records import Query
from ..wording import plural
from .context import open_site
from .judge import threshold_rows
from .output import emit, note, say, table
from .records import record_fields, show_records


def recent(args: Namespace) -> None:
    texts = {"sender": args.sender, "recipient": args.to, "subject": args.subject}
    query = Query(since=args.since or 0, verdict=args.verdict, outcome=args.action, **texts)
    records = map(record_fields, open_site(args).recent.find(query))
    show_records(list(islice(records, args.limit or None)), args.json, "no recent mail matches")
    if next(records, None):
        note("there is more; see --limit")


def compare(args: Namespace) -> None:
    counts, records = history.compare(open_site(args), Query(since=args.since or 0))
    shown = [
        record_fields(x) | {"others_say_spam": x.others_say_spam}
        for x in records[: args.limit or None]
    ]
    if args.json:
        emit({"called_spam_by": dict(counts), "messages": shown})
    elif not counts.total():
        note("no recent mail was watched; set `watch: true`, behind the old filter")
    else:
        table([("called spam by", "messages"), *((x, f"{n:,}") for x, n in counts.items())], "<>")
        if not counts["both"] + counts["only the old filter"]:
            note("no message had another filter's mark of spam: does it run before this one?")
        show_records(shown, json=False)
        if shown:
            say("`mailfilter review` asks about these first")


def what_if(args: Namespace) -> None:
    flags = {key: getattr(args, key) for key in ("tag_above", "quarantine_above", "reject_above")}
    query = Query(since=args.since or 0)
    judge, was, would, changes = history.what_if(open_site(args, **flags), query)
    shown = [
        record_fields(record) | {"action": f"{record.main.outcome}>{action}"}
        for record, action in changes[: args.limit or None]
    ]
    if args.json:
        emit(
            {"was": dict(was), "would_be": dict(would), "changes": len(changes), "messages": shown}
        )
        return
    table(threshold_rows(status.thresholds(judge), judge.budgets()), "<<")
    say()
    table([("", "was", "would be"), *((a, was[a], would[a]) for a in history.ACTIONS)], "<>>")
    say(f"{len(changes):,} of {plural(was.total(), 'message')} would be treated otherwise")
    show_records(shown, json=False)
