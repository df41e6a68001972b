"""Teaching and forgetting through the commands, on both databases."""

import math
import os
import pty
import subprocess
import termios
import time
from random import Random

import mail
import pytest
from harness import MAILFILTER
from mail import HAM, SPAM

from mailfilter import config as configuration
from mailfilter.bayes import tokenizers, weighing
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service import upkeep
from mailfilter.service.self_learning import Candidate, step
from mailfilter.service.site import Site


def test_one_correction_flips_the_verdict_and_shows_both_scores(any_site):
    any_site.train(150)
    for raw, label in ((HAM, "spam"), (SPAM, "ham")):
        before = any_site.classify(raw)[0]
        printed = any_site.run("learn", label, any_site.file(raw))
        after = any_site.classify(raw)[0]
        assert before["verdict"] != label == after["verdict"]
        assert (
            f"{before['score']:+.2f} {before['verdict']} -> {after['score']:+.2f} {label}"
            in printed
        )


def test_the_same_label_changes_nothing_and_another_replaces_it(any_site):
    any_site.train()
    untouched = any_site.scores()
    any_site.learn("ham", [SPAM])
    as_ham = any_site.scores()
    assert any_site.learn("ham", [SPAM, SPAM])["known"] == 2
    assert any_site.scores() == as_ham != untouched
    assert any_site.learn("spam", [SPAM])["relabelled"] == 1
    assert any_site.lessons() == {"ham": 40, "spam": 41}
    any_site.learn("ham", [SPAM])
    assert any_site.scores() == as_ham
    any_site.run("forget", any_site.file(SPAM))
    assert any_site.scores() == untouched


@pytest.mark.parametrize("size", [3, 15, 200])
@pytest.mark.parametrize("method", ["weighted", "bernoulli"])
def test_a_bad_batch_is_undone_exactly(any_site, size, method):
    any_site.configure(model={"method": method})
    any_site.train()
    good = any_site.scores()
    any_site.learn("phishing", mail.messages("ham", size, start=100), "--source", "oops")
    bad = any_site.scores()
    assert f"would forget {size} phishing" in any_site.run("forget", "--source", "oops")
    assert any_site.scores() == bad != good
    any_site.run("forget", "--source", "oops", "--yes")
    assert any_site.scores() == good


@pytest.mark.parametrize("size", [2, 60])
def test_undoing_a_batch_brings_back_the_labels_and_thresholds_that_it_replaced(any_site, size):
    any_site.configure(tag_above="1 in 20")
    any_site.train(80)
    any_site.learn("ham", mail.messages("ham", 3, start=80, own=2))

    def facts():
        thresholds = any_site.json("status")[0]["thresholds"]
        return any_site.scores(), thresholds, any_site.json("lessons", "--limit", 0)

    good = facts()
    bad = mail.messages("ham", size - 1) + mail.messages("ham", 1, start=80, own=2)
    assert any_site.learn("spam", bad, "--source", "oops")["relabelled"] == size
    assert f"{size} ham brought back" in any_site.run("forget", "--source", "oops", "--yes")
    assert facts() == good


def test_forget_since_and_by_number(any_site):
    any_site.train()
    any_site.learn("spam", [SPAM], "--source", "ann")
    (lesson,) = any_site.json("lessons", "--source", "ann")
    assert lesson["label"] == "spam" and lesson["score_before"] > 0
    assert any_site.json("forget", "--since", "2099-01-01", "--yes")[0]["forgotten"] == {}
    any_site.run("forget", "--lesson", lesson["lesson"])
    assert "no lesson" in any_site.error("forget", "--lesson", lesson["lesson"])
    assert any_site.json("forget", "--since", "1h", "--yes")[0]["forgotten"] == {
        "ham": 40,
        "spam": 40,
    }
    assert set(any_site.scores()) == {0}


def test_forgetting_erases_the_text(site):
    site.train()
    site.serve()
    secret = site.file(mail.message("ham", 1, "the password is swordfish " * 60))
    site.run("learn", "ham", secret)
    assert any(b"swordfish" in file.read_bytes() for file in site.state.iterdir())
    site.run("forget", secret)
    assert not any(b"swordfish" in file.read_bytes() for file in site.state.iterdir())


@pytest.mark.parametrize("order", [("ham", "spam"), ("spam", "ham")])
def test_one_label_after_the_other_is_the_same_as_mixed(new_site, order):
    mixed, apart = new_site(), new_site()
    mixed.train(120)
    for label in order:
        apart.learn(label, mail.messages(label, 120))
    assert apart.scores() == mixed.scores()


def test_a_word_that_only_reported_spam_has_shown_does_not_condemn_ham(site):
    """The site gets a new relay, which all mail names; users report only spam."""
    relay = b"Received: from new-relay.example.net (gateway two [192.0.2.9]) by filter\r\n"
    site.configure(self_learning=True)
    site.train(100, own=8)
    live = Site(configuration.load(site.config))
    for start in range(500, 700, 20):
        ham, spam = (
            [relay + x for x in mail.messages(y, 20, start, own=8)] for y in ("ham", "spam")
        )
        step(live, [Candidate(take_excerpt(x), "", f"{n}@a") for n, x in enumerate(ham + spam)])
        site.learn("spam", spam[:10])
    later = site.classify(*(relay + raw for raw in mail.messages("ham", 200, start=900, own=8)))
    assert sum(row["verdict"] == "spam" for row in later) <= 2


def test_suspect_lessons_are_the_mislabelled_ones(any_site):
    lessons = mail.mixed(100)
    flipped = Random(0).sample(range(200), 6)
    for at in flipped:
        lessons[at] = ("spam" if lessons[at][0] == "ham" else "ham", lessons[at][1])
    any_site.run("learn", "--index", mail.index(any_site.path(), lessons))
    suspects = any_site.json("lessons", "--suspect", "--limit", 6)
    assert {row["lesson"] - 1 for row in suspects} == set(flipped)


def test_old_lessons_retire_without_starving_a_label(any_site):
    any_site.configure(limits={"lessons": 100})
    any_site.learn("ham", mail.messages("ham", 20), "--source", "old")
    any_site.learn("spam", mail.messages("spam", 70), "--source", "old")
    assert any_site.learn("spam", mail.messages("spam", 60, start=100))["retired"] == 50
    assert any_site.lessons() == {"ham": 20, "spam": 80}
    assert len(any_site.json("lessons", "--source", "old", "--limit", 0)) == 40


def errors(site):
    """Among messages that were never taught."""
    fresh = mail.mixed(100, start=5000, own=8)
    scores = [row["score"] for row in site.classify(*(raw for _, raw in fresh))]
    return sum((s > 0) != (label == "spam") for s, (label, _) in zip(scores, fresh, strict=True))


@pytest.mark.parametrize("how", ["forgotten", "retired by a batch", "retired one by one"])
def test_losing_the_oldest_ham_leaves_a_model_as_good_as_a_rebuild(any_site, how):
    any_site.learn("ham", mail.messages("ham", 70, own=8), "--source", "first")
    any_site.learn("spam", mail.messages("spam", 50, own=8))
    later = mail.messages("ham", 70, start=100, own=8)
    if how != "forgotten":
        any_site.configure(limits={"lessons": 120})
    size = {"forgotten": 7, "retired by a batch": 70, "retired one by one": 1}[how]
    for at in range(0, 70, size):
        any_site.learn("ham", later[at : at + size])
    any_site.run("forget", "--source", "first", "--yes")
    assert any_site.lessons() == {"ham": 70, "spam": 50}
    before = errors(any_site)
    any_site.run("rebuild")
    assert before <= errors(any_site) + 4


def test_a_rebuild_lets_others_teach_meanwhile_and_keeps_what_they_did(any_site, monkeypatch):
    any_site.train()
    fit = Site.fit

    def slow_fit(*arguments):
        any_site.learn("spam", [SPAM])
        any_site.run("forget", any_site.file(mail.message("ham", 3)))
        return fit(*arguments)

    monkeypatch.setattr(Site, "fit", slow_fit)
    upkeep.rebuild(Site(configuration.load(any_site.config)))
    scores = any_site.scores()
    (any_site.state / "model.snapshot").unlink()
    assert any_site.lessons() == {"ham": 39, "spam": 41} and any_site.scores() == scores


@pytest.mark.parametrize("constant", [(weighing, "MAX_WEIGHT", 100), (tokenizers, "STEM", 2)])
def test_a_changed_constant_refits_before_anything_is_forgotten(any_site, monkeypatch, constant):
    any_site.train()
    monkeypatch.setattr(*constant)
    box = mail.mbox(any_site.path(), mail.messages("ham", 1))
    assert "refitting" in any_site.attempt("forget", box).err
    assert all(map(math.isfinite, any_site.scores())) and any_site.lessons()["ham"] == 39


def test_a_mistyped_label_does_not_become_a_class(site):
    assert "did you mean spam?" in site.error("learn", "spma", site.file(SPAM))
    assert "unknown label hma" in site.error(
        "learn", "--index", mail.index(site.path(), [("spam", SPAM), ("hma", HAM)])
    )
    assert site.lessons() == {}
    site.run("learn", "Newsletter", site.file(HAM))
    site.run("learn", "bills", "--new-label", site.file(SPAM))
    site.run("learn", "bills", site.file("an invoice"))
    assert site.lessons() == {"bills": 2, "newsletter": 1}


@pytest.mark.parametrize(
    "settings",
    [
        {"model": {"method": "multinomial", "count": "bag"}},
        {"model": {"min_length": 7}},
        {"ham_labels": ["phishing"], "spam_labels": []},
    ],
)
def test_changed_settings_refit_the_model(any_site, new_site, settings):
    fresh = new_site(**settings)
    for site in (any_site, fresh):
        site.train(25, labels=("ham", "spam", "phishing"))
    any_site.configure(**settings)
    position = any_site.json("status")[0]["position"]
    assert "for this command only" in any_site.attempt("classify", any_site.file(HAM)).err
    assert any_site.scores() == fresh.scores()
    assert any_site.json("status")[0]["position"] == position  # reading changed nothing
    any_site.serve()
    assert not any_site.attempt("status").err
    assert any_site.scores() == fresh.scores()


def test_a_stop_word_file_as_a_spreadsheet_saves_it(site):
    words = site.file("\ufeffPills\r\n\r\ncheap,\r\n")
    site.configure(model={"stop_words": words.name})
    site.learn("spam", [mail.message("spam", 1, "cheap pills today")])
    clues = site.json("explain", site.file("cheap pills today"))[0]["clues"]
    assert {clue["token"] for clue in clues} & {"cheap", "pills", "today"} == {"today"}


def test_explain_names_the_words_and_keeps_mail_out_of_the_terminal(site):
    site.train()
    nasty = mail.message("spam", 1, "\x1b[2J\x9b \u202e viagra viagra")
    site.learn("spam", [nasty])
    file = site.file(nasty, "\x1b]0;x\x07\udcff")
    explained = site.json("explain", file, "--limit", 0)[0]
    assert {"token": "viagra", "weight": pytest.approx(0.1, abs=0.1)} in explained["clues"]
    for command in (["explain", file, "--limit", 0], ["classify", file], ["lessons"]):
        for flags in ([], ["--json"]):
            assert site.run(*command, *flags).replace("\n", "").isprintable()


def test_long_work_shows_a_progress_bar_on_a_terminal(site):
    slow = site.path()
    os.mkfifo(slow)
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    argv = [*MAILFILTER, "--config", site.config, "learn", "spam", slow]
    with subprocess.Popen(argv, stderr=theirs, stdout=subprocess.DEVNULL), slow.open("wb") as pipe:
        time.sleep(0.6)
        pipe.write(SPAM)
    assert b"reading" in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
