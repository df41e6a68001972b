"""Who is writing: a company's first tickets, through the daemon, with real signatures."""

import itertools
import re
import time

import mail
import pytest
from harness import id_in, until
from nameserver import NameServer, signed

from mailfilter import config as configuration
from mailfilter.judging.contacts import Fact
from mailfilter.service.contacts import LiveContacts
from mailfilter.store import people as store

ANN, BOB, BOSS = (f"{name}@example.com" for name in ("ann", "bob", "boss"))
CUSTOMER, OFFICE, THEIRS, STRANGE = "carl@customer.org", "10.0.0.5", "192.0.2.1", "203.0.113.9"
_numbers = itertools.count(2000)


def letter(author, label, *fields):
    """With words that the model is sure are of that label."""
    number = next(_numbers)
    head = [f"From: {author}", f"Subject: {number}", *fields, f"Message-ID: <{number}@a>"]
    return "\r\n".join([*head, "", mail.text(label, number, own=40, stray=0), ""]).encode()


class Company:
    def __init__(self, site, **settings):
        self.site, self.upstream, self.dns = site, site.upstream, NameServer()
        site.train()
        self.dns.publish("example.com")
        self.dns.publish("customer.org", f"ip4:{THEIRS} -all")
        usual = {"domains": ["example.com"], "outbound_clients": ["10.0.0.0/24"]}
        self.daemon = site.serve(**usual | {"dns_servers": [self.dns.address]} | settings)

    def send(self, raw, to=(ANN,), client=STRANGE, sender="bounce@mailer.net"):
        session = self.daemon.client()
        session.say(f"XFORWARD ADDR={client} HELO=mail.mailer.net")
        self.reply = session.send(raw, sender, to)
        return self.reply[:3]

    def verdict(self, *message, **options):
        """And the signals."""
        assert self.send(*message, **options) == "250", self.reply
        header = self.upstream.messages[-1].decode().partition("\r\nReceived:")[0]
        signals = re.search(r"X-Mailfilter-Signals: (.*)\r", header)
        verdict = re.search(r"verdict=(\w+)", header)[1]
        return f"{verdict} {signals[1]}" if signals else verdict

    def write(self, to=CUSTOMER, author=ANN, *fields):
        """Returns the field with which a reply refers to it."""
        raw = letter(author, "spam", *fields)
        assert self.send(raw, [to], OFFICE, ANN) == "250" and self.upstream.messages[-1] == raw
        return "In-Reply-To: " + re.search(r"<\d+@a>", raw.decode())[0]

    def report(self, label, raw, user=ANN, *options):
        return self.site.json("learn", label, self.site.file(raw), "--user", user, *options)[0]


@pytest.fixture
def company(request):
    made = []

    def make(site=None, **settings):
        made.append(Company(site or request.getfixturevalue("site"), **settings))
        return made[-1]

    yield make
    for each in made:
        each.dns.shutdown()
        each.dns.server_close()


def test_a_customers_replies_are_ham_whatever_their_words(company, any_site):
    firm = company(any_site, workers=2)
    refers = firm.write()
    until(
        lambda: any_site.json("classify", any_site.file(letter(CUSTOMER, "spam", refers)))[0][
            "signals"
        ]
    )
    time.sleep(0.5)  # the other worker asks five times a second
    for _ in range(4):
        reply = signed(letter(CUSTOMER, "spam", refers), "customer.org")
        assert firm.verdict(reply, [ANN, BOB]) == "ham reply"
    assert firm.verdict(letter("eve@mailer.net", "spam", refers)) == "spam"
    assert firm.verdict(letter(CUSTOMER, "spam", refers)) == "spam unauthenticated"

    new = letter(CUSTOMER, "spam")
    assert firm.verdict(signed(new, "customer.org")) == "ham correspondent"
    assert "correspondent: its recipient has" in any_site.run("explain", "--id", firm.reply)
    assert any_site.json("recent")[0]["signals"] == ["correspondent"]
    assert firm.verdict(new, client=THEIRS, sender=CUSTOMER) == "ham correspondent"
    assert firm.verdict(signed(new, "customer.org"), [BOB]) == "spam"
    assert firm.verdict(signed(new, "customer.org") + b"more\r\n") == "spam unauthenticated"
    assert firm.verdict(signed(new, "customer.org", length=True) + b"more\r\n") == "spam"

    firm.report("spam", new, ANN, "--source", "slip")
    again = signed(letter(CUSTOMER, "ham", refers), "customer.org")
    assert firm.verdict(again).startswith("spam junked")
    any_site.run("forget", "--source", "slip", "--yes")
    assert firm.verdict(again) == "ham reply"
    firm.report("spam", new)
    time.sleep(0.5)
    firm.write()
    until(lambda: firm.verdict(again) == "ham reply")


def test_outgoing_mail_passes_untouched_and_leaves_no_text(company):
    firm = company(reject_above=0.3, block_senders=["example.com"])
    firm.write("x@elsewhere.net", ANN, f"X-Spam-Flag: {mail.GTUBE}")
    assert firm.send(mail.HAM, ["x@elsewhere.net"]) == "554"
    firm.write(CUSTOMER, ANN, "Auto-Submitted: auto-replied")
    assert firm.verdict(signed(letter(CUSTOMER, "spam"), "customer.org"), ["postmaster"]) == "spam"
    firm.daemon.stop()
    assert len(firm.site.json("recent")) == 1 and "action=sent" in firm.daemon.log
    kept = b"".join(path.read_bytes() for path in firm.site.state.glob("people.db*"))
    assert b"x@elsewhere.net" in kept and b"customer" not in kept and b"@a>" not in kept


@pytest.mark.parametrize(
    ("received", "outgoing"),
    [
        (
            f"from pc (unknown [{STRANGE}])\r\n\t(using TLSv1.3 (256 bits))\r\n\tby mx (Postfix) with ESMTPSA",
            True,
        ),
        (
            f"from pc (unknown [{STRANGE}])\r\n\tby mx (Postfix) with ESMTPS for <by a with ESMTPSA>",
            False,
        ),
        (f"from pc (unknown [{THEIRS}]) by mx (Postfix) with ESMTPSA", False),
    ],
)
def test_the_server_in_front_tells_of_a_login(company, received, outgoing):
    firm = company(mode="after-queue")
    raw = f"Received: {received}; 1 Jan 2027\r\n".encode() + letter(ANN, "spam")
    assert firm.send(raw, [CUSTOMER]) == "250" and (firm.upstream.messages[-1] == raw) == outgoing
    assert firm.daemon.send(raw).startswith("250") and firm.upstream.messages[-1] != raw


@pytest.mark.parametrize("how", ["user", "id", "release"])
def test_one_rescue_means_never_again(company, how):
    firm = company(quarantine_above=0.3 if how == "release" else None)
    raw = letter(CUSTOMER, "spam")
    firm.send(raw, client=THEIRS, sender=CUSTOMER)
    commands = {
        "user": ["learn", "ham", firm.site.file(raw), "--user", "Ann+x@example.com"],
        "id": ["learn", "ham", "--id", firm.reply],
        "release": ["quarantine", "release", firm.reply],
    }
    firm.site.run(*commands[how])
    assert firm.verdict(signed(letter(CUSTOMER, "spam"), "customer.org")) == "ham rescued"
    firm.send(letter(CUSTOMER, "spam"))
    assert firm.site.json("explain", "--id", firm.reply)[0]["then"]["verdict"] == "spam"
    assert [x["list"] for x in firm.site.json("senders", "--user", ANN)] == ["rescued"]


def test_a_forged_boss_is_spam_but_lists_and_forwarders_do_not_suffer(company):
    firm = company(reject_above=0.5)
    firm.dns.publish("lists.org", f"ip4:{THEIRS} -all")
    forged = letter(f"Boss <{BOSS}>", "ham")
    assert firm.verdict(forged) == "spam forged, unauthenticated"
    assert b"reason=forged" in firm.upstream.messages[-1]
    firm.site.run("learn", "spam", "--id", firm.reply, "--user", ANN)
    assert firm.site.json("senders", "--user", ANN) == []
    firm.site.run("forget", "--id", firm.reply)
    assert firm.verdict(signed(forged, "example.com")) == "ham"
    assert firm.verdict(signed(b"From: a@customer.org\r\n" + forged, "customer.org")).startswith(
        "spam"
    )
    for client in ("[UNAVAILABLE]", "127.0.0.1", "192.168.1.1"):
        assert firm.verdict(forged, client=client) == "ham"

    posted = letter(BOSS, "ham", "List-Id: <a.lists.org>", "List-Post: <mailto:a@lists.org>")
    assert firm.verdict(posted, client=THEIRS, sender="a-bounces@lists.org") == "ham"
    assert (
        firm.verdict(forged, client=THEIRS, sender="SRS0=a=b=example.com=boss@lists.org") == "ham"
    )
    assert firm.verdict(posted) == "unsure unconfirmed"
    pretends = letter(BOSS, "ham", "List-Id: <x>", "Resent-From: x")
    assert firm.verdict(pretends, client=THEIRS, sender=CUSTOMER) == "unsure unconfirmed"
    firm.site.run("allow", "friend@old.org")
    signature = "DKIM-Signature: v=1; a=rsa-sha256; d=example.com; h=from; bh=AA==; b=AA==; s="
    for fields in (
        [signature + "é"],
        [signature + "s", "X-A : b"],
        [signature + "s; i=example.com"],
    ):
        assert (
            firm.verdict(letter(BOSS, "ham", *fields), sender="friend@old.org")[:11]
            == "spam forged"
        )
    assert firm.verdict(letter("boss@mail.example.com", "ham"))[:11] == "spam forged"
    firm.write("ann@alumni.org")
    assert (
        firm.verdict(firm.upstream.messages[-1].partition(b"\r\n\r\n")[0] + b"\r\n\r\nhi\r\n")[:4]
        != "spam"
    )


@pytest.mark.parametrize(
    ("spf", "dmarc", "verdict"),
    [
        ("-all", "", "spam"),
        ("mx include:customer.org ~all", "", "spam"),
        ("a:out.example.com -all", "p=none", "ham"),
        ("", "p=none", "spam"),
        ("", "", "ham"),
        ("nonsense", "", "ham"),
    ],
)
def test_what_a_domain_must_publish_for_a_forgery_to_show(company, spf, dmarc, verdict):
    firm = company()
    firm.dns.records = {
        ("out.example.com", "A"): STRANGE,
        ("example.com", "MX"): "1 mx.example.com.",
    }
    firm.dns.publish("customer.org")
    firm.dns.publish("example.com", spf, dmarc)
    assert firm.verdict(letter(BOSS, "ham"), sender=BOSS).split()[0] == verdict


def test_the_dns_is_asked_only_when_it_matters_and_holds_up_nothing(company):
    firm = company()
    firm.write()
    for raw in (letter(CUSTOMER, "ham"), letter(BOSS, "spam"), letter("a@b.org", "spam")):
        firm.verdict(raw)
    assert not firm.dns.asked
    for _ in range(3):
        firm.verdict(signed(letter(CUSTOMER, "spam"), "customer.org"))
    assert len(firm.dns.asked) == len(set(firm.dns.asked))

    firm.dns.silent, slow = ("example.com",), firm.daemon.client()
    slow.say(f"XFORWARD ADDR={STRANGE}")
    slow.begin(BOSS)
    slow.socket.sendall(letter(BOSS, "ham") + b".\r\n")
    assert firm.verdict(signed(letter(CUSTOMER, "spam"), "customer.org")) == "ham correspondent"
    assert slow.reply().startswith("250")
    assert b"verdict=ham" in firm.upstream.messages[-1] and b"boss@" in firm.upstream.messages[-1]


@pytest.mark.parametrize(
    ("results", "verdict"),
    [
        (["mx.example.com; dmarc=pass header.from=customer.org"], "ham"),
        (["MX.example.com 1;\r\n dkim=pass (2048; ok) header.d=mail.customer.org"], "ham"),
        (["other.org; dmarc=pass header.from=customer.org"], "spam"),
        (["mx.example.com; dmarc=pass header.from=evil.org"], "spam"),
        (["mx.example.com; dmarc=fail", "mx.example.com; dmarc=pass"], "spam"),
        (
            ['mx.example.com; spf=fail (; dmarc=pass) smtp.mailfrom="; dmarc=pass "@evil.org'],
            "spam",
        ),
    ],
)
def test_only_a_trusted_servers_results_are_believed(company, results, verdict):
    firm = company(trusted_authserv_ids=["mx.example.com"], dns_servers=False)
    firm.write()
    raw = letter(CUSTOMER, "spam", *(f"Authentication-Results: {x}" for x in results))
    assert firm.verdict(raw).split()[0] == verdict
    firm.daemon.stop()
    assert firm.site.json("classify", firm.site.file(raw), "--to", ANN)[0]["verdict"] == verdict


def test_impersonation_is_unsure(company):
    firm = company()
    firm.write(CUSTOMER, f"Ann Müller <{ANN}>")
    firm.write("a@gmail.com")
    lookalikes = """examp1e.com exarnple.com exmaple.com example.co еxample.com example.com.evil.org
        example-billing.net custorner.org custommer.org""".split()
    for author in [*(f"x@{domain}" for domain in lookalikes), "carl@customer.com"]:
        assert firm.verdict(letter(author, "ham")) == "unsure lookalike", author
    for name in ("Ann Müller", '"MULLER, Аnn"', f'"{BOSS}"'):
        assert firm.verdict(letter(f"{name} <x@mailer.net>", "ham")) == "unsure colleagues-name"
    for author in (
        "Ann Müller",
        "x@mailer.net (Ann Müller)",
        "Ann Müller - CEO <x@mailer.net>",
        f"{BOSS} <>",
    ):
        assert firm.verdict(letter(author, "ham")) == "unsure colleagues-name", author
    assert b"reason=colleagues-name" in firm.upstream.messages[-1]
    honest = ["x@mail.customer.org", "x@customer.de", "a@ymail.com", "Ann <x@sample.com>",
              "Ann Müller <a@gmail.com>", "Ann Müller via Club <club@lists.org>"]  # fmt: skip
    assert {firm.verdict(letter(author, "ham")) for author in honest} == {"ham"}


@pytest.mark.parametrize("known_by", ["delivery", "lesson", "its list fields"])
def test_one_users_junk_is_still_a_colleagues_newsletter(company, known_by):
    firm = company()
    fields = ["List-Id: <news.shop.org>"] * (known_by == "its list fields")

    def issue(author="news@shop.org"):
        return letter(author, "ham", *fields)

    if known_by == "delivery":
        firm.send(issue(), [BOB])
        firm.site.run("explain", "--id", firm.reply)  # waits until it is recorded
    elif known_by == "lesson":
        firm.report("ham", issue(), BOB)
    scores = firm.site.scores()
    assert [firm.report("spam", issue())["personal"] for _ in range(3)] == [1] * 3
    assert firm.site.scores() == scores
    assert firm.verdict(issue()) == "spam junked" and firm.verdict(issue(), [BOB])[:3] == "ham"
    assert firm.verdict(issue(), [ANN, BOB]) == "ham"  # with no word of either's taste
    assert firm.verdict(issue("other@shop.org")) == ("spam junked" if fields else "ham")


def test_a_missed_campaign_is_learned_from_a_second_users_report(company):
    firm = company()
    firm.send(letter("x@spam.org", "ham"), [ANN, BOB, BOSS])
    firm.site.run("explain", "--id", firm.reply)
    reports = [firm.report("spam", letter("x@spam.org", "ham"), user) for user in (ANN, BOB)]
    assert [x["learned"] for x in reports] == [{}, {"spam": 1}]
    assert firm.report("spam", letter("y@spam.org", "ham"))["learned"] == {"spam": 1}


def test_a_user_who_junks_their_whole_inbox_spoils_nothing(any_site):
    any_site.train()
    scores, lessons = any_site.scores(), any_site.lessons()
    for number in range(20):
        any_site.learn("spam", [letter(f"a@{number}.org", "ham")], "--user", "bob")
    assert (any_site.scores(), any_site.lessons()) == (scores, lessons)
    verdicts = [
        any_site.json("classify", any_site.file(letter("a@3.org", "ham")), "--to", to)[0]["verdict"]
        for to in (BOB, ANN)
    ]
    assert verdicts == ["spam", "ham"]


def test_nor_does_one_who_rescues_all_their_junk(site):
    site.train()
    scores = site.scores()
    site.learn("ham", [letter(f"a@{number}.org", "spam") for number in range(30)], "--user", BOB)
    assert site.scores() == scores


def test_a_rescued_newsletters_id_is_no_pass_for_others(company):
    firm = company()
    firm.report("ham", letter("a@shop.org", "spam", "List-Id: <news.shop.org>"))
    verdicts = [
        firm.verdict(letter(x, "spam", "List-Id: <news.shop.org>"))
        for x in ("b@shop.org", "b@evil.org")
    ]
    assert verdicts == ["ham rescued", "spam"]


def test_block_this_sender_for_me_only(company, any_site):
    firm = company(any_site)
    raw = signed(letter(f"Carl <{CUSTOMER}>", "ham"), "customer.org")
    assert f"{CUSTOMER} is blocked for {ANN}" in any_site.run(
        "block", CUSTOMER.upper(), "--user", ANN
    )
    assert firm.send(raw, ["ann+x@example.com"]) == "550"
    assert firm.verdict(raw, [BOB]) == firm.verdict(raw, [ANN, BOB]) == "ham"
    assert [x["user"] for x in any_site.json("senders")] == [ANN]
    assert "is not on the site's block list" in any_site.error("block", CUSTOMER, "--remove")
    backup = any_site.path(".db")
    any_site.run("block", CUSTOMER, "--user", ANN, "--remove")
    assert firm.verdict(raw) == "ham"
    any_site.run("backup", backup)
    any_site.run("restore", backup, "--yes")
    assert firm.verdict(raw) == "ham" and "is no sender" in any_site.error("allow", "carl")


def test_lists_match_either_address_and_no_forgery(company):
    firm = company(allow_senders=["friend@old.org", "forwarder.org"], block_senders=["bad.org"])
    firm.site.run("allow", "*@customer.org", "bücher.example")
    spam = letter(CUSTOMER, "spam")
    assert firm.verdict(signed(spam, "customer.org")) == "ham allowed"
    assert firm.verdict(spam) == "spam unauthenticated"
    other = letter("a@b.org", "spam")
    assert firm.verdict(other, sender=CUSTOMER, client=THEIRS) == "ham allowed"
    assert firm.verdict(other, sender=CUSTOMER) == "spam"
    assert firm.verdict(other, sender="prvs=1234abcdef=friend@old.org") == "ham allowed"
    assert firm.verdict(other, sender="a@xn--bcher-kva.example") == "ham allowed"
    assert firm.verdict(other, sender="SRS0=h=t=old.org=friend@forwarder.org") == "spam"
    assert firm.send(mail.HAM, sender="SRS0=h=t=bad.org=x@forwarder.org") == "550"
    assert firm.send(mail.HAM, sender="bob+SRS=h=t=bad.org=x@forwarder.org") == "550"
    for rewritten in ("bob+SRS=h=t=else.org=x", "bounces+SRS=h=t", "bob+caf_=ann=example.com"):
        assert firm.verdict(other, sender=f"{rewritten}@forwarder.org") == "spam"
    assert firm.send(letter("x@bad.org", "ham")) == "550"
    firm.site.run("allow", "x@bad.org", "--user", ANN)
    assert firm.send(letter("x@bad.org", "ham")) == "550"
    assert "config's allow_senders" in firm.site.error("allow", "friend@old.org", "--remove")
    assert id_in(firm.reply) in firm.site.run("explain", "--id", firm.reply)


def test_contacts_are_bounded_in_number_and_age(any_site, monkeypatch):
    people = store.People(configuration.load(any_site.config))
    people.state([Fact("written", f"{n}@a.org", ANN) for n in range(5)])
    people.state([Fact("sent", "1 a@a.org", ANN), Fact("listed", "a.org", "", "allow")])
    monkeypatch.setitem(store.LIMITS, "written", (1, 2))
    monkeypatch.setitem(store.LIMITS, "sent", (0, 9))
    people.expire()
    live = LiveContacts(people)
    live.follow()
    assert [live.current.wrote_to(ANN, f"{n}@a.org") for n in range(5)] == [False] * 3 + [True] * 2
    assert not live.current.sent_to([1], "a@a.org") and live.current.lists == {
        "": {"a.org": "allow"}
    }


def test_our_own_delimiter_does_not_cut_a_strangers_name(site):
    site.configure(recipient_delimiter="-", domains=["example.com"])
    site.run("block", "john@corp.example", "john@example.com")
    senders = "john-smith@corp.example", "john+x@corp.example", "john-x@example.com"
    found = site.classify(*(f"From: {x}\r\n\r\nhello\r\n".encode() for x in senders))
    assert [x["verdict"] == "spam" for x in found] == [False, True, True]
