"""classify, explain and status."""

import sys
import time
from argparse import Namespace
from itertools import islice
from math import inf
from typing import Any

from ..judging.decision import Decision
from ..judging.judge import Judge
from ..judging.signals import MEANINGS
from ..store.recent import Recent
from .context import APPLY_SETTINGS, ONE_SIDED, Context
from .output import counted, emit, more, note, plural, say, table, tracked
from .records import record_fields

BATCH = 200
SILENT_AFTER = 30  # seconds; a running daemon reports every ten


def classify(args: Namespace) -> None:
    if not (args.sources or args.index):
        args.refuse("give SOURCE... or --index FILE")
    context = Context(args)
    judge = context.judge()
    items = context.items() if sys.stdout.isatty() else tracked(context.items(), "scoring")
    while batch := list(islice(items, BATCH)):
        decisions = judge.judge_files([item.excerpt for item in batch])
        pairs = zip(batch, decisions, strict=True)
        if args.json:
            emit(*({"source": item.source, **_fields(decision)} for item, decision in pairs))
            continue
        for item, decision in pairs:
            say(f"{decision.score:+6.2f} {decision.verdict:<6} {item.name}{_folder(decision)}")
    context.tell_skipped()


def explain(args: Namespace) -> None:
    if not (args.sources or args.id):
        args.refuse("give SOURCE or --id ID")
    context = Context(args)
    judge = context.judge()
    for item in context.items():
        (decision,) = judge.judge_files([item.excerpt])
        clues = judge.model.clues(item.excerpt.document)
        shown = clues[: args.limit or None]
        rest = sum(clue.weight for clue in clues[len(shown) :])
        then = context.records.get(item.name)
        if args.json:
            fields: dict[str, Any] = {"source": item.source, **_fields(decision)}
            fields |= {key: getattr(decision, key) for key in ("action", "required", "reason")}
            fields |= {"clues": [clue._asdict() for clue in shown], "other_clues": rest}
            emit(fields | ({"then": record_fields(then)} if then else {}))
            continue
        say(f"{item.name}: {item.excerpt.subject}".removesuffix(": "))
        if then:
            was, outcome = then.main.decision, then.main.outcome
            say(f"then {was.score:+.2f} {was.verdict}, {outcome}; from {then.sender or '<>'}")
        verdict = f"{decision.verdict}{_folder(decision)}; tag above {decision.required:.2f}"
        say(f"score {decision.score:+.2f} {verdict}")
        if decision.reason:
            say(MEANINGS[decision.reason])
        rows = [(f"{clue.weight:+.3f}", clue.token) for clue in shown]
        if len(shown) < len(clues):
            rows.append((f"{rest:+.3f}", f"({len(clues) - len(shown)} weaker clues)"))
        table([("", *row) for row in rows], "<><")
    context.tell_skipped()


def _fields(decision: Decision) -> dict[str, object]:
    return {
        "score": decision.score,
        "verdict": decision.verdict,
        "label": decision.label,
        "model_score": decision.model_score,
        "signals": [{"name": signal.name, "weight": signal.weight} for signal in decision.signals],
    }


def _folder(decision: Decision) -> str:
    return "" if decision.label in ("ham", "spam") else f" ({decision.label})"


def status(args: Namespace) -> None:
    from ..store.quarantine import Quarantine

    context = Context(args)
    config, judge = context.config, context.live_judge()
    revision, model, now = context.live.replica.current().revision, judge.model, time.time()
    limits = judge.thresholds()._asdict()
    facts: dict[str, Any] = {
        "store": context.live.db.name,
        "method": model.settings.method,
        "trained": model.trained,
        "lessons": model.sizes,
        "needs": model.needs,
        "only_spam_lately": model.one_sided,
        "position": revision.position,
        "thresholds": {action: x if x < inf else None for action, x in limits.items()},
        "budgets": {action: x._asdict() for action, x in judge.budgets().items()},
        "quarantined": Quarantine(config).usage()[0],
        "nodes": [
            {"name": name, "lag": max(0, revision.position - at), "silent": round(now - when, 1)}
            for name, at, when in Recent(config).nodes()
        ],
    }
    if reason := context.open_learner().outdated():
        note(f"{reason} in the config; {APPLY_SETTINGS}")
    if args.json:
        emit(facts)
        return

    training = "trained" if model.trained else f"untrained: needs {more(model.needs)}"
    rows = [
        ("config", str(context.file or "none")),
        ("store", facts["store"]),
        ("model", f"{facts['method']}, {training}"),
        ("lessons", counted(model.sizes) or "none"),
        *[("", ONE_SIDED)] * model.one_sided,
        *describe_thresholds(judge),
        *[("held", plural(facts["quarantined"], "message"))] * bool(facts["quarantined"]),
    ]
    for node in facts["nodes"]:
        news = f"{plural(node['lag'], 'change')} behind" if node["lag"] else "up to date"
        if node["silent"] > SILENT_AFTER:
            news += f", silent for {node['silent']:,.0f} s"
        rows.append(("daemon", f"{node['name']}, {news}"))
    table(rows if facts["nodes"] else [*rows, ("daemon", "not running")], "<<")


def describe_thresholds(judge: Judge) -> list[tuple[str, str]]:
    thresholds, rows = judge.thresholds(), []
    for action in ("tag", "quarantine", "reject"):
        score = getattr(thresholds, action)
        text = f"above {score:.2f}" if score < inf else "off"
        if promise := judge.budgets().get(action):
            short = f" needs {promise.more_ham:,} more ham" if promise.more_ham else ""
            text += f" (the budget of 1 in {promise.one_in:,}{short})"
        rows.append((action, text))
    return rows
