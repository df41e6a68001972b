"""Our decisions in SpamAssassin's points, so that rules written for those keep working."""

from ..judging.decision import OFF, Decision
from ..judging.signals import GTUBE_SCORE, MEANINGS
from ..mail.headers import Field
from ..service import header_fields

REQUIRED = 5.0
# Typical ham then has -3 and typical spam 10, from where many sites refuse mail.
PER_UNIT, LIMIT = 5.0, 30.0
BLOCKED = 100.0  # as SpamAssassin's own block list


def points(decision: Decision) -> float:
    """At least 5.0 for spam and for nothing else, whatever signal has overruled the score."""
    if decision.verdict in ("untrained", "unscored"):
        return 0.0
    if decision.reason in ("gtube", "blocked"):
        return GTUBE_SCORE if decision.reason == "gtube" else BLOCKED
    threshold = decision.required if decision.required < OFF else 0.25
    found = max(-LIMIT, min(LIMIT, REQUIRED + PER_UNIT * (decision.score - threshold)))
    if decision.verdict == "spam":
        return max(REQUIRED, found)
    return min(found, 0.0 if decision.verdict == "ham" and decision.reason else REQUIRED - 0.1)


def symbols(decision: Decision) -> list[str]:
    names = [decision.verdict, *(signal.name for signal in decision.signals)]
    return [f"MAILFILTER_{name.upper().replace('-', '_')}" for name in names]


def fields(ours: list[Field], decision: Decision) -> list[Field]:
    """With the status in points, and the stars that old rules count."""
    value = points(decision)
    status = header_fields.status(decision, f"{value:.1f}", f"{REQUIRED:.1f}")
    level = [(b"X-Spam-Level", b"*" * min(50, int(value)))] if value >= 1 else []
    return level + [(x, status if x == b"X-Spam-Status" else text) for x, text in ours]


def text(command: bytes, decision: Decision) -> bytes:
    """What follows the head. It holds no text from the message: servers put it in headers."""
    if command == b"SYMBOLS":
        return ",".join(symbols(decision)).encode()
    if command == b"CHECK" or (command == b"REPORT_IFSPAM" and decision.verdict != "spam"):
        return b""
    words = f"its words score {decision.model_score or 0:+.2f}"
    lines = [f"mailfilter's verdict is {decision.verdict}; {words}."]
    lines += (f"{signal.name}: {MEANINGS[signal.name]}" for signal in decision.signals)
    return "\n".join([*lines, ""]).encode()
