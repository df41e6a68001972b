"""The feedback loop: recent mail, review, budgets, quarantine and reports from users."""

import os
import pty
import re
import subprocess
import time

import mail
import pytest
from harness import MAILFILTER, id_in, until, without_stamp
from mail import HAM, SPAM

from mailfilter import config as configuration
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service.review import Review
from mailfilter.service.site import Site
from mailfilter.store.ids import new_id
from mailfilter.store.recent import Recent
from mailfilter.store.records import Delivery, Query, Record, pack


def seen(site, count):
    return until(lambda: len(rows := site.json("recent", "--limit", 0)) == count and rows)


def test_recent_mail_is_listed_and_filtered(any_site):
    any_site.train()
    client = any_site.serve().client()
    ids = [
        id_in(client.send(HAM, sender="ann@a.example")),
        id_in(client.send(SPAM, to=["bob@b.example"])),
    ]
    rows = seen(any_site, 2)
    assert [(row["id"], row["action"]) for row in rows] == [
        (ids[1], "tagged"),
        (ids[0], "delivered"),
    ]
    for flags, wanted in [
        (["--verdict", "ham"], ids[:1]),
        (["--from", "ANN"], ids[:1]),
        (["--to", "bob", "--since", "1h"], ids[1:]),
        (["--subject", rows[0]["subject"]], ids[1:]),
        (["--action", "rejected"], []),
        (["--from", "sender5@"], ids[::-1]),
        (["--from", "<Sender5@example.org>"], ids[::-1]),
        (["--from", "<ann@a.example>", "--to", "<B@example.com>"], ids[:1]),
        (["--to", "<ob@b.example>"], []),
        (["--from", "<>"], []),
        (["--subject", "%"], []),
    ]:
        assert [row["id"] for row in any_site.json("recent", *flags)] == wanted


@pytest.mark.parametrize("key", ["recipient", "sender"])
def test_an_address_is_found_through_an_index_page_after_page(any_site, monkeypatch, key):
    recent, batch = Recent(configuration.load(any_site.config)), []
    for n in range(6000):
        name = "ann" if n % 10 == 0 else n
        deliveries = [Delivery(f"{name}@a\0.example"), Delivery("x" * 4000)][: 1 + (n < 5)]
        envelope, author = (name, n) if n % 20 else (n, name)
        record = Record(new_id(), "", f"{envelope}@a\0.example", deliveries)
        record.from_field = f'"not@this.example" <{author}@a\0.example>'
        batch.append((record, take_excerpt(HAM)))
    recent.add([pack(record, excerpt.pack()) for record, excerpt in batch])
    postgres = "store" in any_site.settings
    recent.db.query("ANALYZE") if postgres else None
    run, plans = recent.db.query, []

    def explained(sql, *values):
        if "received_for" in sql:
            plans.append(str(run(f"EXPLAIN {'QUERY PLAN' * (not postgres)} {sql}", *values)))
        return run(sql, *values)

    monkeypatch.setattr(recent.db, "query", explained)
    assert (
        list(recent.find(Query(**{key: "<ann@a\0.example>"}))) == [r for r, _ in batch[::10]][::-1]
    )
    plans.clear()
    assert len(list(recent.find(Query(**{key: "<7@a\0.example>"})))) == 1
    assert all(
        re.search("received_for_on_(recipient|sender|author)", plan)
        for plan in plans[: 2 if key == "sender" else 1]
    )


def test_recent_mail_can_be_switched_off(site):
    daemon = site.serve(limits={"recent_days": 0})
    reply = daemon.send(mail.message("ham", 1, "swordfish"))
    daemon.stop()
    assert "recent_days is 0" in site.error("explain", "--id", reply)
    assert not any(b"swordfish" in file.read_bytes() for file in site.state.iterdir())


def test_recent_mail_keeps_to_its_time_and_size(any_site):
    any_site.configure(limits={"recent_days": 1, "recent_size": 5500})
    recent = Recent(configuration.load(any_site.config))
    for hours in (30, 5, 4, 3, 2):
        message_id = f"{int((time.time() - hours * 3600) * 1000):012X}{0:010}"
        recent.add(
            [pack(Record(message_id, "", "", [Delivery("b")], subject=str(hours)), b"x" * 1000)]
        )
    assert [record.subject for record in recent.find(Query())] == ["2", "3", "4", "5"]
    recent.expire()
    for table in ("received", "received_for"):
        assert recent.db.value(f"SELECT count(*) FROM {table}") == 3
    assert [record.subject for record in recent.find(Query())] == ["2", "3", "4"]


def test_review_asks_about_the_least_sure_first_with_one_key_each(site):
    site.train()
    client = site.serve().client()
    for raw in (HAM, mail.message("ham", 1, "puzzling \x1b[2J\x1b]0;x\x07 words"), SPAM):
        client.send(raw)
    seen(site, 3)
    ours, theirs = pty.openpty()
    screen = b""
    with subprocess.Popen(
        [*MAILFILTER, "--config", site.config, "review"], stdin=theirs, stdout=theirs
    ):
        for number, key in enumerate([b"h", b"u", b"xs", b" ", b"q"], 1):
            while screen.count(b"[q]uit: ") < number:
                screen += os.read(ours, 10_000)
            os.write(ours, key)
    os.close(ours)
    os.close(theirs)
    assert b"puzzling" in screen.partition(b"[q]uit")[0] and b"\x1b" not in screen
    assert site.lessons() == {"ham": 40, "spam": 41}
    assert site.json("lessons")[0]["subject"].startswith("puzzling")


def test_review_leaves_out_what_was_taught_under_a_textbook_method_too(site):
    site.configure(model={"method": "multinomial"})
    site.train()
    site.run("learn", "spam", "--id", id_in(site.serve().send(SPAM)))
    assert Review(Site(configuration.load(site.config)), 0, "me").question is None


def test_with_too_little_ham_a_budget_does_not_reject(any_site):
    any_site.train()
    client = any_site.serve(reject_above="1 in 50").client()
    more = any_site.json("status")[0]["budgets"]["reject"]["more_ham"]
    assert f"needs {more} more ham" in any_site.run("status")
    assert client.send(SPAM).startswith("250")
    any_site.train(more + 10, start=100)
    assert client.send(SPAM).startswith("550")
    assert client.send(HAM).startswith("250")


def test_what_if(site):
    site.train()
    client = site.serve().client()
    ids = [id_in(client.send(raw)) for raw in (HAM, SPAM)]
    seen(site, 2)
    (result,) = site.json("what-if", "--reject-above", 0.5)
    assert (result["was"], result["would_be"]) == (
        {"delivered": 1, "tagged": 1},
        {"delivered": 1, "rejected": 1},
    )
    assert [row["id"] for row in result["messages"]] == ids[1:]
    site.configure(reject_above=0.5)
    assert "0 of 2 messages" in site.run("what-if", "--reject-above", "off")


def test_quarantine_and_release(any_site, upstream):
    any_site.train()
    daemon = any_site.serve(quarantine_above=0.5, limits={"recent_days": 0})
    held = SPAM + b".\x1b[2J\r\n"
    reply = daemon.send(held, sender="s@example.org", to=["a@example.com", "b@example.com"])
    daemon.kill()  # the 250 meant that it was on disk
    assert reply.startswith("250") and b"DATA" not in upstream.commands
    assert [row["id"] for row in any_site.json("quarantine", "list")] == [id_in(reply)]
    assert "\\x1b[2J" in any_site.run("quarantine", "show", reply)
    assert any_site.run("quarantine", "show", reply, "--raw") == held.decode()

    for fault in ("cut", "451 later"):
        upstream.script = {".": fault}
        assert "stays in the quarantine" in any_site.error("quarantine", "release", reply)
    assert any_site.lessons()["ham"] == 40
    upstream.script = {"RCPT TO:<b": "450 later"}
    assert "b@example.com: 450" in any_site.error("quarantine", "release", reply)
    upstream.script = {}
    any_site.run("quarantine", "release", reply)
    assert [(d.mail, d.rcpts, without_stamp(d.data)) for d in upstream.deliveries] == [
        (b"MAIL FROM:<s@example.org>", [b"RCPT TO:<%b@example.com>" % name], held)
        for name in (b"a", b"b")
    ]
    assert b"X-Spam-Flag" not in upstream.messages[0]
    assert (
        any_site.json("quarantine", "list") == [] and any_site.classify(held)[0]["verdict"] == "ham"
    )


def test_a_full_quarantine_defers(any_site):
    any_site.train()
    client = any_site.serve(
        quarantine_above=0.5, limits={"quarantine_size": len(SPAM) + 10}
    ).client()
    first = client.send(SPAM)
    assert [first[:3], client.send(SPAM)[:3], client.send(HAM)[:3]] == ["250", "452", "250"]
    assert "deleted 0" in any_site.run("quarantine", "delete", "--before", "1d", "--yes")
    assert "would delete 1" in any_site.run("quarantine", "delete", "--before", "0s")
    any_site.configure(upstream=None)
    assert "needs the upstream" in any_site.error("quarantine", "release", first)
    any_site.run("quarantine", "delete", first)
    assert client.send(SPAM).startswith("250")


def forwarded(*attached):
    parts = [
        b"\r\nplease have a look\r\n",
        *(b"Content-Type: message/rfc822\r\n\r\n" + raw for raw in attached),
    ]
    body = b"".join(b"--b\r\n%b\r\n" % part for part in parts)
    return b"Subject: Fwd\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n%b--b--\r\n" % body


FEEDBACK = {
    "addresses": {"Spam@example.com": "spam"},
    "clients": ["127.0.0.1", "10.0.0.0/8"],
    "per_hour": 3,
}
TO = {"to": ["spam@example.com"]}


def test_a_report_teaches_the_attached_messages(any_site, upstream):
    daemon = any_site.serve(feedback=FEEDBACK)
    first, second, third, fourth = mail.messages("spam", 4)
    assert daemon.send(forwarded(first, second), **TO).startswith("250 2.0.0 Learned 2")
    assert any_site.learn("spam", [first, second])["known"] == 2
    assert {row["source"] for row in any_site.json("lessons")} == {"report:a@example.org"}
    for nothing in ([], [b""], [b"\r\n \r\n"], [bytes(range(256))], [b"MIME-Version: 1.0\r\n\r\n"]):
        assert "as an attachment" in daemon.send(forwarded(*nothing), **TO)
    assert daemon.send(forwarded(third, fourth), **TO).startswith("451 4.7.1")
    assert daemon.send(forwarded(third, fourth), sender="c@example.org", **TO).startswith("250")
    assert daemon.client(source="127.0.0.2").send(forwarded(SPAM), **TO).startswith("550")
    assert any_site.lessons() == {"spam": 4} and not upstream.messages
    both = {"sender": "d@example.org", "to": ["spam@example.com", "b@example.com"]}
    assert [daemon.send(raw, **both)[:3] for raw in (HAM, forwarded(SPAM))] == ["250"] * 2
    assert [x.rcpts for x in upstream.deliveries] == [[b"RCPT TO:<b@example.com>"]] * 2
    assert any_site.lessons() == {"spam": 5}


@pytest.mark.parametrize("mode", ["before-queue", "after-queue"])
def test_behind_a_mail_server_only_the_real_client_counts(site, upstream, mode):
    client = site.serve(feedback=FEEDBACK, mode=mode).client()
    for told in ("NOOP", "XFORWARD ADDR=192.0.2.7", "XFORWARD ADDR=[UNAVAILABLE]"):
        client.say(told)
        assert client.send(forwarded(SPAM), **TO)[:3] == (
            "550" if mode == "before-queue" else "250"
        )
        client.say("RSET")
    assert site.lessons() == {} and len(upstream.messages) == (3 if mode == "after-queue" else 0)
    client.say("XFORWARD ADDR=10.1.2.3")
    client.send(forwarded(SPAM), **TO)
    assert site.lessons() == {"spam": 1}
