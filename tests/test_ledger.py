"""A message's lessons over time: which is in force, and what an undo brings back."""

from itertools import permutations

import mail
import pytest
from mail import HAM

from mailfilter.store import edit


def in_force(site):
    return [(row["label"], row["source"]) for row in site.json("lessons", "--limit", 0)]


@pytest.mark.parametrize("order", list(permutations("ABC")))
def test_the_newest_lesson_that_stands_is_in_force(any_site, order):
    standing = {"A": "ham", "B": "spam", "C": "ham"}
    for source, label in standing.items():
        any_site.learn(label, [HAM], "--source", source)
    for source in order:
        any_site.run("forget", "--source", source, "--yes")
        del standing[source]
        assert [label for label, _ in in_force(any_site)] == list(standing.values())[-1:]


def test_undoing_a_source_that_changed_its_mind_brings_back_neither_label(any_site):
    for label, source in (("ham", "A"), ("spam", "B"), ("phishing", "B")):
        any_site.learn(label, [HAM], "--source", source)
    (result,) = any_site.json("forget", "--source", "B", "--yes")
    assert (result["forgotten"], result["brought_back"]) == ({"phishing": 1, "spam": 1}, {"ham": 1})
    assert in_force(any_site) == [("ham", "A")]


def test_a_lesson_that_repeats_another_changes_nothing_but_stands_by_itself(any_site):
    any_site.train()
    any_site.learn("spam", [HAM], "--source", "A")
    scores, lessons = any_site.scores(), in_force(any_site)
    for source in "BC":
        assert any_site.learn("spam", [HAM], "--source", source)["known"] == 1
    assert "1 that repeated other lessons; add --yes" in any_site.run("forget", "--source", "C")
    assert any_site.json("forget", "--source", "C", "--yes")[0]["forgotten"] == {}
    assert (any_site.scores(), in_force(any_site)) == (scores, lessons)
    any_site.run("forget", "--source", "A", "--yes")
    assert (any_site.scores(), in_force(any_site)[0]) == (scores, ("spam", "B"))


def test_a_message_that_is_named_is_forgotten_altogether(any_site):
    for label, source in (("ham", "A"), ("spam", "B"), ("spam", "C")):
        any_site.learn(label, [HAM], "--source", source)
    assert any_site.json("forget", any_site.file(HAM))[0]["forgotten"] == {"spam": 1}
    assert "the sources are: none" in any_site.attempt("forget", "--source", "A").err


@pytest.mark.parametrize("size", [1, 30, 300])
def test_at_the_limit_undoing_a_batch_brings_back_what_it_retired(any_site, size):
    any_site.configure(limits={"lessons": 100})
    any_site.train(55)
    good = any_site.scores(), any_site.json("lessons", "--limit", 0)
    wrong = mail.messages("ham", size, start=100)
    assert any_site.learn("spam", wrong, "--source", "oops")["retired"] == size
    any_site.run("forget", "--source", "oops", "--yes")
    assert (any_site.scores(), any_site.json("lessons", "--limit", 0)) == good


def test_a_retired_lesson_can_be_taught_again_and_is_erased_in_time(site, monkeypatch):
    site.configure(limits={"lessons": 100})
    secret = mail.message("ham", 1, "swordfish " * 60)
    site.learn("ham", [secret, *mail.messages("ham", 100)])
    assert site.learn("ham", [secret])["learned"] == {"ham": 1}
    site.learn("ham", mail.messages("ham", 100, start=100))
    monkeypatch.setattr(edit, "RETIRED_DAYS", 0)
    site.run("forget", "--source", "nobody", "--yes")
    assert not any(b"swordfish" in file.read_bytes() for file in site.state.iterdir())


def test_relabelling_another_recipients_copy_is_undone_exactly(any_site):
    any_site.train()
    untouched = any_site.scores(), any_site.classify(HAM)[0]["score"]
    any_site.learn("spam", [HAM], "--source", "A")
    before = any_site.classify(HAM)[0]["score"]
    copy = b"Received: by another\r\n" + HAM.replace(b"To: b@", b"To: carol@")
    assert any_site.learn("ham", [copy], "--source", "B")["relabelled"] == 1
    any_site.run("forget", "--source", "B", "--yes")
    assert any_site.classify(HAM)[0]["score"] == before
    any_site.run("forget", any_site.file(copy))
    assert (any_site.scores(), any_site.classify(HAM)[0]["score"]) == untouched


def test_undoing_a_lesson_that_revived_a_retired_one_leaves_the_first(any_site):
    any_site.configure(limits={"lessons": 100})
    any_site.train(50)
    good = any_site.scores(), in_force(any_site)
    for source, number in (("A", 900), ("B", 0), ("B", 1), ("B", 0)):
        any_site.learn("spam", [mail.message("spam", number)], "--source", source)
    for source in "BA":
        any_site.run("forget", "--source", source, "--yes")
    assert (any_site.scores(), in_force(any_site)) == good


def test_other_content_under_the_same_id_is_another_message(site, upstream):
    site.train()
    front, back = mail.text("ham", 500), mail.text("ham", 501)
    ham, spam = (
        mail.message("ham", 500, f"{front[:420]} {mail.text(label, 502, own=200)} {back[:220]}")
        for label in ("ham", "spam")
    )
    site.learn("ham", [ham])
    site.serve().send(spam)
    assert b"verdict=spam" in upstream.messages[0]


def test_a_copy_with_a_recipients_own_subject_tag_is_the_same_message(site, upstream):
    site.train()
    site.serve(recipients={"example.com": {"subject_tag": "<junk>"}}).send(mail.SPAM)
    assert b"<junk>" in upstream.messages[0]
    site.learn("spam", [mail.SPAM])
    assert site.learn("spam", upstream.messages)["known"] == 1
