"""Verdicts and actions, from a running daemon."""

import email
import email.policy
import re

import mail
import pytest
from harness import id_in, without_stamp
from mail import HAM, SPAM, SURE_SPAM


def status_of(delivered):
    return re.search(rb"X-Spam-Status: (.*)\r", delivered)[1].decode()


def test_an_untrained_model_tags_nothing_but_gtube(site, upstream):
    site.learn("ham", mail.messages("ham", 12))
    site.learn("spam", mail.messages("spam", 7))
    assert "needs 3 more spam" in site.run("status")
    daemon = site.serve()
    daemon.send(mail.message("spam", 0))
    daemon.send(SURE_SPAM)
    assert re.fullmatch(
        r"No, score=\S+ required=0.25 verdict=untrained", status_of(upstream.messages[0])
    )
    assert upstream.messages[1].startswith(b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes, score=1000.00")


def test_spam_is_tagged_also_behind_a_large_attachment(site, upstream):
    site.train()
    daemon = site.serve()
    attached = (
        b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\nContent-Type: image/png\r\n\r\n"
    )
    attached += (
        b"QUJD\r\n" * 1_000_000
        + b"--b\r\n\r\n"
        + mail.text("spam", 1000).encode()
        + b"\r\n--b--\r\n"
    )
    for message in (HAM, SPAM, attached):
        assert daemon.send(message).startswith("250")
    assert [m.startswith(b"X-Spam-Flag: YES") for m in upstream.messages] == [False, True, True]
    assert re.match(r"Yes, score=\d\.\d\d required=0\.25 ", status_of(upstream.messages[1]))
    assert f"score={site.classify(SPAM)[0]['score']:.2f}" in status_of(upstream.messages[1])


def test_rejected_spam_never_reaches_the_upstream_and_its_id_works(site, upstream):
    site.train()
    client = site.serve("--reject-above", 0.5).client()
    reply = client.send(SPAM)
    assert reply.startswith("550 5.7.1") and b"DATA" not in upstream.commands
    assert "rejected" in site.run("explain", "--id", reply)
    site.run("learn", "ham", "--id", id_in(reply).lower())
    assert client.send(SPAM).startswith("250")
    site.run("forget", "--id", id_in(reply))
    assert client.send(SPAM).startswith("550")


def test_the_very_next_message_is_scored_with_a_lesson(any_site, upstream):
    any_site.train()
    client = any_site.serve("--workers", 2).client()
    for label in ["ham", "spam"] * 4:
        any_site.learn(label, [SPAM])
        client.send(SPAM)
        assert f"verdict={label}" in status_of(upstream.messages[-1])


def test_a_delivered_copy_is_the_message_that_was_relayed(site, upstream):
    site.train()
    before = site.scores()
    reply = site.serve(subject_tag="<junk>").send(SPAM)
    filed = (
        b"Return-Path: <a@b>\nDelivered-To: b\nReceived: by later\nX-Later: yes\n"
        + upstream.messages[0]
    )
    copy = site.file(filed.replace(b"\r\n", b"\n").replace(b"\n\n", b"\nStatus: RO\n\n") + b"\n")
    assert b"<junk>" in filed
    assert site.json("classify", copy)[0]["score"] == site.classify(SPAM)[0]["score"]
    site.run("learn", "spam", "--id", id_in(reply))
    assert site.json("learn", "spam", copy)[0]["known"] == 1
    site.run("forget", copy)
    assert site.scores() == before


def test_the_subject_tag(site, upstream):
    client = site.serve(subject_tag="[SPAM]").client()
    body = b"\r\n" + mail.GTUBE.encode() + b"\r\n"
    cases = {
        b"Subject: =?utf-8?q?=C3=A9?=\r\n": "[SPAM] é",
        b"subject:\r\n =?utf-8?b?w6k=?=\r\n": "[SPAM] é",
        b"Subject:a\r\n b\r\n": "[SPAM] a b",
        b"Subject: [SPAM] a\r\n": "[SPAM] a",
        b"Subject: =?utf-8?q?=5BSPAM=5D_=C3=A9?=\r\n": "[SPAM] é",
        b"To: b@example.com\r\n": "[SPAM]",
        b"": "[SPAM]",
    }
    for header, shown in cases.items():
        client.send(header + body)
        parsed = email.message_from_bytes(upstream.messages[-1], policy=email.policy.default)
        assert parsed.get_all("Subject") == [shown]
        assert upstream.messages[-1].endswith(b"\r\n" + body)
    client.send(HAM)
    assert without_stamp(upstream.messages[-1]) == HAM


def test_the_winning_label_is_in_a_header(site, upstream):
    labels = ("ham", "newsletter", "spam", "phishing")
    site.train(labels=labels)
    client = site.serve().client()
    for label in labels:
        client.send(mail.message(label, 500))
        assert f"X-Mailfilter-Label: {label}\r\n".encode() in upstream.messages[-1]
        assert (b"X-Spam-Flag" in upstream.messages[-1]) == (label in ("spam", "phishing"))


RULES = {
    "lax.example": {"reject_above": None},
    "none@lax.example": {"tag_above": False},
    "held@lax.example": {"quarantine_above": 0.5},
    "own@lax.example": {"subject_tag": "[JUNK]"},
}


def test_one_copy_gets_the_mildest_treatment_among_its_recipients(site, upstream):
    site.train()
    client = site.serve(reject_above=0.5, recipients=RULES).client()

    def treatment(*to):
        upstream.deliveries.clear()
        code = client.send(SPAM, to=to)[:3]
        assert all(len(x.rcpts) == len(to) and b"[JUNK]" not in x.data for x in upstream.deliveries)
        return code, *(status_of(x)[:2] for x in upstream.messages)

    assert treatment("a@example.com", "b@example.com") == ("550",)
    assert treatment("a@example.com", "postmaster@example.com") == ("250", "Ye")
    assert treatment("own@lax.example", "held@lax.example", "b@LAX.example") == ("250", "Ye")
    assert treatment("a@example.com", "b@lax.example", "none@lax.example") == ("250", "No")
    assert treatment("a@example.com", "held@lax.example") == ("250",)
    assert site.json("quarantine", "list")[0]["recipients"] == ["a@example.com", "held@lax.example"]


def test_under_lmtp_each_recipient_gets_their_own_copy_and_answer(any_site, upstream):
    any_site.train()
    upstream.script[".RCPT TO:<full"] = "452 4.2.2 Full"
    url = upstream.url.replace("smtp", "lmtp")
    client = any_site.serve(mode="lmtp", upstream=url, recipients=RULES).client(hello="LHLO a")
    to = [f"{name}@lax.example" for name in ("a", "none", "held", "full", "own", "b")]
    codes = [client.send(SPAM, to=to)[:3], *(client.reply()[:3] for _ in to[1:])]
    assert codes == ["250", "250", "250", "452", "250", "250"]
    got = {x.rcpts[0][9:].partition(b"@")[0]: x.data for x in upstream.deliveries}
    assert len(upstream.deliveries) == len(got) == 4
    assert [name for name, data in got.items() if b"X-Spam-Flag" not in data] == [b"none"]
    assert [name for name, data in got.items() if b"[JUNK]" in data] == [b"own"]
    assert any_site.json("quarantine", "list")[0]["recipients"] == ["held@lax.example"]


@pytest.mark.parametrize("mode", ["proxy", "after-queue"])
def test_sender_lists(site, upstream, mode):
    site.train()
    lists = {"allow_senders": ["friend@bad.example"], "block_senders": ["bad.example"]}
    client = site.serve(mode=mode, **lists).client()
    assert client.send(SPAM, sender="Friend+x@bad.example").startswith("250")
    assert (
        status_of(upstream.messages[-1]).startswith("No")
        and b"reason=allowed" in upstream.messages[-1]
    )
    assert client.send(HAM, sender="x@bad.example")[:3] == ("550" if mode == "proxy" else "250")
    assert client.send(HAM, sender="x@bad.example", to=["postmaster@example.com"]).startswith("250")
    assert status_of(upstream.messages[-1]).startswith("Yes")


def test_without_a_config_it_delivers_to_a_maildir_and_says_what_next(site):
    daemon = site.start("--state", site.state, "serve", "--listen", "127.0.0.1:0")
    assert daemon.send(HAM + b".dot\r\n").startswith("250")
    (file,) = (site.state / "Maildir/new").iterdir()
    assert without_stamp(file.read_bytes()) == HAM + b".dot\r\n"
    assert str(site.state / "Maildir") in daemon.log and "learn ham" in daemon.log
