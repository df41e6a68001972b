"""evaluate, words and report."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from random import Random

import msgspec

from ..bayes.methods import new_model
from ..bayes.settings import Settings
from ..config import ModelOptions
from ..errors import UserError
from ..evaluation import protocols
from ..evaluation.metrics import Metrics, measure
from ..evaluation.protocols import Result, Sample
from ..evaluation.words import Vocabulary
from ..judging.budgets import HamScores
from ..judging.decision import Thresholds
from ..judging.policy import Policy
from ..sources.labelled import Item
from ..sources.stop_words import model_settings
from .context import Context
from .output import emit, plural, progress, say, table, tracked

CLOUD_WORDS = 60
MAX_LABELS = 100  # each takes 8 MB; more is most likely the wrong column


def evaluate(args: Namespace) -> None:
    if bool(args.index) == bool(args.ham and args.spam) or bool(args.ham) != bool(args.spam):
        args.refuse("give --index FILE, or --ham SOURCE and --spam SOURCE")
    if sum(map(bool, (args.holdout, args.folds, args.train))) > 1 or (
        args.repeats and not args.holdout
    ):
        args.refuse("choose one of --holdout (which --repeats needs), --folds and --train")
    given = {f: v for f in ModelOptions.__struct_fields__ if (v := getattr(args, f)) is not None}
    context = Context(args, model=given)
    config = context.config
    settings = model_settings(config)
    if args.report:
        from ..evaluation import report as page  # before the work, as it may be missing

    kept: list[Item] = []  # only a report needs the texts
    items = tracked(_labelled(context, kept if args.report else None), "reading")
    samples = protocols.prepare(items, settings)
    context.tell_skipped()
    labels = {sample.label for sample in samples}
    if not 2 <= len(labels) <= MAX_LABELS:
        found = f"only {min(labels)} messages" if len(labels) == 1 else len(labels)
        raise UserError(f"evaluate needs 2 to {MAX_LABELS} labels, and found {found}")
    random = Random(args.seed)
    if args.shuffle or not args.index:  # all ham and then all spam would be no test
        random.shuffle(samples)
    protocol, results = _run(args, samples, settings, random)

    policy = Policy(config)
    thresholds = policy.thresholds(policy.default, HamScores(0, ()))
    metrics = measure(results, settings.spam_labels, thresholds.tag)
    mistakes = [r for r in results if r.label != r.guess] if args.mistakes else []
    if args.scores:
        Path(args.scores).write_text("".join(f"{r.label}\t{r.score!r}\n" for r in results))
    if args.report:
        words = Vocabulary(
            new_model(settings), lambda: [(x.label, x.excerpt) for x in kept]
        ).telling(CLOUD_WORDS)
        online = results if protocol == "online" else protocols.online(
            random.sample(samples, len(samples)), settings
        )  # fmt: skip
        path = Path(args.index or "mailboxes").resolve()
        name = path.parent.name if path.name == "index" else path.name
        title = f"{name}: {settings.method}, {protocol}"
        page.write_report(
            Path(args.report),
            title,
            results,
            settings.spam_labels,
            _lines(thresholds),
            words,
            online,
        )
    if args.json:
        fields = msgspec.to_builtins(metrics)
        fields |= fields.pop("ranking") or {}
        extra = {"mistakes": [r._asdict() for r in mistakes]} if args.mistakes else {}
        emit({"protocol": protocol, "method": settings.method, **fields, **extra})
        return
    say(f"{plural(len(samples), 'message')}, {settings.method}, {protocol}")
    _print_metrics(metrics)
    if mistakes:
        say()
        rows = [(r.label, r.guess, f"{r.score:+.2f}", r.name) for r in mistakes]
        table([("true", "judged", "score", "message"), *rows], "<<><")


def words(args: Namespace) -> None:
    vocabulary = _vocabulary(Context(args))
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
    from ..evaluation.report import write_report

    context = Context(args)
    telling = _vocabulary(context).telling(CLOUD_WORDS)
    judge = context.live_judge()
    model, side = judge.model, ("ham", "spam")
    # A batch is learned in the order of its digests.
    entries = sorted(context.live.ledger.entries(), key=lambda e: (e.time, e.digest))
    scores = context.live.ledger.fitted_scores([entry.number for entry in entries])
    results = [
        Result("", side[model.is_spam(entry.label)], score, side[score > 0])
        for entry in entries
        if (score := scores.get(entry.number)) is not None
    ]
    title = f"{plural(sum(model.sizes.values()), 'lesson')}, each scored before it was learned"
    thresholds = _lines(judge.thresholds())
    write_report(
        Path(args.out), title, results, model.settings.spam_labels, thresholds, telling, results
    )
    say(f"wrote {args.out}")


def _labelled(context: Context, kept: list[Item] | None) -> Iterator[Item]:
    args, reader = context.args, context.reader
    sources = [
        reader.source(name, label) for label in ("ham", "spam") for name in getattr(args, label)
    ]
    for source in sources or [reader.labelled(Path(args.index))]:
        for item in source:
            if kept is not None:
                kept.append(item)
            yield item


def _run(
    args: Namespace, samples: Sequence[Sample], settings: Settings, random: Random
) -> tuple[str, list[Result]]:
    size = len(samples)
    splits: Sequence[Sequence[int]]
    if args.holdout:
        splits = protocols.holdouts(size, args.holdout, args.repeats or 1, random)
        name = f"{plural(len(splits), 'random split')} with {args.holdout:.0%} held out"
    elif args.folds:
        name, splits = f"{args.folds}-fold", protocols.folds(size, args.folds, random)
    elif args.train:
        name, splits = f"trained on the first {args.train:,}", [range(args.train, size)]
    else:
        with progress("evaluating", size) as tick:
            return "online", protocols.online(samples, settings, tick)
    results = (r for tested in splits for r in protocols.split(samples, settings, tested))
    return name, list(tracked(results, "evaluating", sum(map(len, splits))))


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


def _lines(thresholds: Thresholds) -> dict[str, float]:
    return {name: value for name, value in thresholds._asdict().items() if abs(value) < inf}


def _vocabulary(context: Context) -> Vocabulary:
    model = context.live.replica.current().model
    if not model.sizes:
        raise UserError("nothing has been learned yet")

    return Vocabulary(model, context.live.ledger.texts)
