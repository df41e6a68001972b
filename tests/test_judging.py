"""Decisions, from values alone."""

from math import inf
from random import Random

import mail
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mailfilter import config as configuration
from mailfilter.bayes.settings import Settings
from mailfilter.evaluation.protocols import Trial, prepare
from mailfilter.judging.budgets import HamScores, ham_needed
from mailfilter.judging.decision import Opinion, Signal, Thresholds, decide
from mailfilter.judging.judge import Facts, Judge
from mailfilter.judging.policy import Policy
from mailfilter.judging.signals import ALLOWED, BLOCKED, FORGED, LOOKALIKE, REPLY, TAUGHT, gtube
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.sources.labelled import Item

ALL_ON = Thresholds(unsure=-0.25, tag=0.25, quarantine=0.8, reject=1)
SCORES = st.floats(-20, 20)


@pytest.mark.parametrize(
    ("score", "signals", "wanted"),
    [
        (-0.25, [], ("ham", "delivered", "")),
        (0.25, [], ("unsure", "delivered", "")),
        (0.8, [], ("spam", "tagged", "")),
        (1.0, [], ("spam", "quarantined", "")),
        (1.01, [], ("spam", "rejected", "")),
        (-1.61, [TAUGHT[True]], ("spam", "tagged", "taught")),
        (0.67, [TAUGHT[True]], ("spam", "tagged", "")),
        (1.5, [TAUGHT[True]], ("spam", "rejected", "")),
        (1.5, [TAUGHT[False]], ("ham", "delivered", "taught")),
        (1.5, [ALLOWED, TAUGHT[True]], ("ham", "delivered", "allowed")),
        (-1.5, [BLOCKED, TAUGHT[False]], ("spam", "rejected", "blocked")),
        (-1.5, [gtube(-1.5), ALLOWED], ("spam", "rejected", "gtube")),
        (-1.5, [FORGED], ("spam", "tagged", "forged")),
        (1.5, [REPLY], ("ham", "delivered", "reply")),
        (-1.5, [LOOKALIKE], ("unsure", "delivered", "lookalike")),
        (1.5, [LOOKALIKE], ("spam", "rejected", "lookalike")),
        (0.1, [Signal("a", 0.1), Signal("b", 0.1)], ("spam", "tagged", "")),
    ],
)
def test_verdict_action_and_reason(score, signals, wanted):
    decision = decide(Opinion(score), tuple(signals), ALL_ON)
    assert (decision.verdict, decision.action, decision.reason) == wanted


@given(SCORES, st.lists(st.sampled_from([ALLOWED, BLOCKED, *TAUGHT.values()])), st.booleans())
def test_a_signal_that_sets_the_verdict_invents_no_score(score, signals, trained):
    decision = decide(Opinion(score, trained), tuple(signals), ALL_ON)
    assert decision.score == decision.model_score == score
    assert (decision.action == "delivered") == (decision.verdict != "spam")


@given(SCORES)
def test_gtube_scores_1000_and_the_model_keeps_its_own_score(score):
    decision = decide(Opinion(score, trained=False), (gtube(score),), ALL_ON)
    assert (decision.score, decision.model_score, decision.verdict) == (1000, score, "spam")


def test_a_score_of_1000_is_only_a_score():
    assert decide(Opinion(1000, trained=False), (), ALL_ON).verdict == "untrained"
    assert decide(Opinion(1000), (ALLOWED,), ALL_ON).verdict == "ham"


def test_signals_need_no_trained_model_and_its_score_refuses_nothing():
    decisions = [decide(Opinion(5, False), (x,), ALL_ON) for x in (FORGED, ALLOWED, BLOCKED)]
    assert [x.action for x in decisions] == ["tagged", "delivered", "rejected"]


def test_the_label_follows_the_verdict():
    opinion = Opinion(-1, labels=("newsletter", "phishing"))
    assert [decide(opinion, x, ALL_ON).label for x in ((), (BLOCKED,))] == list(opinion.labels)


def test_a_harsher_action_below_the_tag_threshold_lowers_it():
    policy = Policy(configuration.load(None, tag_above=0.9, reject_above=0.5))
    assert policy.thresholds(policy.default, HamScores(0, ())) == (-0.25, 0.5, inf, 0.5, True)


def test_a_budgets_threshold_mostly_keeps_its_promise():
    random, kept = Random(0), 0
    for _ in range(300):  # with uniform scores, the true rate above a threshold is known
        scores = sorted((random.random() for _ in range(1000)), reverse=True)
        kept += 1 - HamScores(1000, scores).threshold(50) <= 1 / 50
    assert 0.78 < kept / 300 < 0.92
    assert HamScores(ham_needed(2000) - 1, [1.0]).threshold(2000) is None
    assert HamScores(ham_needed(2000), [1.0]).threshold(2000) == 1


def trained_judge(**settings):
    trial, model_settings = Trial(Settings()), Settings()
    items = [Item("", label, take_excerpt(raw)) for label, raw in mail.mixed(30)]
    trial.learn(prepare(items, model_settings))
    return Judge(Policy(configuration.load(None, **settings)), trial.model)


def test_each_recipient_gets_a_decision_by_their_own_rule():
    rules = {"lax.example": {"reject_above": None}, "none@lax.example": {"tag_above": 100}}
    judge = trained_judge(reject_above=0.5, recipients=rules, block_senders=["bad.example"])
    to = ["a@example.com", "b@lax.example", "none@lax.example", "postmaster@example.com"]
    spam, ham = take_excerpt(mail.SPAM), take_excerpt(mail.HAM)
    results = judge.judge(
        [Facts(spam, "a@b", to), Facts(ham, "a@b", to), Facts(ham, "a@bad.example", to)]
    )
    assert [[decision.action for decision in decisions] for decisions in results] == [
        ["rejected", "tagged", "delivered", "tagged"],
        ["delivered"] * 4,
        ["rejected", "rejected", "rejected", "tagged"],
    ]


def test_a_decision_is_reconsidered_with_the_present_lists_and_its_own_signals():
    then, now = trained_judge(allow_senders=["a@b"]), trained_judge(reject_above=0.5)
    excerpts = [take_excerpt(raw) for raw in (mail.SPAM, mail.SURE_SPAM, mail.message("ham", 0))]
    old = [x for (x,) in then.judge([Facts(excerpt, "a@b") for excerpt in excerpts])]
    assert [x.reason for x in old] == ["allowed", "gtube", "allowed"]
    assert [now.reconsider(x, "a@b", "", "") for x in old] == now.judge_files(excerpts)


@pytest.mark.parametrize(
    ("rules", "recipient", "wanted"),
    [
        ({"xn--bcher-kva.example": {"reject_above": None}}, "a@Bücher.example", None),
        ({"bücher.example": {"reject_above": None}}, "a@xn--bcher-kva.example.", None),
        ({"a@b.org": {"reject_above": None}}, "a-x@b.org", None),
        ({"a@b.org": {"reject_above": 0.3}}, "a-x@b.org", 1),
        ({"a@b.org": {"reject_above": 0.3}}, "a+x@b.org", 0.3),
        ({"s.b.org": {"tag_above": 0.1}, ".b.org": {"reject_above": 2}}, "a@s.b.org", 2),
        ({".s.b.org": {"reject_above": 3}, ".b.org": {"reject_above": 2}}, "a@t.s.b.org", 3),
    ],
)
def test_a_rule_is_found_however_its_address_is_spelt(rules, recipient, wanted):
    policy = Policy(configuration.load(None, reject_above=1, recipients=rules))
    assert policy.rule(recipient).reject_above == wanted


def test_a_delimiter_that_is_configured_counts_in_full():
    rules = {"a@b.org": {"reject_above": 0.3}}
    policy = Policy(configuration.load(None, recipient_delimiter="=", recipients=rules))
    assert [policy.rule(f"a{x}x@b.org").reject_above for x in "=+"] == [0.3, None]


def test_tagging_can_be_off():
    spam = take_excerpt(mail.SPAM)
    assert trained_judge(tag_above=False).judge_files([spam])[0].action == "delivered"
    assert (
        trained_judge(tag_above=False, reject_above=0.5).judge_files([spam])[0].action == "rejected"
    )
