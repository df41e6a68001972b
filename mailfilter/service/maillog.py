"""The log's one line for each message: its id first, fixed fields, and its fate last."""

from ..safe import field
from ..store.records import Record


def line(record: Record, seconds: float, cause: str) -> str:
    main, more = record.main, len(record.deliveries) - 1
    decision, first = main.decision, record.deliveries[0].recipient
    reason = f" reason={decision.reason}" if decision.reason else ""
    return (
        f"{record.id} client={record.client or 'local'} from=<{field(record.sender)}> "
        f"to=<{field(first)}>{f'+{more}' if more else ''} size={record.size} "
        f"score={decision.score:.2f} verdict={decision.verdict}{reason} ms={seconds * 1000:.1f} "
        f"reply={main.reply}{f' cause={cause!a}' if cause else ''} action={main.outcome}"
    )
