"""learn, forget and lessons."""

import os
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from ..service import contacts, reporting, scanning, teaching
from ..service import lessons as ledger
from ..service.batch import Batch
from ..service.messages import Login
from ..service.site import Site
from ..store.ledger import Entry
from ..wording import plural
from .context import named, open_site, teacher, tell_skipped
from .output import clip, clock, counted, emit, more, note, say, table

ONE_BY_ONE = 5  # of more messages, only the mean score is shown
PREVIEW = 10


def learn(args: Namespace) -> None:
    if bool(args.index) == bool(args.label) or bool(args.label) != bool(
        args.sources or args.ids or args.lessons
    ):
        args.refuse("give LABEL SOURCE..., LABEL --id ID, LABEL --lesson N or --index FILE")
    site = open_site(args)
    if {"ham", "spam"} & set(args.sources) and os.path.exists(args.label):
        args.refuse("the label comes first: learn LABEL SOURCE...")
    messages = named(site, args, Login(args.password_file, args.ca_file, args.all))
    user = contacts.owner(site, args.user)
    items = teaching.read_lessons(site, messages, args.label, args.new_label)
    outcome, personal = reporting.learn_named(site, messages, items, teacher(args), user)
    tell_skipped(messages.skipped)
    moves = _moves(site, args, items, outcome)
    skipped = messages.skipped.counts.total()
    if args.json:
        counts = {key: getattr(outcome, key) for key in ("relabelled", "known", "retired")}
        emit(
            {
                "learned": outcome.labels,
                **counts,
                "personal": personal,
                "skipped": skipped,
                "messages": moves,
            }
        )
        return
    extras = {"relabelled": outcome.relabelled, "already known": outcome.known}
    extras |= {
        f"for {user} only": personal,
        "skipped": skipped,
        "old lessons retired": outcome.retired,
    }
    learned = counted(outcome.labels) or "nothing new"
    say(f"learned {learned}; {counted(extras, '; ')}".removesuffix("; "))
    if messages.cursors and not items:
        say("--all reads a folder from its start again")
    for item in items if messages.records else ():
        record = messages.records.get(item.name)
        if (
            record
            and record.main.outcome == "quarantined"
            and not outcome.after.is_spam(item.label)
        ):
            say(f"if it is still held, deliver it with: mailfilter quarantine release {record.id}")
    if needs := more(outcome.after.needs):
        say(f"untrained: nothing is tagged until it has {needs}")


def forget(args: Namespace) -> None:
    batch = args.source is not None or args.since is not None
    if batch == bool(args.sources or args.ids or args.index or args.numbers):
        args.refuse("give SOURCE..., --id ID or --lesson N; or else --source NAME or --since TIME")
    site = open_site(args)
    messages = named(site, args)
    items = Batch(site.config.state)
    for item in site.progress.track(messages.read(), "reading"):
        items.append(item)
    tell_skipped(messages.skipped)
    selection = teaching.Selection(
        [x.excerpt for x in items], args.numbers, args.source, args.since
    )
    moves, back, tastes = [], {}, 0
    if doing := args.yes or not batch:
        outcome = teaching.forget(site, selection)
        chosen, back, tastes = outcome.lessons, outcome.brought_back, outcome.tastes
        moves = _moves(site, args, items, outcome)
    else:
        chosen = teaching.select(site, selection)
    repeats = len(chosen.repeats) * batch
    extras = {"had not been learned": chosen.unknown, "that repeated other lessons": repeats}
    extras |= {f"{label} brought back": count for label, count in back.items()}
    extras |= {"reports on senders taken back": tastes}
    what = f"{counted(chosen.labels) or 'nothing'}; {counted(extras, '; ')}".removesuffix("; ")
    if args.json:
        fields = {"forgotten" if doing else "would_forget": chosen.labels, "brought_back": back}
        emit({**fields, "repeats": repeats, "unknown": chosen.unknown, "messages": moves})
    elif doing:
        say(f"forgot {what}")
    else:
        _list(site, args, chosen.entries[::-1][:PREVIEW], {})
        say(f"would forget {what}" + ("; add --yes to do so" if chosen.entries or repeats else ""))
    if args.source and not (chosen.entries or repeats or tastes):
        note(f"the sources are: {', '.join(site.ledger.sources()) or 'none'}")


def lessons(args: Namespace) -> None:
    site = open_site(args)
    if args.numbers:
        _open(site, args)
        return
    chosen, support = ledger.find(site, args.source, args.since or 0, args.label), {}
    if args.suspect:
        support = ledger.suspects(site, chosen)
        chosen = list(support)
    shown = chosen[: args.limit or None]
    _list(site, args, shown, support)
    if len(shown) < len(chosen) or not chosen:
        note(
            f"{len(shown):,} of {plural(len(chosen), 'lesson')}"
            + ("; see --limit" if chosen else "")
        )


def _open(site: Site, args: Namespace) -> None:
    for entry, excerpt, _ in ledger.show(site, site.ledger.numbered(args.numbers)):
        fields = {"lesson": entry.number, "label": entry.label, "source": entry.source}
        fields |= {"status": entry.status, "from": excerpt.from_field, "subject": excerpt.subject}
        text = excerpt.text.partition("\n")[2]
        if args.json:
            emit(fields | {"text": text})
        else:
            table([(f"{name}:", value) for name, value in fields.items()], "<<")
            for line in ("", *text.splitlines()):
                say(line)


def _moves(
    site: Site, args: Namespace, items: Batch, outcome: teaching.Learned | teaching.Forgotten
) -> list[dict[str, Any]]:
    """The score before and after: of each of a few messages, or the mean of a sample."""
    rows = scanning.moves(site, items, outcome.before, outcome.after)
    few = len(items) <= ONE_BY_ONE
    if args.json:
        return [
            {"source": item.source, "before": old.score, "after": new.score, "verdict": new.verdict}
            for item, old, new in rows * few
        ]
    if few:
        for item, old, new in rows:
            say(f"{item.name}: {old.score:+.2f} {old.verdict} -> {new.score:+.2f} {new.verdict}")
        return []
    for label in sorted({item.label for item, _, _ in rows}):
        own = [(old.score, new.score) for item, old, new in rows if item.label == label]
        old_mean, new_mean = (sum(scores) / len(own) for scores in zip(*own, strict=True))
        say(f"{label or 'these'}: mean score {old_mean:+.2f} -> {new_mean:+.2f}")
    return []


def _list(
    site: Site, args: Namespace, entries: Sequence[Entry], support: Mapping[Entry, float]
) -> None:
    rows: list[Sequence[object]] = []
    for entry, excerpt, before in ledger.show(site, entries):
        number, label, source = entry.number, entry.label, entry.source
        if args.json:
            fields = {"lesson": number, "time": entry.time, "label": label, "source": source}
            fields |= {
                "score_before": before,
                "from": excerpt.from_field,
                "subject": excerpt.subject,
            }
            emit(fields | ({"support": support[entry]} if support else {}))
            continue
        score = support.get(entry, before)
        title = clip(excerpt.subject or " ".join(excerpt.text[:200].split()), 50)
        figure = "" if score is None else f"{score:+.2f}"
        rows.append((number, clock(entry.time), label, source, figure, title))
    if rows:
        column = "support" if support else "before"
        table([("lesson", "time", "label", "source", column, "subject"), *rows], "><<<><")
