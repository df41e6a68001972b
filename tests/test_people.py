"""stats, digest, erase, and the filters of the quarantine."""

import re
import time
from email import message_from_bytes, policy

import mail
import pytest
from harness import id_in, until
from web import ANN, BOB, CLEO, Company, Visitor

from mailfilter.bayes.model import Clue
from mailfilter.service.marking import marked


def counted(site, *options):
    return site.json("stats", *options)[0]


def test_stats_count_by_domain_and_outlast_restarts_and_history(any_site, upstream):
    company = Company(any_site, recipients={"example.net": {"reject_above": 0.25}})
    missed, held = company.receive("ham", ANN, BOB, CLEO), company.receive("spam", ANN)
    company.receive("spam", CLEO)
    upstream.script["."] = "451 4.3.0 later"
    company.receive("ham", ANN)
    upstream.script.clear()
    for _ in range(2):
        any_site.run("learn", "spam", "--id", missed)
    any_site.run("quarantine", "release", held)
    any_site.run("learn", "ham", "--id", held)
    company.daemon.stop()
    daemon = any_site.serve(limits={"recent_days": 0}, quarantine_above=None)
    daemon.send(mail.message("spam", 990, own=80), to=[BOB])
    daemon.stop()

    result = counted(any_site, "--by", "month")
    expected = {"received": 4, "unsure": 0, "tagged": 1, "held": 1, "refused": 1}
    assert result["total"] == expected | {"corrected": 2, "missed": 1, "rescued": 1}
    assert time.strftime("%Y-%m") in result["periods"]
    domains = {name: (x["received"], x["corrected"]) for name, x in result["domains"].items()}
    assert domains == {"example.com": (3, 2), "example.net": (2, 1)}
    assert counted(any_site, "--domain", "Example.NET")["total"]["refused"] == 1
    assert re.search(r"total +4 +0 +1 +1 +1 +2", any_site.run("stats"))


def test_a_digest_tells_each_user_once_and_a_failed_one_is_sent_again(any_site, upstream):
    company = Company(any_site)
    assert not any_site.run("digest")
    company.receive("spam", ANN, BOB, subject="Grüße http://bait.example")
    company.receive("spam", "ann+x@example.com", subject="Only for her")
    assert "would tell" in any_site.run("digest", "--dry-run") and not upstream.deliveries
    upstream.script[f"RCPT TO:<{BOB}"] = "450 4.2.0 busy"
    assert "busy" in any_site.error("digest")
    upstream.script.clear()
    assert any_site.run("digest") == f"told {BOB} of 1 message\n"
    assert not any_site.run("digest")

    hers, his = (message_from_bytes(x, policy=policy.default) for x in upstream.messages)
    assert (hers["To"], hers["Subject"]) == (ANN, "2 messages held as spam")
    assert not re.search("ann|Only for her", his.get_content())
    assert "Grüße" in his.get_content()
    (link,) = re.findall(r"http://\S+", his.get_content())
    bob = Visitor(company.port)
    bob.sign_in(link)
    assert len(bob.ids("/held")) == 1
    company.receive("spam", BOB)
    assert any_site.run("digest") == f"told {BOB} of 1 message\n"


def test_erase_takes_one_persons_traces_and_leaves_the_others(any_site, upstream):
    leaver = "quintessa@example.com"
    company = Company(any_site, domains=["example.com"], outbound_clients=["127.0.0.2"])
    own = [company.receive(x, leaver, subject=f"xylophone {x}") for x in ("ham", "spam")]
    shared = [company.receive(x, BOB, "Quintessa+a@example.com") for x in ("ham", "spam")]
    sent = f"From: {leaver}\r\nMessage-ID: <1@x>\r\n\r\nhello\r\n".encode()
    company.daemon.client(source="127.0.0.2").send(sent, leaver, ["xylophone@far.example"])
    any_site.run("learn", "ham", "--id", own[0], "--id", shared[0])
    her, bob = company.visitor(leaver), company.visitor(BOB)
    for visitor in (her, bob):
        visitor.post(f"/messages/{shared[1]}", label="spam")
    her.post("/senders", sender="xylophone.example", list="block")
    any_site.run("digest")

    expected = {"recent": 4, "held": 2, "lessons": 2, "senders": 2, "correspondents": 1}
    until(lambda: any_site.json("erase", leaver)[0]["would_erase"] == expected)
    assert len(company.held()) == 2
    assert any_site.json("erase", leaver.upper(), "--yes")[0]["erased"] == expected
    assert not any(any_site.json("erase", leaver)[0]["would_erase"].values())
    assert her.get("/held").status == 401
    assert company.held() == {shared[1]: [BOB]} and bob.ids("/messages") == shared[::-1]
    assert any_site.lessons() == {"ham": 41, "spam": 41}

    any_site.run("backup", any_site.state / "copy")  # which shows what PostgreSQL holds
    for path in any_site.state.iterdir():
        assert path.is_dir() or not re.search(b"(?i)quintessa|xylophone", path.read_bytes()), path
    any_site.run("quarantine", "release", shared[1])
    assert upstream.deliveries[-1].rcpts == [f"RCPT TO:<{BOB}>".encode()]


def test_the_quarantine_takes_the_filters_of_recent(any_site):
    company = Company(any_site)
    first = company.receive("spam", ANN, subject="Pills", author="Dr Who <a@b.example>")
    second = company.receive("spam", BOB)
    for option in (["--from", "dr who"], ["--subject", "pill"], ["--to", f"<{ANN}>"]):
        assert [x["id"] for x in any_site.json("quarantine", "list", *option)] == [first]
    assert "would delete 1" in any_site.run("quarantine", "delete", "--to", "ann")
    any_site.run("quarantine", "delete", "--to", "ann", "--yes")
    assert list(company.held()) == [second]


@pytest.mark.parametrize(
    "text, token, found",
    [
        ("Free, not freedom", "free", ["Free"]),
        ("an offer", "offe*", ["offer"]),
        ("免费领取", "免费", ["免费"]),
        ("a (b", "(", []),
    ],
)
def test_marked_words(text, token, found):
    pieces = list(marked(text, [Clue(token, 0.5)]))
    assert "".join(piece for piece, _ in pieces) == text
    assert [piece for piece, weight in pieces if weight] == found


@pytest.mark.parametrize(
    "written, user",
    [
        ("jo\u0308rn@example.com", "jörn@example.com"),
        ("prvs=123abc=ann@example.com", ANN),
        ('"ann"@example.com', ANN),
        ('"j doe"@example.com', '"j doe"@example.com'),
    ],
)
def test_mail_is_its_users_however_the_address_is_spelt(site, written, user):
    company = Company(site)
    client = company.daemon.client()
    for line in ("MAIL FROM:<a@example.org> SMTPUTF8", f"RCPT TO:<{written}>", "DATA"):
        client.say(line)
    held = id_in(client.say(mail.message("spam", 501, own=80, stray=0) + b"."))
    assert company.visitor(user).ids("/held") == [held]
    site.run("erase", user, "--yes")
    assert not company.held()


def test_a_namesake_in_another_domain_and_a_separate_copy_are_not_touched(site):
    company, namesake = Company(site), "ann@example.net"
    site.run("block", "pest.example", "--user", "ann")
    raw = mail.message("spam", 700, own=80, stray=0)
    ids = [id_in(company.daemon.send(raw, to=[user])) for user in (namesake, BOB)]
    site.run("learn", "spam", "--id", ids[1])
    other = company.visitor(namesake)
    other.post("/senders", sender="prizes.example", list="allow", **{"for": "ann"})
    assert "pest.example" not in other.get("/senders").text
    assert "erase ann" in site.attempt("erase", namesake, "--yes").err
    assert [x["sender"] for x in site.json("senders", "--user", ANN)] == ["pest.example"]
    assert site.lessons()["spam"] == 41
    site.run("erase", "ann", "--yes")
    assert not site.json("senders")


def test_a_release_counts_after_a_report_and_a_stale_page_reports_nothing(site):
    company = Company(site)
    held, ann = company.receive("spam", ANN), company.visitor(ANN)
    ann.post(f"/messages/{held}", label="spam")
    ann.post("/held", id=held, action="release")
    assert ann.post("/held", id=held, action="spam").status == 404
    assert [x["list"] for x in site.json("senders", "--user", ANN)] == ["rescued"]
    assert counted(site)["total"]["rescued"] == 1
