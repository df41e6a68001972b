"""Judges deliveries by one policy and one state of the model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..bayes.model import Model
from ..mail.excerpt import Excerpt
from . import signals
from .budgets import Budget, HamScores, ham_needed
from .decision import Decision, Opinion, Signal, Thresholds, decide
from .policy import Policy, Rule
from .taught import Taught


class Facts(NamedTuple):
    """What is known of a delivery. A file has no envelope, and gets the default rule."""

    excerpt: Excerpt
    sender: str = ""
    recipients: Sequence[str] = ("",)


class Judge:
    def __init__(self, policy: Policy, model: Model) -> None:
        self.policy, self.model = policy, model
        self._trained = model.trained
        self._ham = HamScores.of(model.lessons[0].rows["score_before"])
        self._taught = Taught(model) if model.caps_weights else None
        self._thresholds: dict[Rule, Thresholds] = {}

    def judge(self, deliveries: Sequence[Facts]) -> Iterator[list[Decision]]:
        """For each delivery, a decision for each recipient."""
        model, remaining = self.model, iter(deliveries)
        for tokens in model.tokenizer.batches([facts.excerpt.document for facts in deliveries]):
            for score, labels in zip(model.scores(tokens), model.labels(tokens), strict=True):
                excerpt, sender, recipients = next(remaining)
                opinion, found = Opinion(score, self._trained, labels), self.policy.listed(sender)
                if excerpt.gtube:
                    found = (signals.gtube(score), *found)
                if self._taught and (side := self._taught.side(excerpt)) is not None:
                    found = (*found, signals.TAUGHT[side])
                yield [self._decide(opinion, found, sender, to) for to in recipients]

    def judge_files(self, excerpts: Sequence[Excerpt]) -> list[Decision]:
        return [decisions[0] for decisions in self.judge(list(map(Facts, excerpts)))]

    def reconsider(self, old: Decision, sender: str, recipient: str) -> Decision:
        """What this policy would have made of the same score."""
        if old.model_score is None:
            return old
        own = [x for x in old.signals if x not in (signals.ALLOWED, signals.BLOCKED)]
        found = sorted([*own, *self.policy.listed(sender)], key=lambda x: not x.absolute)
        opinion = Opinion(old.model_score, old.verdict != "untrained")
        return self._decide(opinion, tuple(found), sender, recipient)

    def thresholds(self, rule: Rule | None = None) -> Thresholds:
        rule = rule or self.policy.default
        if rule not in self._thresholds:
            self._thresholds[rule] = self.policy.thresholds(rule, self._ham)
        return self._thresholds[rule]

    def budgets(self) -> dict[str, Budget]:
        """The default rule's, by action."""
        rates = self.policy.default.budgets()
        return {x: Budget(n, max(0, ham_needed(n) - self._ham.size)) for x, n in rates.items()}

    def _decide(
        self, opinion: Opinion, found: tuple[Signal, ...], sender: str, recipient: str
    ) -> Decision:
        return decide(opinion, found, self.thresholds(self.policy.rule(sender, recipient)))
