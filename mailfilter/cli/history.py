"""recent and what-if."""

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
