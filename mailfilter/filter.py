"""Judge messages with one state of the model."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from .bayes.tokens import Tokens
from .bayes.training import MARGIN
from .config import budget
from .mail.excerpt import GTUBE, Excerpt
from .policy import (
    SURE_SPAM,
    Action,
    HamScores,
    Policy,
    Rule,
    Thresholds,
    Verdict,
    decide,
    ham_needed,
)
from .store.state import State


class Judgement(Struct):
    score: float
    verdict: Verdict
    label: str
    action: Action
    required: float  # the tag threshold
    reason: str  # what overruled the model, if anything: gtube, taught, allowed or blocked


class Budget(NamedTuple):
    one_in: int
    more_ham: int  # lessons that it needs before it can work


class Filter:
    def __init__(self, policy: Policy, state: State) -> None:
        self.policy, self.state = policy, state
        self._trained = state.trained
        self._ham = HamScores(state.head.ham_scored, state.head.ham_highest)
        self._thresholds: dict[Rule, Thresholds] = {}

    def thresholds(self, rule: Rule) -> Thresholds:
        if rule not in self._thresholds:
            self._thresholds[rule] = self.policy.thresholds(rule, self._ham)
        return self._thresholds[rule]

    def budgets(self) -> dict[str, Budget]:
        """The default rule's budgets, by action."""
        settings = zip(("tag", "quarantine", "reject"), self.policy.default, strict=False)
        rates = {action: budget(text) for action, text in settings if isinstance(text, str)}
        return {x: Budget(n, max(0, ham_needed(n) - self._ham.size)) for x, n in rates.items()}

    def judge(self, excerpt: Excerpt, rule: Rule | None = None) -> Judgement:
        return next(self.judge_many([excerpt], [rule or self.policy.default]))

    def judge_many(
        self, excerpts: Sequence[Excerpt], rules: Sequence[Rule] = ()
    ) -> Iterator[Judgement]:
        rules = rules or [self.policy.default] * len(excerpts)
        start = 0
        for tokens in self.state.model.tokenizer.batches(excerpts):
            end = start + len(tokens)
            yield from self._judge(tokens, excerpts[start:end], rules[start:end])
            start = end

    def _judge(
        self, tokens: Tokens, excerpts: Sequence[Excerpt], rules: Sequence[Rule]
    ) -> Iterable[Judgement]:
        model = self.state.model
        # The textbook methods give the textbook's answer, also for their own lessons.
        taught: Sequence[bool | None] = [None] * len(excerpts)
        if model.weights:
            taught = self.state.taught([excerpt.digest() for excerpt in excerpts])
        judgements = []
        for score, excerpt, spam, rule in zip(
            model.scores(tokens), excerpts, taught, rules, strict=True
        ):
            thresholds, reason = self.thresholds(rule), str(rule.listed)
            if excerpt.header.endswith(GTUBE):
                score, reason = SURE_SPAM, "gtube"
            elif spam is not None and thresholds.verdict(score) != ("spam" if spam else "ham"):
                # A lesson's weight is capped to protect other mail from a wrong label. The
                # message itself needs no such protection: it is what it was said to be.
                above, below = thresholds.tag + 0.01, thresholds.unsure
                score = max(MARGIN, above) if spam else min(-MARGIN, below)
                reason = reason or "taught"
            verdict, action = decide(rule, thresholds, score, self._trained)
            judgements.append(Judgement(score, verdict, "", action, thresholds.tag, reason))
        labels = model.labels(tokens, [judgement.verdict == "spam" for judgement in judgements])
        for judgement, label in zip(judgements, labels, strict=True):
            judgement.label = label
        return judgements
