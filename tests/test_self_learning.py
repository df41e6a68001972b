"""The daemon learns from its own sure verdicts."""

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime
from pathlib import Path

import mail
import pytest
from harness import until
from mail import HAM
from test_loop import FEEDBACK, TO, forwarded

from mailfilter import config as configuration
from mailfilter.judging.self_learning import PER_ORIGIN
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service import self_learning
from mailfilter.service.self_learning import Candidate, SelfLearning, step
from mailfilter.service.site import Site

FAINT = {"own": 7, "start": 1000}  # sure, but with something left to learn


def own(site):
    return site.json("lessons", "--source", "self", "--limit", 0)


def pass_mail(site, count=40, start=1000, origin=lambda n: ("", f"{n}@example.org")):
    """One step, in this process."""
    raws = [raw for _, raw in mail.mixed(count, start, own=7)]
    candidates = [Candidate(take_excerpt(raw), *origin(n)) for n, raw in enumerate(raws)]
    step(Site(configuration.load(site.config)), candidates)
    return raws


@pytest.fixture
def learning(any_site):
    any_site.configure(self_learning=True)
    any_site.train()
    return any_site


def test_it_is_on_by_default_and_its_lessons_stand_apart(any_site):
    del any_site.settings["self_learning"]
    any_site.configure(tag_above="1 in 10")
    any_site.train()
    before, (status,), listed = any_site.scores(), any_site.json("status"), any_site.json("lessons")
    client = any_site.serve().client()
    for _, raw in mail.mixed(15, **FAINT):
        client.send(raw)
    lessons = until(lambda: own(any_site))
    assert {row["label"] for row in lessons} == {"ham", "spam"} and any_site.scores() != before
    (now,) = any_site.json("status")
    assert now["self_taught"] >= len(lessons) and any_site.json("lessons") == listed
    assert [now[key] for key in ("lessons", "budgets")] == [status["lessons"], status["budgets"]]
    assert not any(
        row["signals"] for row in any_site.classify(*(x for _, x in mail.mixed(15, **FAINT)))
    )
    assert "choose another" in any_site.error(
        "learn", "ham", any_site.file(HAM), "--source", "self"
    )


@pytest.mark.parametrize("off", [{"self_learning": False}, {"limits": {"recent_days": 0}}])
def test_turning_it_off_takes_its_lessons_away(learning, off):
    before = learning.scores()
    pass_mail(learning)
    assert own(learning)
    client = learning.serve(**off).client()
    for _, raw in mail.mixed(5, own=7, start=2000):
        client.send(raw)
    until(lambda: not own(learning))
    assert learning.scores() == before


def test_its_lessons_expire_with_recent_mail_and_leave_no_text(site, monkeypatch):
    site.configure(self_learning=True)
    site.train()
    pass_mail(site)
    subject = own(site)[0]["subject"].encode()
    later = time.time() + 7.1 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    assert step(Site(configuration.load(site.config)), [])
    assert not own(site) and not any(subject in x.read_bytes() for x in site.state.iterdir())


def test_a_persons_lesson_wins_and_is_undone_exactly(learning):
    raws = pass_mail(learning)
    lesson = next(row for row in own(learning) if row["label"] == "ham")
    file = learning.file(next(raw for raw in raws if lesson["subject"].encode() in raw))
    before = learning.scores()
    assert learning.json("learn", "spam", file)[0]["learned"] == {"spam": 1}
    assert learning.json("classify", file)[0]["verdict"] == "spam"
    assert learning.json("forget", file)[0]["forgotten"] == {"spam": 1}
    assert learning.scores() == before
    assert learning.json("forget", file)[0]["forgotten"] == {"ham": 1}
    assert lesson not in own(learning)


def test_undoing_all_since_some_time_takes_what_it_taught_itself_meanwhile(learning):
    before = learning.scores()
    learning.learn("spam", mail.messages("ham", 3, start=100))
    pass_mail(learning)
    since = learning.json("lessons")[0]["time"]
    moment = datetime.fromtimestamp(since - 0.001).isoformat()
    assert learning.json("forget", "--since", moment, "--yes")[0]["forgotten"] == {"spam": 3}
    assert learning.scores() == before


@pytest.mark.parametrize(
    "origin",
    [
        lambda n: ("192.0.2.7", f"{n}@a"),
        lambda n: (f"2001:db8::{n}", f"{n}@a"),
        lambda n: (f"192.0.2.{n}", "A@a"),
    ],
    ids=["a client", "an IPv6 network", "a sender"],
)
def test_no_one_origin_supplies_much_of_it(learning, origin):
    for start in (1000, 2000):
        pass_mail(learning, 100, start, origin)
    assert len(own(learning)) == PER_ORIGIN
    pass_mail(learning, start=3000)
    assert len(own(learning)) > PER_ORIGIN


def test_it_keeps_only_the_latest_and_they_count_toward_no_limit(learning, monkeypatch):
    monkeypatch.setattr(self_learning, "KEPT", 30)
    learning.configure(limits={"lessons": 100})
    for start in (1000, 2000, 3000):
        pass_mail(learning, 15, start)
    assert len(own(learning)) == 30
    assert learning.learn("ham", mail.messages("ham", 20, start=100))["retired"] == 0


def test_a_flood_is_sampled_from_end_to_end(site):
    collector = SelfLearning(configuration.load(site.config), None)
    for number in range(10_000):
        collector.offer(None, "", number)
    senders = [candidate.sender for candidate in collector._waiting]
    assert len(senders) == self_learning.STEP_MESSAGES and max(senders) > 5000 > min(senders)


def test_lists_and_a_locked_store_teach_it_nothing_and_hold_up_no_mail(site, upstream):
    site.train()
    daemon = site.serve(self_learning=True, allow_senders=["friend.example"])
    client, raws = daemon.client(), iter(mail.messages("ham", 5000, **FAINT))
    with closing(sqlite3.connect(site.state / "ledger.db")) as lock:
        lock.execute("BEGIN IMMEDIATE")
        for _ in range(25):
            assert client.send(next(raws)).startswith("250")
            time.sleep(0.1)
    allowed = mail.messages("ham", 20, own=7, start=7000)
    for raw in allowed:
        client.send(raw, sender="a@friend.example")
    until(lambda: client.send(next(raws)) and own(site))
    assert site.json("forget", mail.mbox(site.path(), allowed))[0]["unknown"] == 20
    assert "error" not in daemon.log


def test_a_report_is_learned_outside_the_process_that_carries_mail(site):
    site.train()
    daemon = site.serve(feedback=FEEDBACK, recipients={"a.example": {"tag_above": 1}})
    (worker,) = daemon.workers
    with closing(sqlite3.connect(site.state / "ledger.db")) as lock, ThreadPoolExecutor() as pool:
        lock.execute("BEGIN IMMEDIATE")
        reply = pool.submit(daemon.send, forwarded(HAM), **TO)
        tasks = Path(f"/proc/{worker}/task")
        helper = until(lambda: "".join(x.read_text() for x in tasks.glob("*/children")))
        os.kill(int(helper), signal.SIGKILL)
        assert reply.result().startswith("451")
    assert daemon.send(forwarded(HAM), **TO).startswith("250") and site.lessons()["spam"] == 41


def test_doctor_warns_when_only_spam_is_taught_and_nothing_makes_up_for_it(site):
    site.train()
    site.learn("spam", mail.messages("spam", 40, start=100))
    assert "only spam" in site.attempt("doctor").out
    site.configure(self_learning=True)
    assert "only spam" not in site.attempt("doctor").out
