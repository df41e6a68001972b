"""The milter's conversations, and watching. test_deployments.py has it behind Postfix."""

import re
import socket
import time

import mail
import pytest
from fronts import conversation, inserted, milter, replies, spamd
from harness import HOST, until
from mail import HAM, SPAM, SURE_SPAM

from mailfilter import config as configuration
from mailfilter.service.review import Review
from mailfilter.service.site import Site

ALL = {"milter": f"{HOST}:0", "spamd": f"{HOST}:0"}


def test_the_same_messages_get_the_same_decision_through_each_front_end(any_site, upstream):
    any_site.train()
    any_site.run("block", "sender3@example.org", "--user", "b@example.com")
    daemon = any_site.serve(mode="after-queue", **ALL)
    raws = [raw for _, raw in mail.mixed(7, 500, own=4)]
    for raw in raws:
        daemon.send(raw)
        fields = inserted(milter(daemon.ports["milter"], raw))
        assert f"X-Spam-Status: {fields['X-Spam-Status']}\r\n".encode() in upstream.messages[-1]
        answer = spamd(daemon.ports["spamd"], "CHECK", raw, "User: b@example.com")
        assert (b"Spam: True" in answer) == ("X-Spam-Flag" in fields)
    daemon.stop()
    rows = [(x["score"], x["verdict"], x["signals"]) for x in any_site.json("recent", "--limit", 0)]
    assert rows[::3] == rows[1::3] == rows[2::3] and len({x[1] for x in rows}) > 1


def test_alone_it_opens_no_smtp_port_and_stays_on_loopback(site):
    site.configure(listen=None, upstream=None, milter="0.0.0.0:0")
    assert "mail_servers" in site.error("serve")
    daemon = site.serve(milter=f"unix:{site.folder}/m")
    assert re.search(r"listening on milter unix:\S+, state in", daemon.log)
    assert "verdict=untrained" in site.run("doctor", "--probe", "a@example.com")


def test_it_answers_only_where_the_server_needs_it_to_however_the_bytes_are_cut(site):
    port = site.serve(subject_tag="[SPAM]", **ALL).ports["milter"]
    raw = b"X-Spam: a\r\nX-Spam:\r\n b\r\nSubject: hi\r\n\r\n" + mail.GTUBE.encode()
    with socket.create_connection((HOST, port)) as sock:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in conversation(raw):
            sock.send(bytes([byte]))
            time.sleep(0.0005)
        terse = replies(sock)
    edits = [b"m\0\0\0\2x-spam\0\0", b"m\0\0\0\1x-spam\0\0", b"m\0\0\0\1Subject\0 [SPAM] hi\0"]
    assert terse[:3] == edits and b"c" not in terse and terse[-1] == b"a"
    old = milter(port, raw, steps=0)
    assert old[:8] == [b"c"] * 8 and b"m\0\0\0\1Subject\0[SPAM] hi\0" in old
    assert list(inserted(old)) == list(inserted(terse))


def test_a_user_who_has_logged_in_is_not_filtered_and_is_answered(site):
    site.train()
    port = site.serve(reject_above=0.3, **ALL).ports["milter"]
    ours = b"From: b@example.com\r\nMessage-ID: <1@a>\r\n\r\n" + mail.GTUBE.encode()
    assert milter(port, ours, login=b"b", to=["sender5@example.org"]) == [b"a"]
    assert milter(port, SPAM)[-1].startswith(b"y550 5.7.1")
    assert (
        inserted(milter(port, b"In-Reply-To: <1@a>\r\n" + SPAM))["X-Mailfilter-Signals"] == "reply"
    )


def test_its_own_failures_lose_nothing(site):
    limits = {"message_size": 2000, "quarantine_size": 1}
    daemon = site.serve(quarantine_above=1, limits=limits, **ALL)
    port = daemon.ports["milter"]
    large = milter(port, b"X-Spam-Flag: NO\r\n" + HAM + b"a" * 3000)
    assert large[0].startswith(b"m") and "unscored" in inserted(large)["X-Spam-Status"]
    assert milter(port, SURE_SPAM)[-1].startswith(b"y452")
    for noise in (b"GET / HTTP/1.0\r\n\r\n", b"\0\0\0\1O", b"\0\0\0\0\0"):
        with socket.create_connection((HOST, port)) as sock, pytest.raises((EOFError, OSError)):
            sock.sendall(noise)
            replies(sock)
    assert milter(port, HAM)[-1] == b"a"


def test_watching_changes_nothing_and_shows_the_disagreements(site, upstream):
    site.train()
    settings = {
        "reject_above": 0.3,
        "subject_tag": "[SPAM]",
        "block_senders": ["sender1@example.org"],
    }
    daemon = site.serve(watch=True, **settings, **ALL)
    theirs = b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=9\r\n"
    missed = mail.message("spam", 700)
    raws = [theirs + SPAM, HAM, missed, theirs + mail.message("ham", 700)]
    for raw in raws:
        assert daemon.send(b"X-Mailfilter-Id: forged\r\n" + raw).startswith("250")
    assert [re.sub(rb"\A(X-Mailfilter-.*\n)+", b"", x) for x in upstream.messages] == raws
    assert (
        b"X-Mailfilter-Status: Yes" in upstream.messages[0]
        and b"forged" not in upstream.messages[0]
    )
    packets = milter(daemon.ports["milter"], raws[0])
    assert {x[:1] for x in packets} == {b"i", b"a"} and all(
        "Mailfilter" in x for x in inserted(packets)
    )
    answer = spamd(daemon.ports["spamd"], "PROCESS", raws[0])
    assert b"Spam: False ; 0.0" in answer and answer.endswith(raws[0])

    until(lambda: len(site.json("recent")) == 6)
    (result,) = site.json("compare")
    counts = {"neither": 1, "both": 3, "only mailfilter": 1, "only the old filter": 1}
    assert result["called_spam_by"] == counts and "only the old filter" in site.run("compare")
    review, asked = Review(Site(configuration.load(site.config)), 0, "test"), []
    for _ in range(2):
        asked.append(review.question.record.id)
        review.skip()
    assert set(asked) == {row["id"] for row in result["messages"]}
