"""learn, forget, lessons and rebuild."""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..bayes.training import TRAINED_FROM
from ..config import label_name
from ..errors import UserError
from ..filter import Filter
from ..learner import Outcome
from ..mail.excerpt import take_excerpt
from ..mail.labelled import Item
from ..policy import Policy
from ..store import ledger
from ..store.ledger import Entry
from ..store.state import State
from .context import Context
from .output import clip, clock, emit, note, plural, progress, say, table, tracked

ONE_BY_ONE = 5  # of more messages, only the mean score is shown
PREVIEW = 10


def learn(args: Namespace) -> None:
    if bool(args.index) == bool(args.label) or bool(args.label) != bool(args.sources or args.id):
        args.refuse("give LABEL SOURCE..., LABEL --id ID or --index FILE")
    context = Context(args)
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
        if item.excerpt.head or item.excerpt.text.strip():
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
        emit({"learned": dict(outcome.learned), **counts, "skipped": skipped, "messages": moves})
        return
    learned = ", ".join(f"{n:,} {name}" for name, n in sorted(outcome.learned.items()))
    extras = {"relabelled": outcome.relabelled, "already known": outcome.known}
    extras |= {"skipped": skipped, "old lessons retired": outcome.retired}
    say(
        "; ".join(
            [f"learned {learned or 'nothing new'}", *(f"{n:,} {x}" for x, n in extras.items() if n)]
        )
    )
    if outcome.cautious:
        say("only spam has been taught lately, so it counts for less; teach some recent ham too")
    if needs := still_needed(outcome.after):
        say(f"untrained: nothing is tagged until it has {needs}")


def forget(args: Namespace) -> None:
    batch = args.source is not None or args.since is not None
    if batch == bool(args.sources or args.id or args.index or args.lesson):
        args.refuse("give SOURCE..., --id ID or --lesson N; or else --source NAME or --since TIME")
    context = Context(args)
    learner = context.learner
    items = list(tracked(context.items(), "reading"))
    context.tell_skipped()
    chosen = ledger.entries(learner.db, args.source, args.since or 0) if batch else []
    chosen += ledger.numbered(learner.db, args.lesson)
    digests = [item.excerpt.digest() for item in items] + [entry.digest for entry in chosen]

    moves = []
    doing = args.yes or not batch
    if doing:
        outcome, chosen = learner.forget(digests)
        moves = _moves(context, outcome, items)
    labels = Counter(entry.label for entry in chosen)
    unknown = len(set(digests)) - len(chosen)
    if args.json:
        key = "forgotten" if doing else "would_forget"
        emit({key: dict(labels), "unknown": unknown, "messages": moves})
        return
    counts = ", ".join(f"{n:,} {label}" for label, n in sorted(labels.items())) or "nothing"
    if doing:
        say(f"forgot {counts}" + f"; {unknown:,} had not been learned" * bool(unknown))
    else:
        _list(context, chosen[::-1][:PREVIEW])
        say(f"would forget {counts}" + "; add --yes to do so" * bool(chosen))


def lessons(args: Namespace) -> None:
    context = Context(args)
    label = args.label and args.label.lower()
    chosen = ledger.entries(context.learner.db, args.source, args.since or 0, label)[::-1]
    support = context.learner.support() if args.suspect else {}
    if args.suspect:
        chosen = [entry for entry in chosen if support.get(entry.key, 0) < 0]
        chosen.sort(key=lambda entry: support[entry.key])
    shown = chosen[: args.limit or None]
    _list(context, shown, support)
    if len(shown) < len(chosen) or not chosen:
        note(f"{len(shown):,} of {plural(len(chosen), 'lesson')}" + "; see --limit" * bool(chosen))


def rebuild(args: Namespace) -> None:
    learner = Context(args).open_learner()
    with progress("refitting") as tick:
        learner.rebuild(tick)
    say(f"refitted {plural(sum(learner.current().model.sizes.values()), 'lesson')}")


def still_needed(state: State) -> str:
    missing = {"ham": state.model.lessons(False), "spam": state.model.lessons(True)}
    return " and ".join(
        f"{TRAINED_FROM - n} more {x}" for x, n in missing.items() if n < TRAINED_FROM
    )


def _read_imap(context: Context, url: str, label: str, cursors: dict[str, str]) -> Iterator[Item]:
    from ..mail.imap import Folder

    args = context.args
    folder = Folder(url, args.password_file and Path(args.password_file), args.ca_file)
    key = f"{label} {folder.name}"
    for name, raw in folder.read(context.learner.cursor(key)):
        yield Item(name, label, take_excerpt(raw, context.reader.subject_tag))
    cursors[key] = folder.cursor


def _moves(context: Context, outcome: Outcome, items: Sequence[Item]) -> list[dict[str, Any]]:
    """The score before and after: of each of a few messages, or the mean of a sample."""
    sample = items[:: len(items) // 100 + 1]
    excerpts, policy = [item.excerpt for item in sample], Policy(context.config)
    before, after = (list(Filter(policy, state).judge_many(excerpts)) for state in outcome[:2])
    rows = list(zip(sample, before, after, strict=True))
    if len(items) > ONE_BY_ONE:
        for label in sorted({item.label for item in sample}) if not context.args.json else ():
            own = [(old.score, new.score) for item, old, new in rows if item.label == label]
            old_mean, new_mean = (sum(scores) / len(own) for scores in zip(*own, strict=True))
            say(f"{label or 'these'}: mean score {old_mean:+.2f} -> {new_mean:+.2f}")
        return []
    for item, old, new in rows if not context.args.json else ():
        say(f"{item.name}: {old.score:+.2f} {old.verdict} -> {new.score:+.2f} {new.verdict}")
    return [
        {"source": item.source, "before": old.score, "after": new.score, "verdict": new.verdict}
        for item, old, new in rows
    ]


def _list(
    context: Context, entries: Sequence[Entry], support: dict[int, float] | None = None
) -> None:
    excerpts = ledger.excerpts(context.learner.db, [entry.key for entry in entries])
    rows: list[Sequence[object]] = []
    for key, _, label, source, time, prior in entries:
        if not (excerpt := excerpts.get(key)):  # forgotten meanwhile
            continue
        if context.args.json:
            fields = {"lesson": key, "time": time, "label": label, "source": source}
            fields |= {"score_before": prior, "from": excerpt.sender, "subject": excerpt.subject}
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
