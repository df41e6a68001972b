"""learn, forget, lessons and rebuild."""

import os
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..config import label_name
from ..errors import UserError
from ..judging.judge import Judge
from ..judging.policy import Policy
from ..learner import Forgotten, Learned, Selection
from ..mail.excerpt import take_excerpt
from ..sources.labelled import Item
from ..store.ledger import Entry
from .context import ONE_SIDED, Context
from .output import clip, clock, counted, emit, more, note, plural, progress, say, table, tracked

ONE_BY_ONE = 5  # of more messages, only the mean score is shown
PREVIEW = 10


def learn(args: Namespace) -> None:
    if bool(args.index) == bool(args.label) or bool(args.label) != bool(args.sources or args.id):
        args.refuse("give LABEL SOURCE..., LABEL --id ID or --index FILE")
    context = Context(args)
    if {"ham", "spam"} & set(args.sources) and os.path.exists(args.label):
        args.refuse("the label comes first: learn LABEL SOURCE...")
    try:
        label = label_name(args.label) if args.label else ""
    except ValueError as error:
        raise UserError(str(error)) from None
    learner = context.learner
    if label and not args.new_label:
        learner.check_labels({label})

    cursors: dict[str, str] = {}
    remote = [source for source in args.sources if source.startswith(("imap://", "imaps://"))]
    args.sources = [source for source in args.sources if source not in remote]
    found = list(tracked(context.items(label), "reading"))
    for url in remote:
        found += tracked(_read_imap(context, url, label, cursors), "fetching")
    items = []
    for item in found:
        if item.excerpt.header or item.excerpt.text.strip():
            items.append(item)
        else:
            context.skip(item.name, "empty")
    context.tell_skipped()
    if not args.new_label:
        learner.check_labels({item.label for item in items})

    with progress("learning", len(items)) as tick:
        lessons = [(item.label, item.excerpt) for item in items]
        outcome = learner.learn(lessons, context.source(), tick, cursors)
    moves = _moves(context, outcome, items)
    skipped = sum(map(len, context.skipped.values()))
    if args.json:
        counts = {key: getattr(outcome, key) for key in ("relabelled", "known", "retired")}
        emit({"learned": outcome.labels, **counts, "skipped": skipped, "messages": moves})
        return
    extras = {"relabelled": outcome.relabelled, "already known": outcome.known}
    extras |= {"skipped": skipped, "old lessons retired": outcome.retired}
    learned = counted(outcome.labels) or "nothing new"
    say(f"learned {learned}; {counted(extras, '; ')}".removesuffix("; "))
    if remote and not found:
        say("--all reads a folder from its start again")
    for record in context.records.values():
        if record.main.outcome == "quarantined" and label not in context.config.spam_labels:
            say(f"if it is still held, deliver it with: mailfilter quarantine release {record.id}")
    if outcome.labels and outcome.after.one_sided:
        say(ONE_SIDED)
    if needs := more(outcome.after.needs):
        say(f"untrained: nothing is tagged until it has {needs}")


def forget(args: Namespace) -> None:
    batch = args.source is not None or args.since is not None
    if batch == bool(args.sources or args.id or args.index or args.lesson):
        args.refuse("give SOURCE..., --id ID or --lesson N; or else --source NAME or --since TIME")
    context = Context(args)
    learner = context.live  # forgetting needs no particular settings
    items = list(tracked(context.items(), "reading"))
    context.tell_skipped()
    selection = Selection([item.excerpt for item in items], args.lesson, args.source, args.since)
    moves, back = [], {}
    if doing := args.yes or not batch:
        with progress("refitting") as tick:
            outcome = learner.forget(selection, tick)
        chosen, back, moves = outcome.lessons, outcome.brought_back, _moves(context, outcome, items)
    else:
        chosen = learner.select(selection)
    repeats = len(chosen.repeats) * batch
    extras = {"had not been learned": chosen.unknown, "that repeated other lessons": repeats}
    extras |= {f"{label} brought back": count for label, count in back.items()}
    what = f"{counted(chosen.labels) or 'nothing'}; {counted(extras, '; ')}".removesuffix("; ")
    if args.json:
        fields = {"forgotten" if doing else "would_forget": chosen.labels, "brought_back": back}
        emit({**fields, "repeats": repeats, "unknown": chosen.unknown, "messages": moves})
    elif doing:
        say(f"forgot {what}")
    else:
        _list(context, chosen.entries[::-1][:PREVIEW])
        say(f"would forget {what}" + "; add --yes to do so" * bool(chosen.entries or repeats))
    if args.source and not (chosen.entries or repeats):
        note(f"the sources are: {', '.join(learner.ledger.sources()) or 'none'}")


def lessons(args: Namespace) -> None:
    context = Context(args)
    label = args.label and args.label.lower()
    chosen = context.live.ledger.entries(args.source, args.since or 0, label)[::-1]
    support = context.live.support() if args.suspect else {}
    if args.suspect:
        chosen = [entry for entry in chosen if support.get(entry.number, 0) < 0]
        chosen.sort(key=lambda entry: support[entry.number])
    shown = chosen[: args.limit or None]
    _list(context, shown, support)
    if len(shown) < len(chosen) or not chosen:
        note(f"{len(shown):,} of {plural(len(chosen), 'lesson')}" + "; see --limit" * bool(chosen))


def rebuild(args: Namespace) -> None:
    learner = Context(args).open_learner()
    with progress("refitting") as tick:
        learner.rebuild(tick)
    say(f"refitted {plural(sum(learner.replica.current().model.sizes.values()), 'lesson')}")


def _read_imap(context: Context, url: str, label: str, cursors: dict[str, str]) -> Iterator[Item]:
    from ..sources.imap import Folder

    args = context.args
    folder = Folder(url, args.password_file and Path(args.password_file), args.ca_file)
    key = f"{label} {folder.name}"
    for name, raw in folder.read(None if args.all else context.learner.ledger.cursor(key)):
        yield Item(name, label, take_excerpt(raw, context.reader.subject_tags))
    cursors[key] = folder.cursor


def _moves(
    context: Context, outcome: Learned | Forgotten, items: Sequence[Item]
) -> list[dict[str, Any]]:
    """The score before and after: of each of a few messages, or the mean of a sample."""
    sample = items[:: len(items) // 100 + 1]
    excerpts, policy = [item.excerpt for item in sample], Policy(context.config)
    before, after = (list(Judge(policy, state).judge_files(excerpts)) for state in outcome[:2])
    rows = list(zip(sample, before, after, strict=True))
    few = len(items) <= ONE_BY_ONE
    if context.args.json:
        return [
            {"source": item.source, "before": old.score, "after": new.score, "verdict": new.verdict}
            for item, old, new in rows * few
        ]
    if few:
        for item, old, new in rows:
            say(f"{item.name}: {old.score:+.2f} {old.verdict} -> {new.score:+.2f} {new.verdict}")
        return []
    for label in sorted({item.label for item in sample}):
        own = [(old.score, new.score) for item, old, new in rows if item.label == label]
        old_mean, new_mean = (sum(scores) / len(own) for scores in zip(*own, strict=True))
        say(f"{label or 'these'}: mean score {old_mean:+.2f} -> {new_mean:+.2f}")
    return []


def _list(
    context: Context, entries: Sequence[Entry], support: dict[int, float] | None = None
) -> None:
    excerpts = context.live.ledger.excerpts([entry.digest for entry in entries])
    fitted = context.live.ledger.fitted_scores([entry.number for entry in entries])
    rows: list[Sequence[object]] = []
    for key, digest, label, source, _, time, score, *_ in entries:
        prior = fitted.get(key) if score is None else score
        if not (excerpt := excerpts.get(digest)):  # forgotten meanwhile
            continue
        if context.args.json:
            fields = {"lesson": key, "time": time, "label": label, "source": source}
            fields |= {
                "score_before": prior,
                "from": excerpt.from_field,
                "subject": excerpt.subject,
            }
            emit(fields | ({"support": support[key]} if support else {}))
            continue
        number = support[key] if support else prior
        title = clip(excerpt.subject or " ".join(excerpt.text[:200].split()), 50)
        rows.append(
            (key, clock(time), label, source, "" if number is None else f"{number:+.2f}", title)
        )
    if rows:
        column = "support" if support else "before"
        table([("lesson", "time", "label", "source", column, "subject"), *rows], "><<<><")
