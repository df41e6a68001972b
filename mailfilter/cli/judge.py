"""classify, explain and status."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from msgspec import structs

from ..judging.budgets import Budget
from ..judging.decision import Decision
from ..judging.signals import MEANINGS
from ..service import scanning
from ..wording import plural
from .context import config_file, named, open_site, tell_skipped
from .output import counted, emit, more, say, table
from .records import record_fields

SILENT_AFTER = 30  # seconds; a running daemon reports every ten


def classify(args: Namespace) -> None:
    if not (args.sources or args.index):
        args.refuse("give SOURCE... or --index FILE")
    site = open_site(args)
    messages = named(site, args)
    items = messages.read()
    for pairs in scanning.classify(
        site, items if sys.stdout.isatty() else site.progress.track(items, "scoring"), args.to or ""
    ):
        if args.json:
            emit(*({"source": item.source, **_fields(decision)} for item, decision in pairs))
            continue
        for item, decision in pairs:
            say(f"{decision.score:+6.2f} {decision.verdict:<6} {item.name}{_folder(decision)}")
    tell_skipped(messages.skipped)


def explain(args: Namespace) -> None:
    if not (args.sources or args.ids or args.lessons):
        args.refuse("give SOURCE, --id ID or --lesson N")
    site = open_site(args)
    messages = named(site, args)
    for item, decision, clues in scanning.explain(site, messages.read(), args.to or ""):
        shown = clues[: args.limit or None]
        rest = sum(clue.weight for clue in clues[len(shown) :])
        then = messages.records.get(item.name)
        if args.json:
            fields: dict[str, Any] = {"source": item.source, **_fields(decision)}
            fields |= {key: getattr(decision, key) for key in ("action", "required", "reason")}
            fields |= {"clues": [clue._asdict() for clue in shown], "other_clues": rest}
            emit(fields | ({"then": record_fields(then)} if then else {}))
            continue
        say(f"{item.name}: {item.excerpt.subject}".removesuffix(": "))
        if then:
            own = next(
                (x for x in then.deliveries if x.recipient.lower() == (args.to or "").lower()),
                then.main,
            )
            was, outcome = own.decision, own.outcome
            say(f"then {was.score:+.2f} {was.verdict}, {outcome}; from {then.sender or '<>'}")
            _say_signals(was)
        verdict = f"{decision.verdict}{_folder(decision)}; tag above {decision.required:.2f}"
        say(f"score {decision.score:+.2f} {verdict}")
        _say_signals(decision)
        rows = [(f"{clue.weight:+.3f}", clue.token) for clue in shown]
        if len(shown) < len(clues):
            rows.append((f"{rest:+.3f}", f"({len(clues) - len(shown)} weaker clues)"))
        table([("", *row) for row in rows], "<><")
    tell_skipped(messages.skipped)


def _say_signals(decision: Decision) -> None:
    for signal in decision.signals:
        say(f"  {signal.name}: {MEANINGS[signal.name]}")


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
    from ..service.status import status

    facts = status(open_site(args))
    if args.json:
        budgets = {action: budget._asdict() for action, budget in facts.budgets.items()}
        emit(
            structs.asdict(facts)
            | {"budgets": budgets, "nodes": [x._asdict() for x in facts.nodes]}
        )
        return
    training = "trained" if facts.trained else f"untrained: needs {more(facts.needs)}"
    rows = [
        ("config", str(config_file(args) or "none")),
        ("store", facts.store),
        ("model", f"{facts.method}, {training}"),
        ("lessons", counted(facts.lessons) or "none"),
    ]
    if facts.self_taught:
        rows.append(("self-taught", plural(facts.self_taught, "lesson")))
    rows += threshold_rows(facts.thresholds, facts.budgets)
    if facts.quarantined:
        rows.append(("held", plural(facts.quarantined, "message")))
    for name, lag, silent in facts.nodes:
        news = f"{plural(lag, 'change')} behind" if lag else "up to date"
        if silent > SILENT_AFTER:
            news += f", silent for {silent:,.0f} s"
        rows.append(("daemon", f"{name}, {news}"))
    table(rows if facts.nodes else [*rows, ("daemon", "not running")], "<<")


def threshold_rows(
    thresholds: Mapping[str, float | None], budgets: Mapping[str, Budget]
) -> list[tuple[str, str]]:
    rows = []
    for action in ("tag", "quarantine", "reject"):
        score = thresholds[action]
        text = "off" if score is None else f"above {score:.2f}"
        if promise := budgets.get(action):
            short = f" needs {promise.more_ham:,} more ham" if promise.more_ham else ""
            text += f" (the budget of 1 in {promise.one_in:,}{short})"
        rows.append((action, text))
    return rows
