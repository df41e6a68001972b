"""recent, compare, what-if and stats."""

import time
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from itertools import islice, starmap

from ..service import history, status
from ..service import stats as totals
from ..wording import plural
from .context import open_site
from .judge import threshold_rows
from .output import emit, note, say, table
from .records import filters, record_fields, show_records


def recent(args: Namespace) -> None:
    site = open_site(args)
    site.recent.settle()
    records = map(record_fields, site.recent.find(filters(args)))
    show_records(list(islice(records, args.limit or None)), args.json, "no recent mail matches")
    if next(records, None):
        note("there is more; see --limit")


def compare(args: Namespace) -> None:
    counts, records = history.compare(open_site(args), filters(args))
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
    thresholds = {key: None if x is False else x for key, x in flags.items() if x is not None}
    judge, was, would, changes, _ = history.what_if(open_site(args), filters(args), thresholds)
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


def stats(args: Namespace) -> None:
    monthly = args.by == "month"
    since = args.since or (0 if monthly else time.time() - 30 * 86400)
    total, periods, domains = totals.stats(open_site(args), since, monthly, args.domain)
    if args.json:
        parts = {"periods": periods, "domains": domains}
        rows = {key: {name: _columns(x) for name, x in part.items()} for key, part in parts.items()}
        emit({"total": _columns(total), **rows})
        return
    if not total:
        note("no mail has been counted in that time")
        return
    lines: list[Sequence[str]] = [(args.by, *totals.COLUMNS)]
    lines += [_line(*pair) for pair in (periods | {"total": total}).items()]
    lines += [[""] * len(lines[0]), ("domain", *totals.COLUMNS), *starmap(_line, domains.items())]
    table(lines, "<" + ">" * len(totals.COLUMNS))


def _columns(counts: Counter[str]) -> dict[str, int]:
    return {name: counts[name] for name in totals.COLUMNS}


def _line(name: str, counts: Counter[str]) -> list[str]:
    return [name, *(f"{count:,}" for count in _columns(counts).values())]
