"""Judges deliveries by one policy, one state of the model and what is known of senders."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from ..bayes.model import Model
from ..mail.addresses import address_in, normal
from ..mail.authentication import UNKNOWN, Authentication
from ..mail.author import Author
from ..mail.excerpt import Excerpt
from . import signals
from .budgets import Budget, HamScores, ham_needed
from .contacts import Contacts
from .decision import OFF, Decision, Opinion, Signal, Thresholds, decide
from .policy import Policy, Rule
from .senders import Claim
from .taught import Taught

_EXTREMES = Authentication("pass", "pass"), Authentication("fail", "fail")


class Facts(NamedTuple):
    """What is known of a delivery. A file has no envelope, and gets the default rule."""

    excerpt: Excerpt
    sender: str = ""
    recipients: Sequence[str] = ("",)


class Case(Struct, gc=False):
    """A delivery that has been judged, save for whether its addresses are forged."""

    opinion: Opinion
    recipients: list[tuple[list[Claim], Thresholds]]

    def decide(self, found: Authentication = UNKNOWN) -> list[Decision]:
        noted = [signals.UNAUTHENTICATED] if found.author == "fail" else []
        return [
            decide(self.opinion, _holding(claims, found, noted) if claims else (), thresholds)
            for claims, thresholds in self.recipients
        ]

    def without_refusal(self) -> "Case":
        """For its score; a signal may still order one."""
        lifted = [(claims, x._replace(reject=max(x.reject, OFF))) for claims, x in self.recipients]
        return Case(self.opinion, lifted)

    @property
    def needs_authentication(self) -> bool:
        if not any(claim.when for claims, _ in self.recipients for claim in claims):
            return False
        outcomes = ([(x.verdict, x.action) for x in self.decide(found)] for found in _EXTREMES)
        return next(outcomes) != next(outcomes)


class Judge:
    def __init__(self, policy: Policy, model: Model, contacts: Contacts | None = None) -> None:
        self.policy, self.model, self.contacts = policy, model, contacts or Contacts()
        self._trained = model.trained
        self._ham = HamScores.of(model.lessons[0].rows["score_before"])
        self._taught = Taught(model) if model.caps_weights and model.trained else None
        self._thresholds: dict[Rule, Thresholds] = {}

    def cases(self, deliveries: Sequence[Facts]) -> Iterator[Case]:
        model, remaining = self.model, iter(deliveries)
        for tokens in model.tokenizer.batches([facts.excerpt.document for facts in deliveries]):
            for score, labels in zip(model.scores(tokens), model.labels(tokens), strict=True):
                yield self._case(Opinion(score, self._trained, labels), *next(remaining))

    def judge(self, deliveries: Sequence[Facts]) -> Iterator[list[Decision]]:
        """For each delivery, a decision for each recipient, with nothing authenticated."""
        return (case.decide() for case in self.cases(deliveries))

    def judge_files(self, excerpts: Sequence[Excerpt]) -> list[Decision]:
        return [decisions[0] for decisions in self.judge(list(map(Facts, excerpts)))]

    def reconsider(self, old: Decision, sender: str, from_field: str, recipient: str) -> Decision:
        """What the present rules and lists would have made of the same score and signals."""
        if old.model_score is None:
            return old
        senders, author = self.policy.senders, Author(normal(address_in(from_field)))
        found = _EXTREMES[1] if signals.UNAUTHENTICATED in old.signals else UNKNOWN
        listed = [
            claim
            for owners in (senders.owners(recipient), ("",))
            for claim in senders.listed(self.contacts, owners, author, normal(sender))
        ]
        own = [Claim(x) for x in old.signals if x.name not in ("allowed", "blocked")]
        claims = sorted([*own, *listed], key=lambda claim: not claim.signal.absolute)
        opinion = Opinion(old.model_score, old.verdict != "untrained")
        return decide(
            opinion, _holding(claims, found), self.thresholds(self.policy.rule(recipient))
        )

    def thresholds(self, rule: Rule | None = None) -> Thresholds:
        rule = rule or self.policy.default
        if rule not in self._thresholds:
            self._thresholds[rule] = self.policy.thresholds(rule, self._ham)
        return self._thresholds[rule]

    def budgets(self) -> dict[str, Budget]:
        """The default rule's, by action."""
        rates = self.policy.default.budgets()
        return {x: Budget(n, max(0, ham_needed(n) - self._ham.size)) for x, n in rates.items()}

    def _case(
        self, opinion: Opinion, excerpt: Excerpt, sender: str, recipients: Sequence[str]
    ) -> Case:
        test = [Claim(signals.gtube(opinion.score))] if excerpt.gtube else []
        side = self._taught.side(excerpt) if self._taught else None
        taught = [] if side is None else [Claim(signals.TAUGHT[side])]
        case, policy, sender = Case(opinion, []), self.policy, normal(sender)
        for to in recipients:
            first, later = policy.senders.claims(self.contacts, excerpt.author, sender, to)
            case.recipients.append(
                (test + first + taught + later, self.thresholds(policy.rule(to)))
            )
        return case


def _holding(
    claims: Sequence[Claim], found: Authentication, noted: Sequence[Signal] = ()
) -> tuple[Signal, ...]:
    return tuple(dict.fromkeys([*(claim.signal for claim in claims if claim.holds(found)), *noted]))
