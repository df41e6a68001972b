"""evaluate, words and report."""

from argparse import Namespace
from itertools import chain, starmap
from pathlib import Path

import msgspec

from ..config import ModelOptions
from ..evaluation.metrics import Metrics
from ..service import measuring
from ..wording import plural
from .context import named, open_site, tell_skipped
from .output import emit, say, table


def evaluate(args: Namespace) -> None:
    if bool(args.index) == bool(args.ham and args.spam) or bool(args.ham) != bool(args.spam):
        args.refuse("give --index FILE, or --ham SOURCE and --spam SOURCE")
    if sum(map(bool, (args.holdout, args.folds, args.train))) > 1 or (
        args.repeats and not args.holdout
    ):
        args.refuse("choose one of --holdout (which --repeats needs), --folds and --train")
    given = {f: v for f in ModelOptions.__struct_fields__ if (v := getattr(args, f)) is not None}
    site = open_site(args, model=given)
    messages, path = named(site, args), Path(args.index or "mailboxes").resolve()
    boxes = [(name, label) for label in ("ham", "spam") for name in getattr(args, label)]
    items = chain(messages.read(), *starmap(messages.reader.source, boxes))
    plan = measuring.Plan(
        **{
            key: getattr(args, key)
            for key in ("holdout", "folds", "train", "repeats", "seed", "report")
        },
        shuffle=args.shuffle or not args.index,  # all ham and then all spam would be no test
        name=path.parent.name if path.name == "index" else path.name,
    )
    try:
        protocol, count, results, metrics = measuring.evaluate(
            site, site.progress.track(items, "reading"), plan
        )
    finally:
        tell_skipped(messages.skipped)
    method = site.config.model.method
    mistakes = [r for r in results if r.label != r.guess] if args.mistakes else []
    if args.scores:
        Path(args.scores).write_text("".join(f"{r.label}\t{r.score!r}\n" for r in results))
    if args.json:
        fields = msgspec.to_builtins(metrics)
        fields |= fields.pop("ranking") or {}
        extra = {"mistakes": [r._asdict() for r in mistakes]} if args.mistakes else {}
        emit({"protocol": protocol, "method": method, **fields, **extra})
        return
    say(f"{plural(count, 'message')}, {method}, {protocol}")
    _print_metrics(metrics)
    if mistakes:
        say()
        rows = [(r.label, r.guess, f"{r.score:+.2f}", r.name) for r in mistakes]
        table([("true", "judged", "score", "message"), *rows], "<<><")


def words(args: Namespace) -> None:
    vocabulary = measuring.vocabulary(open_site(args))
    sizes = dict(sorted(vocabulary.sizes.items()))
    if not args.words:
        telling = vocabulary.telling(args.limit or 10_000)
        if args.json:
            emit({label: [word._asdict() for word in some] for label, some in telling.items()})
            return
        for label, some in telling.items():
            rows = [(f"  {word.word}", *word.messages.values()) for word in some]
            table([(f"{label}: messages with", *sizes), *rows], "<" + ">" * len(sizes))
            say()
        return
    found = [word for text in args.words for word in vocabulary.lookup(text)]
    if args.json:
        for word, _, held in found:
            likelihood = {label: held[label] / size for label, size in sizes.items()}
            emit({"word": word, "messages": held, "likelihood": likelihood})
        return
    lines = [
        (word, *(f"{held[x]}/{n} = {held[x] / n:.3f}" for x, n in sizes.items()))
        for word, _, held in found
    ]
    table([("word", *(f"P(word|{x})" for x in sizes)), *lines], "<" + ">" * len(sizes))


def report(args: Namespace) -> None:
    measuring.report(open_site(args), Path(args.out))
    say(f"wrote {args.out}")


def _print_metrics(metrics: Metrics) -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.2%}"

    rows = [
        ("accuracy", f"{metrics.accuracy:.2%} ({metrics.errors:,} of {metrics.messages:,} wrong)")
    ]
    if ranking := metrics.ranking:
        rows.append(("1-ROCA", f"{ranking.one_minus_roca_percent:.4f}%"))
        for lost, missed in ranking.spam_missed_percent.items():
            rows.append((f"spam missed at {lost}% ham lost", f"{missed:.2f}%"))
        errors = f"{ranking.false_positives:,} ham tagged, {ranking.missed_spam:,} spam missed"
        rows.append((f"at the threshold {ranking.threshold:g}", errors))
    table(rows, "<<")
    say()
    matrix = [
        (label, *row.values(), percent(own.precision), percent(own.recall))
        for (label, row), own in zip(
            metrics.confusion.items(), metrics.labels.values(), strict=True
        )
    ]
    heading = ("true \\ judged", *metrics.confusion, "precision", "recall")
    table([heading, *matrix], "<" + ">" * (len(heading) - 1))
