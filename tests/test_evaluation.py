"""evaluate, words and report."""

import re
from html.parser import HTMLParser

import mail
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from mailfilter.evaluation.metrics import measure
from mailfilter.evaluation.protocols import Result

SCORES = st.lists(st.integers(-6, 6), min_size=1, max_size=40)


@given(SCORES, SCORES, st.integers(1, 60))
def test_the_metrics_match_scikit_learn(ham, spam, copies):
    scores = np.array(ham * copies + spam, float) + np.arange(len(ham) * copies + len(spam)) % 7 / 7
    truth = ["ham"] * len(ham) * copies + ["spam"] * len(spam)
    guesses = np.where(scores > 0, "spam", "ham").tolist()
    ours = measure(list(map(Result, truth, truth, scores, guesses)), ["spam"], 0)
    is_spam = np.array(truth) == "spam"
    ranking = ours.ranking
    assert ranking.one_minus_roca_percent == pytest.approx(
        100 - 100 * oracle.roc_auc_score(is_spam, scores), abs=1e-9
    )
    assert ours.accuracy == pytest.approx(oracle.accuracy_score(truth, guesses))
    assert (ranking.precision or 0) == oracle.precision_score(is_spam, scores > 0, zero_division=0)
    assert ranking.recall == ours.labels["spam"].recall == oracle.recall_score(is_spam, scores > 0)
    assert [list(row.values()) for row in ours.confusion.values()] == oracle.confusion_matrix(
        truth, guesses
    ).tolist()
    lost, caught, _ = oracle.roc_curve(is_spam, scores, drop_intermediate=False)
    for percent, missed in ranking.spam_missed_percent.items():
        assert missed == pytest.approx(
            100 - 100 * caught[lost <= float(percent) / 100].max(), abs=1e-9
        )


def test_online_scores_are_the_live_models_and_leave_it_alone(site):
    lessons = mail.mixed(8)
    out = site.path()
    (result,) = site.json(
        "evaluate", "--index", mail.index(site.path(), lessons), "--scores", out, "--mistakes"
    )
    assert not site.state.exists()
    live = []
    for label, raw in lessons:
        live.append(f"{label}\t{site.classify(raw)[0]['score']!r}")
        site.learn(label, [raw])
    assert out.read_text().splitlines() == live
    assert result["accuracy"] == 1 - len(result["mistakes"]) / 16


@pytest.mark.parametrize(
    ("flags", "tested"),
    [(["--holdout", 0.2, "--repeats", 3], 36), (["--folds", 4], 60), (["--train", 45], 15)],
)
@pytest.mark.parametrize("method", ["weighted", "multinomial", "bernoulli"])
def test_splits(site, flags, tested, method):
    index = mail.index(site.path(), mail.mixed(20, labels=("ham", "newsletter", "spam")))
    (result,) = site.json("evaluate", "--index", index, "--method", method, *flags)
    assert result["messages"] == tested and result["accuracy"] > 0.9


def test_held_out_messages_are_not_learned(site):
    noise = [(label, mail.message("ham", n)) for n, label in enumerate(["ham", "spam"] * 100)]
    assert (
        site.json("evaluate", "--index", mail.index(site.path(), noise), "--folds", 5)[0][
            "accuracy"
        ]
        < 0.65
    )


def test_mailboxes_are_mixed_before_they_are_evaluated(site):
    ham, spam = (mail.mbox(site.path(), mail.messages(x, 60)) for x in ("ham", "spam"))
    table = site.run("evaluate", "--ham", ham, "--spam", spam)
    assert float(re.search(r"accuracy +([\d.]+)%", table)[1]) > 90 and "1-ROCA" in table


def test_words_and_their_likelihoods(site):
    site.learn(
        "spam", [mail.message("spam", n, f"the viagra {'rare' * (n < 2)}") for n in range(8)]
    )
    site.learn(
        "ham", [mail.message("ham", n, f"the agenda {'rare rarely' * (n < 1)}") for n in range(4)]
    )
    (telling,) = site.json("words", "--limit", 1)
    assert [words[0]["word"] for words in telling.values()] == ["agenda", "viagra"]
    (rare,) = site.json("words", "Rare")
    assert (rare["messages"], rare["likelihood"]) == (
        {"ham": 1, "spam": 2},
        {"ham": 0.25, "spam": 0.25},
    )


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("live", [True, False])
def test_the_report_stands_alone_and_mail_stays_text_in_it(site, live):
    lessons = [
        (x, raw + "发票 <script>alert(1)</script>".encode() * (x == "spam"))
        for x, raw in mail.mixed(40)
    ]
    index, out = mail.index(site.folder / "a", lessons), site.path(".html")
    if live:
        site.run("learn", "--index", index)
        site.run("report", out)
    else:
        site.run("evaluate", "--index", index.rename(index.with_name("<script>")), "--report", out)
    page = Page(out)
    assert page.tags.count("svg") == 5 and "script" not in page.tags
    assert all(link.startswith("#") for link in page.links)
    assert all(text in page.text for text in ("发票", "tag 0.25", "Confusion matrix"))
