"""classify, explain and status."""

import sys
import time
from argparse import Namespace
from itertools import islice
from math import inf
from typing import Any

from msgspec import structs

from ..bayes.training import TRAINED_FROM
from ..config import budget
from ..filter import Judgement
from ..policy import ham_needed
from ..store.recent import Recent
from .context import Context
from .output import emit, say, table, tracked

BATCH = 200
SILENT_AFTER = 30  # seconds; a running daemon reports every ten

_REASONS = {
    "gtube": "it holds the GTUBE test string, which is always spam",
    "taught": "this very message was taught, so it keeps its label whatever its words say",
}


def classify(args: Namespace) -> None:
    if not (args.sources or args.index):
        args.refuse("give SOURCE... or --index FILE")
    context = Context(args)
    judge = context.filter()
    items = context.items() if sys.stdout.isatty() else tracked(context.items(), "scoring")
    while batch := list(islice(items, BATCH)):
        judgements = judge.judge_many([item.excerpt for item in batch])
        pairs = zip(batch, judgements, strict=True)
        if args.json:
            emit(
                *(
                    {"source": i.source, "score": j.score, "verdict": j.verdict, "label": j.label}
                    for i, j in pairs
                )
            )
            continue
        for item, judgement in pairs:
            say(f"{judgement.score:+6.2f} {judgement.verdict:<6} {item.name}{_folder(judgement)}")
    context.tell_skipped()


def explain(args: Namespace) -> None:
    if not (args.sources or args.id):
        args.refuse("give SOURCE or --id ID")
    context = Context(args)
    judge = context.filter()
    for item in context.items():
        judgement = judge.judge(item.excerpt)
        clues = judge.state.model.clues(item.excerpt)
        shown = clues[: args.limit or None]
        rest = sum(clue.weight for clue in clues[len(shown) :])
        then = context.seen(item.name)[0] if args.id and item.name not in args.sources else None
        if args.json:
            fields: dict[str, Any] = {"source": item.source, **structs.asdict(judgement)}
            fields |= {"clues": [clue._asdict() for clue in shown], "other_clues": rest}
            emit(fields | ({"then": then} if then else {}))
            continue
        say(f"{item.name}: {item.excerpt.subject}".removesuffix(": "))
        if then:
            say(f"then {then.score:+.2f} {then.verdict}, {then.action}; from {then.sender or '<>'}")
        verdict = f"{judgement.verdict}{_folder(judgement)}; tag above {judgement.required:.2f}"
        say(f"score {judgement.score:+.2f} {verdict}")
        if judgement.reason:
            say(_REASONS[judgement.reason])
        rows = [(f"{clue.weight:+.3f}", clue.token) for clue in shown]
        if len(shown) < len(clues):
            rows.append((f"{rest:+.3f}", f"({len(clues) - len(shown)} weaker clues)"))
        table([("", *row) for row in rows], "<><")
    context.tell_skipped()


def _folder(judgement: Judgement) -> str:
    return "" if judgement.label in ("ham", "spam") else f" ({judgement.label})"


def status(args: Namespace) -> None:
    from ..store.quarantine import Quarantine

    context = Context(args)
    config = context.config
    context.learner.current()  # a store that is out of reach is news here
    judge = context.filter()
    state, rule = judge.state, judge.policy.default
    model = state.model
    sides = {"ham": model.lessons(False), "spam": model.lessons(True)}
    needs = {side: max(0, TRAINED_FROM - size) for side, size in sides.items()}
    thresholds = {k: v if v < inf else None for k, v in judge.thresholds(rule)._asdict().items()}
    budgets = {
        action: {"one_in": one_in, "more_ham": max(0, ham_needed(one_in) - state.head.ham_scored)}
        for action, setting in zip(("tag", "quarantine", "reject"), rule, strict=False)
        if isinstance(setting, str) and (one_in := budget(setting))
    }
    nodes: list[dict[str, Any]] = [
        {
            "name": name,
            "lag": max(0, state.head.position - at),
            "silent": round(time.time() - when, 1),
        }
        for name, at, when in Recent(config).nodes()
    ]
    held, _ = Quarantine(config).usage()
    if args.json:
        fields: dict[str, Any] = {"store": context.learner.db.name, "method": model.settings.method}
        fields |= {"trained": state.trained, "lessons": model.sizes, "needs": needs}
        fields |= {"position": state.head.position, "thresholds": thresholds, "budgets": budgets}
        emit(fields | {"quarantined": held, "nodes": nodes})
        return

    missing = " and ".join(f"{n} more {side}" for side, n in needs.items() if n)
    rows = [
        ("store", context.learner.db.name),
        (
            "model",
            f"{model.settings.method}, "
            + (f"untrained: needs {missing}" if missing else "trained"),
        ),
        ("lessons", ", ".join(f"{n:,} {label}" for label, n in model.sizes.items()) or "none"),
    ]
    for action in ("tag", "quarantine", "reject"):
        text = "off" if thresholds[action] is None else f"above {thresholds[action]:.2f}"
        if promise := budgets.get(action):
            short = f" needs {promise['more_ham']:,} more ham" if promise["more_ham"] else ""
            text += f" (the budget of 1 in {promise['one_in']:,}{short})"
        rows.append((action, text + f"; {held:,} held" * bool(held and action == "quarantine")))
    for name, lag, silent in (node.values() for node in nodes):
        news = f"{lag} changes behind" if lag else "up to date"
        rows.append(
            (
                "daemon",
                f"{name}, {news}" + f", silent for {silent:,.0f} s" * (silent > SILENT_AFTER),
            )
        )
    table(rows, "<<")
