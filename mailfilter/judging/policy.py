"""What the config says of a sender and a recipient."""

from functools import lru_cache
from math import inf
from typing import NamedTuple

from msgspec import UNSET

from ..config import DEFAULT_TAG, Config, Threshold, budget
from . import signals
from .budgets import HamScores
from .decision import Signal, Thresholds


class Rule(NamedTuple):
    """How one recipient's mail is treated. Recipients with equal rules can share a message."""

    tag_above: Threshold
    quarantine_above: Threshold | None
    reject_above: Threshold | None
    subject_tag: str | None

    def budgets(self) -> dict[str, int]:
        """The N of each threshold that is "1 in N", by action."""
        thresholds = zip(("tag", "quarantine", "reject"), self, strict=False)
        return {action: budget(text) for action, text in thresholds if isinstance(text, str)}


class Policy:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.rule = lru_cache(maxsize=1024)(self._rule)  # each delivery asks several times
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
        lists = {signals.BLOCKED: config.block_senders, signals.ALLOWED: config.allow_senders}
        self._senders = {
            sender.lower().removeprefix("@"): signal
            for signal, senders in lists.items()
            for sender in senders
        }

    def listed(self, sender: str) -> tuple[Signal, ...]:
        """The signal of the most exact entry in the sender lists, if there is one."""
        for key in _keys(sender.lower()) if self._senders else ():
            if key in self._senders:
                return (self._senders[key],)
        return ()

    def _lookup(self, address: str) -> Rule | None:
        return next((self._rules[key] for key in _keys(address) if key in self._rules), None)

    def _rule(self, sender: str, recipient: str) -> Rule:
        recipient = recipient.lower()
        rule = (self._rules and self._lookup(recipient)) or self.default
        if listed := self.listed(sender):
            refuse = signals.BLOCKED in listed and self._config.may_refuse
            rule = rule._replace(reject_above=-inf if refuse else None)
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


def _keys(address: str) -> list[str]:
    """What a list may hold for an address, the most exact first."""
    local, _, domain = address.rpartition("@")
    parents = [domain[at:] for at, character in enumerate(domain) if character == "."]
    return [address, f"{local.partition('+')[0]}@{domain}", domain, *parents]
