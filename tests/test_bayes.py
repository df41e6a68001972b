"""The library: tokens, the textbook methods against scikit-learn, and exact forgetting."""

import subprocess
import sys

import mail
import numpy as np
import pytest
from harness import ROOT
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, MultinomialNB

from mailfilter.bayes import Classifier
from mailfilter.bayes.padding import passage_scores
from mailfilter.bayes.tokens import STRETCHES
from mailfilter.bayes.weights import POWER

WORDS = "ant bee cat dog eel fox gnu hen ibis jay".split()
TEXTS = st.lists(st.sampled_from(WORDS), max_size=8).map(" ".join)
LESSONS = st.lists(
    st.tuples(TEXTS, st.sampled_from(["ham", "spam", "other"])), min_size=2, max_size=12
)
METHODS = [
    {},
    {"min_count": 2, "drop_top": 2},
    {"method": "multinomial", "count": "bag", "drop_top": 1},
    {"method": "bernoulli", "min_count": 2},
]


def taught(lessons, **options):
    classifier = Classifier(**options)
    for text, label in lessons:
        classifier.learn(text, label)
    return classifier


@pytest.mark.parametrize(
    ("method", "count"), [("multinomial", "set"), ("multinomial", "bag"), ("bernoulli", "set")]
)
@given(LESSONS, TEXTS, st.sampled_from([0.1, 1.0, 2.5]), st.integers(1, 2))
def test_the_textbook_methods_match_scikit_learn(method, count, lessons, text, alpha, least):
    texts, labels = zip(*lessons, strict=True)
    everything = CountVectorizer(vocabulary=WORDS, binary=count == "set")
    frequent = np.asarray(everything.transform(texts).sum(axis=0))[0] >= least
    assume(frequent.any())
    oracle = (BernoulliNB if method == "bernoulli" else MultinomialNB)(alpha=alpha)
    oracle.fit(everything.transform(texts)[:, frequent], labels)
    wanted = oracle.predict_log_proba(everything.transform([text])[:, frequent])[0]
    ours = taught(lessons, method=method, count=count, alpha=alpha, min_count=least)
    assert ours.log_probabilities(text) == pytest.approx(
        dict(zip(oracle.classes_, wanted, strict=True)), abs=1e-9
    )


@pytest.mark.parametrize("options", METHODS)
@given(LESSONS, LESSONS, st.randoms(use_true_random=False))
def test_forgetting_in_any_order_restores_every_answer(options, kept, passing, random):
    def answers():
        return [(classifier.score(w), classifier.log_probabilities(w)) for w in [*WORDS, ""]]

    classifier = taught(kept, **options)
    before = answers()
    for text, label in passing:
        classifier.learn(text, label)
    for text, label in random.sample(passing, len(passing)):
        classifier.forget(text, label)
    assert answers() == before


def test_forgetting_what_was_not_learned_is_an_error():
    classifier = taught([("a", "ham")])
    with pytest.raises(KeyError):
        classifier.forget("a", "spam")
    classifier.forget("a")
    with pytest.raises(ValueError, match="nothing has been learned"):
        classifier.classify("a")


@pytest.mark.parametrize("options", METHODS)
def test_bulk_and_single_answers_agree(options):
    labels = ["ham", "newsletter", "spam"] * 30
    classifier = Classifier(**options)
    classifier.learn_many([mail.text(label, n) for n, label in enumerate(labels)], labels)
    texts = [mail.text(label, n) for n, label in enumerate(labels, 1000)]
    assert classifier.classify_many(texts) == labels
    texts[1:1] = ["", "?"]
    assert classifier.classify_many([*texts, ""]) == [classifier.classify(t) for t in [*texts, ""]]
    assert sum(classifier.probabilities(texts[0]).values()) == pytest.approx(1)


def test_doubt_does_not_feed_on_itself_when_mail_is_hard_to_tell_apart():
    classifier = taught((mail.text(x, n, own=2), x) for n in range(600) for x in ("ham", "spam"))
    for label in ("ham", "spam"):
        guesses = classifier.classify_many(mail.text(label, n, own=2) for n in range(1000, 1200))
        assert guesses.count(label) > 100


def test_more_labels_move_no_spam_score():
    lessons = [(mail.text(x, n), x) for n in range(15) for x in ("ham", "newsletter", "spam")]
    merged = taught((text, label.replace("newsletter", "ham")) for text, label in lessons)
    assert taught(lessons).score(mail.text("spam", 99)) == merged.score(mail.text("spam", 99))


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 5), (5, 0), (2, 2)])
def test_clues_add_up_to_the_score_and_padding_saves_no_pitch(before, after):
    classifier = taught((mail.text(x, n), x) for n in range(30) for x in ("ham", "spam"))
    padding, pitch = [mail.text("ham", n) for n in range(5)], mail.text("spam", 99, own=40)
    text = " ".join(["your request of today", *padding[:before], pitch, *padding[5 - after :]])
    assert sum(clue.weight for clue in classifier.explain(text)) == pytest.approx(
        classifier.score(text), abs=1e-5
    )
    assert classifier.classify(text) == "spam"


@pytest.mark.parametrize(
    ("options", "left"),
    [
        ({}, "the of pills rare 我们 们的 的发 发票"),
        ({"stop_words": ["THE", "我们", "的"]}, "of pills rare 发票"),
        ({"min_length": 4}, "pills rare 我们 们的 的发 发票"),
        ({"min_count": 2}, "the of pills"),
        ({"drop_top": 1}, "of pills rare 我们 们的 的发 发票"),
    ],
)
def test_vocabulary_options(options, left):
    text = "the of pills rare, 我们的发票"
    lessons = [(text, "spam"), ("the of pills", "spam"), ("the other words", "ham")]
    clues = taught(lessons, method="multinomial", **options).explain(text)
    assert {clue.token for clue in clues} == set(left.split())


@pytest.mark.parametrize(
    "options", [{"method": "x"}, {"count": "bag"}, {"alpha": 0}, {"min_count": 0}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Classifier(**options)


def test_a_misspelt_option_is_named():
    with pytest.raises(ValueError, match="min_cuont"):
        Classifier(min_cuont=2)


def test_the_textbook_exercises():
    printed = subprocess.check_output([sys.executable, ROOT / "examples/classics.py"], text=True)
    answers = [line.rpartition(": ")[2] for line in printed.splitlines()]
    assert answers == ["fine", "abusive", "0.849", "0.000", "0.842"]


def test_a_suspect_header_does_not_make_a_passage_of_plain_ham_decide():
    sizes = np.full((1, STRETCHES + 1), 60.0)
    scores = passage_scores(-0.1 * sizes, sizes, np.array([[1.0]]), POWER)
    assert scores.argmax() == 0  # the whole text
