"""Records of recent or held mail, as JSON and as a table."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from ..store.records import Query, Record
from .output import clip, clock, emit, note, table


def record_fields(record: Record) -> dict[str, Any]:
    main = record.main
    return {
        "id": record.id,
        "client": record.client,
        "sender": record.sender,
        "recipients": record.recipients,
        "from": record.from_field,
        "subject": record.subject,
        "size": record.size,
        "score": main.decision.score,
        "verdict": main.decision.verdict,
        "label": main.decision.label,
        "signals": [signal.name for signal in main.decision.signals],
        "action": main.outcome,
        "reply": main.reply,
        "time": record.time,
    }


def filters(args: Namespace) -> Query:
    given = {key: getattr(args, key, None) for key in Query.__struct_fields__}
    return Query(**{key: value for key, value in given.items() if value})


def show_records(records: Sequence[dict[str, Any]], json: bool, if_none: str = "") -> None:
    if json:
        emit(*records)
    elif records:
        heading = "id", "time", "score", "verdict", "action", "from", "to", "subject"
        table([heading, *map(_row, records)], "<<><<<<<")
    elif if_none:
        note(if_none)


def _row(x: dict[str, Any]) -> Sequence[str]:
    texts = (
        clip(x["sender"] or "<>", 24),
        clip(",".join(x["recipients"]), 24),
        clip(x["subject"], 40),
    )
    verdict = f"{x['verdict']} ({', '.join(x['signals'])})".removesuffix(" ()")
    return x["id"], clock(x["time"])[5:], f"{x['score']:+.2f}", verdict, x["action"], *texts
