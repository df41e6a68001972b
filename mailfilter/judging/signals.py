"""The signals, and what each means to a reader. Only GTUBE moves the score."""

from .decision import Signal

GTUBE_SCORE = 1000.0  # as in SpamAssassin; no threshold can be set this high

ALLOWED = Signal("allowed", verdict="ham", absolute=True)
BLOCKED = Signal("blocked", verdict="spam", absolute=True, refuses=True)
# A lesson's weight is capped to protect other mail from a wrong label. The message itself needs
# no such protection: it is what it was said to be.
TAUGHT = {False: Signal("taught", verdict="ham"), True: Signal("taught", verdict="spam")}
JUNKED, RESCUED = Signal("junked", verdict="spam"), Signal("rescued", verdict="ham")
REPLY, CORRESPONDENT = Signal("reply", verdict="ham"), Signal("correspondent", verdict="ham")
FORGED = Signal("forged", verdict="spam")
UNCONFIRMED = Signal("unconfirmed", verdict="unsure")
LOOKALIKE = Signal("lookalike", verdict="unsure")
COLLEAGUES_NAME = Signal("colleagues-name", verdict="unsure")
UNAUTHENTICATED = Signal("unauthenticated")
RELEASED = Signal("released", verdict="ham")

MEANINGS = {
    "gtube": "it holds the GTUBE test string, which is always spam",
    "allowed": "its sender is on an allow list",
    "blocked": "its sender is on a block list",
    "taught": "this very message was taught, so it keeps its label whatever its words say",
    "junked": "its recipient has reported this sender or newsletter as spam",
    "rescued": "its recipient has reported this sender or newsletter as ham",
    "reply": "it answers a message that was sent from here to its author",
    "correspondent": "its recipient has written to its author, who is authenticated",
    "forged": "it comes from outside, claims one of our domains and fails authentication",
    "unconfirmed": "it claims one of our domains, by way of a list that is not authenticated",
    "lookalike": "its author's domain resembles ours, or one that its recipient writes to",
    "colleagues-name": "it has a colleague's name or address on a stranger's address",
    "unauthenticated": "its author's domain disowns it, so no trust in that address applies",
    "released": "it was released from the quarantine",
}


def gtube(model_score: float) -> Signal:
    return Signal("gtube", GTUBE_SCORE - model_score, "spam", absolute=True)
