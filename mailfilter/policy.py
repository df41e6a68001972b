"""From a score to a verdict and an action. Pure: values in, values out."""

from collections.abc import Sequence
from functools import lru_cache
from math import ceil, exp, inf, log
from typing import Literal, NamedTuple, get_args

from msgspec import UNSET

from .config import DEFAULT_TAG, Config, Threshold, budget

Verdict = Literal["ham", "unsure", "spam", "untrained", "unscored"]
Action = Literal["delivered", "tagged", "quarantined", "rejected"]
ACTIONS = get_args(Action)

SURE_SPAM = 1000.0  # the score of the GTUBE test string, above any threshold
# A budget's threshold is placed so that the true rate keeps to it with this probability.
CONFIDENCE = 0.8


class Rule(NamedTuple):
    """How one recipient's mail is treated. Recipients with equal rules can share a message."""

    tag_above: Threshold
    quarantine_above: Threshold | None
    reject_above: Threshold | None
    subject_tag: str | None
    listed: Literal["", "allowed", "blocked"] = ""


class Thresholds(NamedTuple):
    unsure: float
    tag: float
    quarantine: float
    reject: float

    def verdict(self, score: float) -> Verdict:
        return "spam" if score > self.tag else "unsure" if score > self.unsure else "ham"

    def action(self, score: float) -> Action:
        if score <= self.tag:
            return "delivered"
        if score > self.reject:
            return "rejected"
        return "quarantined" if score > self.quarantine else "tagged"


class HamScores(NamedTuple):
    """The scores that recent ham had before it was learned."""

    size: int
    highest: Sequence[float]  # falling

    def threshold(self, one_in: int) -> float | None:
        """A score that at most one ham in so many exceeds, or None with too little ham."""
        rank = min(_rank(self.size, one_in), len(self.highest))
        return self.highest[rank - 1] if rank else None


def ham_needed(one_in: int) -> int:
    return ceil(log(1 - CONFIDENCE) / log(1 - 1 / one_in))


@lru_cache(maxsize=64)
def _rank(size: int, one_in: int) -> int:
    """The largest k for which k or more of the ham lie beyond the budget with CONFIDENCE."""
    rate = 1 / one_in
    term, at_most, rank = size * log(1 - rate), 0.0, 0
    while rank < size and (at_most := at_most + exp(term)) <= 1 - CONFIDENCE:
        term += log((size - rank) / (rank + 1) * rate / (1 - rate))
        rank += 1
    return rank


class Policy:
    def __init__(self, config: Config) -> None:
        self._config = config
        reject = config.reject_above if config.may_refuse else None
        self.default = Rule(config.tag_above, config.quarantine_above, reject, config.subject_tag)
        self._rules: dict[str, Rule] = {}
        # Domains first, so that an address inherits from its domain.
        for key in sorted(config.recipients, key=lambda key: "@" in key[1:]):
            rule = self._lookup(key.lower()) or self.default
            own = config.recipients[key]
            changes = {f: getattr(own, f) for f in own.__struct_fields__}
            rule = rule._replace(**{f: v for f, v in changes.items() if v is not UNSET})
            if not config.may_refuse:
                rule = rule._replace(reject_above=None)
            self._rules[key.lower().removeprefix("@")] = rule
        self._senders: dict[str, Literal["allowed", "blocked"]] = {}
        self._senders |= {s.lower().removeprefix("@"): "blocked" for s in config.block_senders}
        self._senders |= {s.lower().removeprefix("@"): "allowed" for s in config.allow_senders}

    def _lookup(self, address: str) -> Rule | None:
        return next((self._rules[key] for key in _keys(address) if key in self._rules), None)

    def rule(self, sender: str, recipient: str) -> Rule:
        recipient = recipient.lower()
        rule = (self._rules and self._lookup(recipient)) or self.default
        if self._senders and (keys := [k for k in _keys(sender.lower()) if k in self._senders]):
            listed = self._senders[keys[0]]
            refuse = listed == "blocked" and self._config.may_refuse
            rule = rule._replace(listed=listed, reject_above=-inf if refuse else None)
        if recipient.partition("@")[0] == "postmaster":  # RFC 5321 §4.5.1
            return rule._replace(reject_above=None, quarantine_above=None)
        return rule

    def thresholds(self, rule: Rule, ham: HamScores) -> Thresholds:
        tag = rule.tag_above
        if isinstance(tag, str):
            found = ham.threshold(budget(tag))
            tag = DEFAULT_TAG if found is None else found
        harsher = []
        for threshold in (rule.quarantine_above, rule.reject_above):
            if isinstance(threshold, str):
                found = ham.threshold(budget(threshold))
                threshold = None if found is None else max(found, tag)
            harsher.append(inf if threshold is None else threshold)
        tag = min([tag, *(threshold for threshold in harsher if threshold > -inf)])
        return Thresholds(min(self._config.unsure_above, tag), tag, *harsher)


def concerns(config: Config) -> list[str]:
    """What looks like a slip in the default thresholds."""
    found = []
    textbook = config.model.method != "weighted"
    for action in ("tag", "quarantine", "reject"):
        key, value = f"{action}_above", getattr(config, f"{action}_above")
        if isinstance(value, str) or value is None:
            continue
        if value < (0 if action == "tag" else DEFAULT_TAG):
            found.append(f"{key}: {value:g} would hit much ham; raise it, or give a budget")
        elif textbook and action != "tag":
            found.append(f"{key}: {config.model.method} scores are log odds, so check {value:g}")
        elif value > 2 and not textbook:
            found.append(f"{key}: little spam scores over 2, so {value:g} will catch almost none")
        if isinstance(config.tag_above, float) and value < config.tag_above:
            found.append(f"{key} is below tag_above, and so tags from {value:g} too; raise it")
    return found


def decide(
    rule: Rule, thresholds: Thresholds, score: float, trained: bool
) -> tuple[Verdict, Action]:
    if score == SURE_SPAM:
        return "spam", thresholds.action(inf)
    if rule.listed == "allowed":
        return "ham", "delivered"
    if rule.listed == "blocked":
        return "spam", thresholds.action(inf)
    if not trained:
        return "untrained", "delivered"
    return thresholds.verdict(score), thresholds.action(score)


def _keys(address: str) -> list[str]:
    """What a list may hold for an address, the most exact first."""
    local, _, domain = address.rpartition("@")
    parents = [domain[at:] for at, character in enumerate(domain) if character == "."]
    return [address, f"{local.partition('+')[0]}@{domain}", domain, *parents]
