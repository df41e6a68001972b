"""The signals, and what each means to a reader."""

from .decision import Signal

GTUBE_SCORE = 1000.0  # as in SpamAssassin; no threshold can be set this high

ALLOWED = Signal("allowed", verdict="ham", absolute=True)
BLOCKED = Signal("blocked", verdict="spam", absolute=True)
# A lesson's weight is capped to protect other mail from a wrong label. The message itself needs
# no such protection: it is what it was said to be.
TAUGHT = {False: Signal("taught", verdict="ham"), True: Signal("taught", verdict="spam")}

MEANINGS = {
    "gtube": "it holds the GTUBE test string, which is always spam",
    "allowed": "its sender is in allow_senders",
    "blocked": "its sender is in block_senders",
    "taught": "this very message was taught, so it keeps its label whatever its words say",
}


def gtube(model_score: float) -> Signal:
    return Signal("gtube", GTUBE_SCORE - model_score, "spam", absolute=True)
