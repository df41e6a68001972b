"""A decision, and the one function that makes it."""

from math import inf
from typing import Literal, NamedTuple

from msgspec import Struct

Verdict = Literal["ham", "unsure", "spam", "untrained", "unscored"]
Action = Literal["delivered", "tagged", "quarantined", "rejected"]


class Signal(Struct, frozen=True, omit_defaults=True):
    """Something beside the words that bears on a message."""

    name: str
    weight: float = 0.0  # added to the model's score
    verdict: Literal["ham", "spam"] | None = None  # holds whatever the score
    # An order from the administrator. It needs no trained model, and its spam is treated as
    # harshly as the recipient's rule allows.
    absolute: bool = False


class Decision(Struct, frozen=True, gc=False, array_like=True):
    model_score: float | None  # None if the message could not be scored
    signals: tuple[Signal, ...]
    score: float  # the model's, plus the signals' weights
    required: float  # the tag threshold
    verdict: Verdict
    label: str
    action: Action
    reason: str  # the signal that overruled the score, if one did


UNSCORED = Decision(None, (), 0.0, 0.0, "unscored", "", "delivered", "")


class Thresholds(NamedTuple):
    unsure: float
    tag: float
    quarantine: float
    reject: float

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
        if not ruling and signal.verdict and (signal.absolute or opinion.trained):
            ruling = signal
    verdict: Verdict = thresholds.verdict(score) if opinion.trained else "untrained"
    reason, severity = "", score
    if ruling and ruling.verdict and (ruling.absolute or ruling.verdict != verdict):
        verdict, reason = ruling.verdict, ruling.name
        severity = inf if ruling.absolute else score
    spam = verdict == "spam"
    action = thresholds.action(severity) if spam else "delivered"
    label = opinion.labels[spam]
    return Decision(opinion.score, signals, score, thresholds.tag, verdict, label, action, reason)
