"""What the config says of a recipient."""

from collections.abc import Sequence
from functools import lru_cache
from math import inf
from typing import NamedTuple

from msgspec import UNSET, structs

from ..config import DEFAULT_TAG, Config, Override, Threshold, budget
from ..mail.addresses import normal, patterns
from .budgets import HamScores
from .decision import OFF, Thresholds
from .senders import Senders, pattern


class Rule(NamedTuple):
    """How one recipient's mail is treated."""

    tag_above: Threshold | None
    quarantine_above: Threshold | None
    reject_above: Threshold | None
    subject_tag: str | None
    refusable: bool

    def budgets(self) -> dict[str, int]:
        """The N of each threshold that is "1 in N", by action."""
        thresholds = zip(("tag", "quarantine", "reject"), self, strict=False)
        return {action: budget(text) for action, text in thresholds if isinstance(text, str)}


class Policy:
    def __init__(self, config: Config) -> None:
        self._config, self.senders = config, Senders(config)
        self.rule = lru_cache(maxsize=4096)(self._rule)
        self._overrides = {pattern(key): own for key, own in config.recipients.items()}
        self.default = self._merged(())

    def _rule(self, recipient: str) -> Rule:
        address, delimiters = normal(recipient), self._config.recipient_delimiter
        rule = self._merged(patterns(address, delimiters or "+"))
        if not delimiters:
            # ann-x may be ann or another user, so ann's rule counts only if it loses no mail.
            guess = self._merged((address, *patterns(address, "+-")[1:]))
            if guess.reject_above is None and guess.quarantine_above in (
                None,
                rule.quarantine_above,
            ):
                rule = guess if "-" in address.partition("+")[0].partition("@")[0] else rule
        if address.partition("@")[0] == "postmaster":  # RFC 5321 §4.5.1
            return rule._replace(reject_above=None, quarantine_above=None, refusable=False)
        return rule

    def _merged(self, keys: Sequence[str]) -> Rule:
        """Each key, the most exact first, takes what it does not set from the next."""
        config = self._config
        values = {name: getattr(config, name) for name in Override.__struct_fields__}
        for own in filter(None, map(self._overrides.get, reversed(keys))):
            values |= {name: x for name, x in structs.asdict(own).items() if x is not UNSET}
        rule = Rule(**values, refusable=config.may_refuse)
        return rule if rule.refusable else rule._replace(reject_above=None)

    def thresholds(self, rule: Rule, ham: HamScores) -> Thresholds:
        tag = OFF if rule.tag_above is None else rule.tag_above
        if isinstance(tag, str):
            found = ham.threshold(budget(tag))
            tag = DEFAULT_TAG if found is None else found
        harsher = []
        for threshold in (rule.quarantine_above, rule.reject_above):
            if isinstance(threshold, str):
                found = ham.threshold(budget(threshold))
                threshold = (
                    None
                    if found is None
                    else max(found, min(tag, DEFAULT_TAG) if tag == OFF else tag)
                )
            harsher.append(inf if threshold is None else threshold)
        tag = min(tag, *harsher)
        return Thresholds(
            min(self._config.unsure_above, tag), tag, harsher[0], harsher[1], rule.refusable
        )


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
