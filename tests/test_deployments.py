"""The recipes in config/, against the real Postfix and Dovecot.

127.0.0.2 plays an outside client, and the fake upstream stands for wherever Postfix delivers.
"""

import contextlib
import imaplib
import re
import shutil
import sqlite3
import ssl
import subprocess

import dkim
import mail
import pytest
from harness import ROOT, Client, free_port, until
from mail import HAM, SPAM, SURE_SPAM
from programs import GROUP, Dovecot, OpenDKIM, Postfix, edited, program

OUTSIDE = "127.0.0.2"


class Ports(dict):
    def __init__(self):
        self.front, self.filter, self.back = free_port(), free_port(), free_port()
        super().__init__(
            {
                "smtp inet n": f"127.0.0.1:{self.front} inet n",
                ":10025": f":{self.filter}",
                ":10026": f":{self.back}",
                ":10027": f":{self.filter}",
                "spamd: unix:/run/mailfilter/spamd.sock\n#domains": "#domains",
                '["0.0.0.0:25", "[::]:25"]': f"127.0.0.1:{self.front}",
            }
        )


def serve_recipe(site, recipe, replacements, extra=""):
    text = edited(f"config/{recipe}/mailfilter.yaml", replacements)
    site.config.write_text(f"{text}state: {site.state}\ndns_servers: off\n{extra}")
    return site.start("--config", site.config, "serve")


def queued(upstream, count):
    return until(lambda: len(upstream.deliveries) >= count and upstream.deliveries)


@pytest.mark.parametrize("passing", ["proxy", "xclient"])
def test_as_the_mx(site, upstream, tls, passing):
    site.train()
    ports = Ports()
    master = edited("config/mx/master.cf", ports)
    if passing == "xclient":
        master = master.replace(
            "upstream_proxy_protocol=haproxy", "authorized_xclient_hosts=127.0.0.1"
        )
    # A domain that Postfix does not serve shows that it checks for itself.
    changes = {"[example.com]": "[example.com, outside.example]"}
    changes |= {f"/etc/mailfilter/{name}.pem": tls.pem for name in ("fullchain", "privkey")}
    with Postfix(master, upstream.port, ports.back) as postfix:
        serve_recipe(site, "mx", ports | changes, f"pass_client: {passing}")
        assert "problem" not in site.run("doctor")
        client = Client(ports.front, source=OUTSIDE)
        client.say("STARTTLS")
        client.start_tls(ssl.create_default_context(cafile=tls.ca_file))
        client.say("EHLO client.example")
        assert re.match(
            r"[45]54 .*<u@outside.example>: Relay access denied",
            client.send(HAM, to=["u@outside.example"]),
        )
        client.say("RSET")
        assert "queued as" in client.send(SPAM) and "queued as" in client.send(SPAM)
        first = queued(upstream, 2)[0].data
        assert b"X-Spam-Flag: YES" in first and first.endswith(SPAM)
        assert first.startswith(b"Received: from client.example (unknown [127.0.0.2])")
        assert "client=unknown[127.0.0.2]" in postfix.log
    assert site.json("learn", "spam", site.file(SPAM), site.file(first))[0]["learned"] == {
        "spam": 1
    }


@pytest.mark.parametrize("recipe", ["before-queue", "after-queue"])
def test_as_a_postfix_filter(site, upstream, recipe):
    site.train()
    ports = Ports()
    with Postfix(
        edited(f"config/{recipe}/master.cf", ports), upstream.port, ports.front
    ) as postfix:
        daemon = serve_recipe(site, recipe, ports, "reject_above: 5")
        assert "problem" not in site.run("doctor")
        client = Client(ports.front, source=OUTSIDE)
        assert "Relay access denied" in client.send(HAM, to=["u@outside.example"])
        client.say("RSET")
        client.say("MAIL FROM:<a@example.org> RET=HDRS ENVID=e1")
        client.say("RCPT TO:<b@example.com> NOTIFY=FAILURE")
        client.say("DATA")
        assert client.say(SPAM + b".").startswith("250")
        (delivery,) = queued(upstream, 1)
        assert b"X-Spam-Flag: YES" in delivery.data and delivery.data.endswith(SPAM)
        assert b"ENVID=e1" in delivery.mail and b"NOTIFY=FAILURE" in delivery.rcpts[0]
        assert f"client={OUTSIDE}" in daemon.log
        until(lambda: f"client=unknown[{OUTSIDE}]" in postfix.log)

        reply = client.send(SURE_SPAM)
        if recipe == "before-queue":
            assert reply.startswith("550 5.7.1")
        else:  # delivered with a tag, and no bounce
            assert reply.startswith("250") and queued(upstream, 2)[1].data.endswith(SURE_SPAM)
            assert not any(command.startswith(b"MAIL FROM:<>") for command in upstream.commands)
        daemon.stop()
        assert client.send(HAM)[0] == ("4" if recipe == "before-queue" else "2")


@contextlib.contextmanager
def wired(site, upstream, recipe, main="", changes=None, master_changes=None, extra=""):
    """Postfix and mailfilter as a recipe has them. Gives the port for clients, and Postfix."""
    ports, main = Ports(), "relay_domains = example.com\n" + main
    if recipe == "milter":
        master = f"127.0.0.1:{ports.front} inet n - n - - smtpd\n"
        others = re.search(r"smtpd_milters = (.*)|$", main)[1] or ""
        main = re.sub("smtpd_milters.*", "", main) + edited(
            "config/milter/main.cf", {"= ": f"= {others} "} | ports
        )
        extra += f"\nupstream: smtp://127.0.0.1:{ports.front}\nlisten: []"
    elif recipe == "lmtp":
        master = f"127.0.0.1:{ports.front} inet n - n - - smtpd\n"
        main += f"relay_transport = lmtp:inet:127.0.0.1:{ports.filter}\nlmtp_send_xforward_command = yes\n"
        changes = {"lmtp:///run/dovecot/lmtp-mailfilter": upstream.url, "spamd:": "#"}
    else:
        master = edited(f"config/{recipe}/master.cf", ports | (master_changes or {}))
    if recipe == "mx":
        changes = {"tls_": "#", "[example.com]": "[example.com, outside.example]"} | (changes or {})
    with Postfix(
        master, upstream.port, ports.back if recipe == "mx" else ports.front, main
    ) as postfix:
        serve_recipe(site, recipe, ports | (changes or {}), extra)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("MAIL_CONFIG", str(postfix.config))
            yield ports.front, postfix


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        *((recipe, {}) for recipe in ("milter", "before-queue", "after-queue", "mx", "lmtp")),
        ("before-queue", {"pass_client: xclient": ""}),
    ],
)
def test_opendkim_signs_our_own_mail_and_checks_an_outsiders(site, upstream, recipe, changes):
    with OpenDKIM() as milter:
        main = f"smtpd_milters = inet:127.0.0.1:{milter.port}\n"
        with wired(site, upstream, recipe, main, changes) as (port, _):
            assert "problem" not in site.run("doctor")

            def through(source, raw, to="b@example.com"):
                upstream.deliveries.clear()
                assert Client(port, source=source).send(raw, to=[to]).startswith("250")
                return queued(upstream, 1)[0].data

            ours = b"From: boss@example.com\r\nSubject: pay\r\n\r\nnow\r\n"
            forged = through(OUTSIDE, ours)
            assert b"DKIM-Signature" not in forged and b"dkim=none" in forged
            sent = through("127.0.0.1", ours, to="u@outside.example")
            assert dkim.verify(sent, dnsfunc=lambda *_, **__: milter.record)
            signed = dkim.sign(HAM, b"s", b"example.org", milter.key) + HAM
            arrived = through(OUTSIDE, signed)
            assert b"dkim=pass" in arrived and b"X-Spam-Status" in arrived
            assert dkim.verify(arrived, dnsfunc=lambda *_, **__: milter.record)


@pytest.mark.parametrize("recipe", ["milter", "before-queue", "after-queue", "mx"])
def test_what_postfix_takes_without_us_it_takes_with_us(site, upstream, recipe):
    with wired(
        site, upstream, recipe, "message_size_limit = 20000\nsmtp_tls_wrappermode = no\n"
    ) as (port, _):
        client = Client(port, source=OUTSIDE)
        forms = ["<<b@example.com>>", "<Ann <b@example.com>>", "<@x.org,@y.org:b@example.com>",
                 "<b@example.com.>", "<b@example.com> ORCPT=rfc822;<b@example.com>"]  # fmt: skip
        for form in forms:
            lines = (
                "MAIL FROM:<<a@example.org>> ENVID=<1@host>",
                f"RCPT TO:{form}",
                "DATA",
                HAM + b".",
            )
            assert [client.say(line)[0] for line in lines] == list("2232"), form
        assert {x.rcpts[0].split()[1] for x in queued(upstream, 5)} == {b"TO:<b@example.com>"}
        client.say("MAIL FROM:<a@example.org>")
        for form in ("<b@example.com <u@evil.org>>", "<@example.com:u@evil.org>", "<u@evil.org.>"):
            assert client.say(f"RCPT TO:{form}")[0] in "45"
        client.say("RSET")
        if recipe != "mx":  # which tells the client of a limit that leaves room
            large = HAM + (b"a" * 98 + b"\r\n") * (
                ((18_000 if recipe == "milter" else 19_150) - len(HAM)) // 100
            )
            assert client.send(large).startswith("250") and queued(upstream, 6)[5].data.endswith(
                large
            )
            assert (
                Client(port).send(b"Subject: cron\r\n\r\nhi\r\n", to=["u@outside.example"])[0]
                == "2"
            )
            local = queued(upstream, 7)[6].data
            assert b"X-Spam" not in local and b"Message-Id" in local and b"Date" in local


def test_as_the_mx_postfix_judges_the_clients_own_helo(site, upstream):
    with wired(
        site, upstream, "mx", "smtpd_helo_restrictions = reject_invalid_helo_hostname\n"
    ) as (port, _):
        assert "Invalid name" in Client(port, source=OUTSIDE, hello="EHLO a$b").send(HAM)


def test_the_milter_tags_refuses_holds_releases_and_takes_reports(site, upstream):
    site.train()
    settings = """subject_tag: "[SPAM]"
reject_above: 5
recipients: {held@example.com: {quarantine_above: 0.3}}
feedback: {addresses: {spam@example.com: spam}, clients: [127.0.0.2]}"""
    with wired(site, upstream, "milter", extra=settings) as (port, _):
        client = Client(port, source=OUTSIDE)
        forged = b"X-Spam-Flag: NO\r\nx-spam-level:\r\n ***\r\nX-SPAM-FLAG: NO\r\nX-Mailfilter-Release: a\r\n"
        large = SPAM + b".dot\r\n" * 300_000
        assert client.send(forged + large).startswith("250")
        arrived = queued(upstream, 1)[0].data
        assert (
            arrived.startswith(b"X-Spam-Flag: YES\r\nX-Spam-Status: Yes") and b": NO" not in arrived
        )
        assert arrived.endswith(large.replace(b"Subject: ", b"Subject: [SPAM] "))
        assert not re.search(b"(?i)x-spam-level|x-mailfilter-release", arrived)
        assert site.json("learn", "spam", site.file(large), site.file(arrived))[0]["known"] == 1
        assert re.match(r"550 5.7.1 .*mailfilter id", client.send(SURE_SPAM))

        assert client.send(SPAM, to=["held@example.com"]).startswith("250")
        (held,) = site.json("quarantine", "list")
        assert held["client"] == OUTSIDE
        site.run("quarantine", "release", held["id"])
        released = queued(upstream, 2)[1].data
        assert released.endswith(SPAM.partition(b"\r\n\r\n")[2]) and b"reason=released" in released
        assert b"X-Mailfilter-Release" not in released and site.json("quarantine", "list") == []

        report = b"Content-Type: message/rfc822\r\n\r\n" + mail.message("spam", 77)
        assert client.send(report, to=["spam@example.com"]).startswith("250")
        assert "as an attachment" in client.send(HAM, to=["spam@example.com"])
        assert client.send(report, to=["spam@example.com", "b@example.com"]).startswith("250")
        assert [x[:23] for x in queued(upstream, 3)[2].rcpts] == [b"RCPT TO:<b@example.com>"]
        assert len(site.json("lessons", "--source", "report:a@example.org")) == 1
        assert Client(port, source="127.0.0.3").send(report, to=["spam@example.com"])[:3] == "550"
        assert "milter on" in site.run("doctor", "--probe")


def test_a_digest_passes_the_milter_unjudged(site, upstream):
    site.train()
    extra = "quarantine_above: 0.3\nweb_url: https://mail.example.com\nblock_senders: [example.com]"
    with wired(site, upstream, "milter", extra=extra) as (port, _):
        assert Client(port, source=OUTSIDE).send(SPAM).startswith("250")
        assert site.run("digest") == "told b@example.com of 1 message\n"
        letter = queued(upstream, 1)[0].data
        assert b"https://mail.example.com/sign-in/" in letter and b"X-Mailfilter" not in letter


RELEASED_RECIPE = {"  -o smtpd_authorized_xclient_hosts=127.0.0.1\n": ""}


@pytest.mark.parametrize(
    ("recipe", "main", "master_changes", "complaint"),
    [
        ("before-queue", "smtpd_milters = inet:127.0.0.1:1\n", RELEASED_RECIPE, "sign forgeries"),
        (
            "before-queue",
            "smtpd_sender_restrictions = check_sender_access inline:{a@b=HOLD}\n",
            {},
            "HOLD in",
        ),
        ("before-queue", "", {"700s": "100s"}, "arrives twice"),
        ("after-queue", "", {"wrappermode=no": "wrappermode=yes"}, "smtp_tls_wrappermode"),
        ("after-queue", "", {"  -o message_size_limit=0\n": ""}, "then bounced"),
        (
            "after-queue",
            "smtpd_milters = inet:127.0.0.1:1\n",
            {",no_milters": ""},
            "sign forgeries",
        ),
        ("milter", "milter_default_action = reject\n", {}, "would bounce"),
    ],
)
def test_doctor_fails_on_bad_wiring(site, upstream, recipe, main, master_changes, complaint):
    with wired(site, upstream, recipe, main, master_changes=master_changes):
        status, out, _ = site.attempt("doctor")
        assert status == 1 and re.search(f"problem +postfix .*{complaint}", out), out


def test_doctor_fails_when_before_queue_cannot_name_the_client(site, upstream):
    upstream.extensions.append("XFORWARD NAME ADDR")
    site.configure(mode="before-queue")
    status, out, _ = site.attempt("doctor")
    assert status == 1 and "would sign forgeries" in out


@pytest.fixture
def dovecot(tls, request):
    version = getattr(request, "param", "2.3")
    with Dovecot(tls.pem, version) as instance:
        instance.version = version
        instance.context = ssl.create_default_context(cafile=tls.ca_file)
        yield instance


def imap(dovecot, user="ann"):
    session = imaplib.IMAP4_SSL("127.0.0.1", dovecot.port, ssl_context=dovecot.context)
    session.login(user, "sesame")
    return session


@pytest.mark.parametrize("dovecot", ["2.3", "2.4"], indirect=True)
def test_in_front_of_dovecot(site, upstream, dovecot):
    program("spamc")
    site.train()
    scripts, ports = dovecot.folder("scripts"), Ports()
    changes = ports | {
        "/etc/dovecot/mailfilter": scripts,
        "/run/dovecot": dovecot.root / "run",
        "/run/mailfilter": dovecot.root,
        "= mailfilter": f"= {GROUP}",
    }
    for file in [*(ROOT / "config/dovecot").glob("*.sieve"), ROOT / "config/dovecot/learn"]:
        (scripts / file.name).write_text(edited(file, changes))
        shutil.copymode(file, scripts / file.name)
    files = "config/lmtp/dovecot.conf", f"config/dovecot/dovecot-{dovecot.version}.conf"
    dovecot.start("".join(edited(file, changes) for file in files))
    compiling = ["/usr/bin/sievec", "-c", dovecot.root / "dovecot.conf", scripts]
    subprocess.run([*dovecot.inside, *compiling], check=True)
    serve_recipe(site, "lmtp", changes)

    client = Client(ports.filter, hello="LHLO mta.example")
    assert client.send(HAM, to=["nobody-here@example.com"]).startswith("550")
    client.say("RSET")
    assert [client.send(HAM, to=["full@example.com", "bob@example.com"])[0], client.reply()[0]] == [
        "4",
        "2",
    ]

    main = "virtual_mailbox_domains = example.com\n" + edited("config/lmtp/main.cf", ports)
    with Postfix(
        f"127.0.0.1:{ports.front} inet n - n - - smtpd\n", upstream.port, ports.front, main
    ):
        for raw in (HAM.replace(b"sender", b"other"), SPAM):
            assert (
                Client(ports.front, source=OUTSIDE)
                .send(raw, to=["ann@example.com"])
                .startswith("250")
            )
        until(lambda: dovecot.mailbox("ann") and dovecot.mailbox("ann", ".Junk"))
    assert b"X-Spam-Flag: YES" in dovecot.mailbox("ann", ".Junk")[0]
    assert until(lambda: site.json("recent", "--to", "ann"))[0]["client"] == OUTSIDE

    session = imap(dovecot)
    session.create("Trash")

    def move(source, numbers, target):
        session.select(source)
        assert session.xatom("MOVE", numbers, target)[0] == "OK"

    def taught():
        return [row["label"] for row in site.json("lessons", "--source", "spamd:ann", "--limit", 0)]

    move("Junk", "1", "Trash")
    move("INBOX", "1", "Junk")
    assert until(taught) == ["spam"], dovecot.log
    move("Junk", "1", "INBOX")
    until(lambda: taught() == ["ham"])
    for raw in mail.messages("spam", 50, 100):
        session.append("INBOX", None, None, raw.replace(b"sender", b"bulk"))
    with contextlib.closing(sqlite3.connect(site.state / "ledger.db")) as busy:
        busy.execute("BEGIN IMMEDIATE")
        move("INBOX", "2:*", "Junk")
    until(lambda: len(taught()) == 51)
    session.logout()


def test_learning_from_imap_reads_only_what_is_new(site, dovecot, tls, monkeypatch):
    dovecot.start()
    session = imap(dovecot)
    url = f"imaps://ann@127.0.0.1:{dovecot.port}/Old%20mail"
    flags = ["--ca-file", tls.ca_file, "--password-file", site.file("\ufeffsesame\r\n")]

    def add(start, count):
        session.create('"Old mail"')
        for raw in mail.messages("spam", count, start):
            session.append('"Old mail"', None, None, raw)
        result = site.json("learn", "spam", url, *flags)[0]
        return result["learned"].get("spam", 0), result["known"]

    assert [add(0, 25), add(0, 0), add(25, 2)] == [(25, 0), (0, 0), (2, 0)]
    assert session.status('"Old mail"', "(UNSEEN)")[1][0].endswith(b"(UNSEEN 27)")
    assert site.json("learn", "spam", url, "--all", *flags)[0]["known"] == 27
    session.delete('"Old mail"')
    assert add(26, 2) == (1, 1)  # a new folder of the same name is read from its start
    session.logout()

    assert "certificate verify failed" in site.error("learn", "spam", url, *flags[2:])
    assert "cannot read" in site.error("learn", "spam", url + "x", *flags)
    monkeypatch.setenv("MAILFILTER_IMAP_PASSWORD", "hunter2")
    assert "hunter2" not in site.error("learn", "spam", url, *flags[:2])
    assert "hunter2" not in site.error("learn", "spam", url.replace("ann", "ann:hunter2"))


def test_importing_an_imap_account_goes_by_its_special_use_flags(site, dovecot, tls):
    dovecot.start("namespace inbox {\n mailbox Müll {\n special_use = \\Junk\n }\n}\n")
    session, url = imap(dovecot), f"imaps://ann@127.0.0.1:{dovecot.port}"
    argv = ["import", url, "--ca-file", tls.ca_file, "--password-file", site.file("sesame")]
    folders = [
        ("INBOX", None),
        ("INBOX", "\\Deleted"),
        ("M&APw-ll", None),
        ("Trash", None),
        ("Work", None),
    ]
    for number, (folder, flags) in enumerate(folders * 2):
        session.create(folder)
        session.append(folder, flags, None, mail.message("ham", number))
    assert "would read 2 ham, 2 spam" in site.run(*argv, "--dry-run")
    assert site.json(*argv)[0]["learned"] == {"ham": 2, "spam": 2}
    session.append("INBOX", None, None, mail.HAM)
    (again,) = site.json(*argv, "--ham", "work")
    assert (again["learned"], again["known"]) == ({"ham": 3}, 0)
    assert session.status("INBOX", "(UNSEEN)")[1][0].endswith(b"(UNSEEN 5)")
    _, out, err = site.attempt("learn", "ham", *argv[1:])
    assert "3 already known; 2 skipped" in out and "(deleted)" in err
