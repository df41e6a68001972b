"""A decision, and the one function that makes it."""

from collections.abc import Sequence
from math import inf
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, structs

Verdict = Literal["ham", "unsure", "spam", "untrained", "unscored"]
Action = Literal["delivered", "tagged", "quarantined", "rejected"]  # from the mildest on

OFF = 1000.0  # the tag threshold where nothing is tagged: headers need a number


class Signal(Struct, frozen=True, omit_defaults=True):
    """Something beside the words that bears on a message."""

    name: str
    weight: float = 0.0  # added to the model's score
    verdict: Literal["ham", "unsure", "spam"] | None = None  # whatever the score; unsure at least
    absolute: bool = (
        False  # an order: its spam is treated as harshly as the recipient's rule allows
    )
    refuses: bool = False  # even where that rule refuses no spam


class Decision(Struct, frozen=True, gc=False, array_like=True):
    model_score: float | None  # None if the message could not be scored
    signals: tuple[Signal, ...]
    score: float  # the model's, plus the signals' weights
    required: float  # the tag threshold
    verdict: Verdict
    label: str
    action: Action
    reason: str  # the signal that overruled the score, if one did

    @property
    def harshness(self) -> tuple[int, bool]:
        return get_args(Action).index(self.action), self.verdict == "unsure"


UNSCORED = Decision(None, (), 0.0, 0.0, "unscored", "", "delivered", "")


class Thresholds(NamedTuple):
    unsure: float
    tag: float
    quarantine: float
    reject: float
    refusable: bool = True

    def verdict(self, score: float) -> Verdict:
        return "spam" if score > self.tag else "unsure" if score > self.unsure else "ham"

    def action(self, score: float) -> Action:
        """For spam."""
        if score > self.reject:
            return "rejected"
        return "quarantined" if score > self.quarantine else "tagged"


class Opinion(Struct, frozen=True):
    """What the model says of a message."""

    score: float
    trained: bool = True
    labels: tuple[str, str] = ("ham", "spam")  # the likeliest on each side


def decide(opinion: Opinion, signals: tuple[Signal, ...], thresholds: Thresholds) -> Decision:
    """Of the signals that carry a verdict, the first wins."""
    score, ruling = opinion.score, None
    for signal in signals:
        score += signal.weight
        ruling = ruling or (signal if signal.verdict else None)
    verdict: Verdict = thresholds.verdict(score) if opinion.trained else "untrained"
    reason, action = "", thresholds.action(score if opinion.trained else -inf)
    if ruling and ruling.verdict == "unsure":
        verdict, reason = "spam" if verdict == "spam" else "unsure", ruling.name
    elif ruling and ruling.verdict and ruling.absolute:
        verdict, reason = ruling.verdict, ruling.name
        action = "rejected" if ruling.refuses and thresholds.refusable else thresholds.action(inf)
    elif ruling and ruling.verdict and ruling.verdict != verdict:
        untagged = ruling.verdict == "spam" and thresholds.tag >= OFF
        verdict, reason = "unsure" if untagged else ruling.verdict, ruling.name
    spam = verdict == "spam"
    action, label = action if spam else "delivered", opinion.labels[spam]
    return Decision(opinion.score, signals, score, thresholds.tag, verdict, label, action, reason)


def mildest(decisions: Sequence[Decision]) -> Decision:
    """For one copy that serves them all. It tells none of them what holds only for another."""
    chosen = min(decisions, key=lambda decision: decision.harshness)
    shared = tuple(x for x in chosen.signals if all(x in other.signals for other in decisions))
    reason = chosen.reason if any(signal.name == chosen.reason for signal in shared) else ""
    return structs.replace(chosen, signals=shared, reason=reason)
