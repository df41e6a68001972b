"""The recipes in config/, against the real Postfix and Dovecot.

127.0.0.2 plays an outside client, and the fake upstream stands for wherever Postfix delivers.
"""

import imaplib
import re
import shutil
import ssl
import subprocess

import dkim
import mail
import pytest
from harness import ROOT, Client, free_port, until
from mail import HAM, SPAM, SURE_SPAM
from programs import GROUP, Dovecot, OpenDKIM, Postfix, PublicCopy, edited, group_id, program

OUTSIDE = "127.0.0.2"


class Ports(dict):
    def __init__(self):
        self.front, self.filter, self.back = free_port(), free_port(), free_port()
        super().__init__(
            {
                "smtp inet n": f"127.0.0.1:{self.front} inet n",
                ":10025": f":{self.filter}",
                ":10026": f":{self.back}",
                '["0.0.0.0:25", "[::]:25"]': f"127.0.0.1:{self.front}",
            }
        )


def serve_recipe(site, recipe, replacements, extra=""):
    text = edited(f"config/{recipe}/mailfilter.yaml", replacements)
    site.config.write_text(f"{text}state: {site.state}\n{extra}")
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


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [("before-queue", {}), ("before-queue", {"pass_client: xclient": ""}), ("after-queue", {})],
    ids=["before-queue", "before-queue with the config of 0.1.0", "after-queue"],
)
def test_opendkim_signs_our_own_mail_and_checks_an_outsiders(site, upstream, recipe, changes):
    ports, master = Ports(), f"config/{recipe}/master.cf"
    with OpenDKIM() as milter:
        main = f"relay_domains = example.com\nsmtpd_milters = inet:127.0.0.1:{milter.port}\n"
        with Postfix(edited(master, ports), upstream.port, ports.front, main):
            serve_recipe(site, recipe, ports | changes)

            def through(source, raw, to="b@example.com"):
                upstream.deliveries.clear()
                assert Client(ports.front, source=source).send(raw, to=[to]).startswith("250")
                return queued(upstream, 1)[0].data

            ours = b"From: boss@example.com\r\nSubject: pay\r\n\r\nnow\r\n"
            forged = through(OUTSIDE, ours)
            assert b"DKIM-Signature" not in forged and b"dkim=none" in forged
            sent = through("127.0.0.1", ours, to="u@outside.example")
            assert dkim.verify(sent, dnsfunc=lambda *_, **__: milter.record)
            signed = dkim.sign(HAM, b"s", b"example.org", milter.key) + HAM
            assert b"dkim=pass" in through(OUTSIDE, signed)


def test_doctor_fails_when_before_queue_cannot_name_the_client(site, upstream):
    upstream.extensions.append("XFORWARD NAME ADDR")
    site.configure(mode="before-queue")
    status, out, _ = site.attempt("doctor")
    assert status == 1 and "would sign forgeries" in out


@pytest.fixture
def dovecot(tls):
    with Dovecot(tls.pem) as instance:
        instance.context = ssl.create_default_context(cafile=tls.ca_file)
        yield instance


def imap(dovecot, user="ann"):
    session = imaplib.IMAP4_SSL("127.0.0.1", dovecot.port, ssl_context=dovecot.context)
    session.login(user, "sesame")
    return session


def test_in_front_of_dovecot(site, upstream, dovecot):
    site.state = dovecot.folder("state")
    shutil.chown(site.state, group=group_id())
    site.state.chmod(0o2770)
    site.configure(state=str(site.state))
    site.train()
    scripts, ports = dovecot.folder("scripts"), Ports()
    public = dovecot.enter_context(PublicCopy())
    changes = ports | {
        "/etc/dovecot/mailfilter": scripts,
        "/run/dovecot": dovecot.root / "run",
        "/opt/mailfilter/bin/mailfilter": f"{public.command} --state {site.state}",
        "= mailfilter": f"= {GROUP}",
    }
    for file in [*(ROOT / "config/lmtp").glob("*.sieve"), ROOT / "config/lmtp/learn"]:
        (scripts / file.name).write_text(edited(file, changes))
        shutil.copymode(file, scripts / file.name)
    dovecot.start(edited("config/lmtp/dovecot.conf", changes))
    subprocess.run([program("sievec"), "-c", dovecot.root / "dovecot.conf", scripts], check=True)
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
        for raw in (HAM, SPAM):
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

    def move(source, number, target):
        session.select(source)
        assert session.xatom("MOVE", number, target)[0] == "OK"
        return [row["label"] for row in site.json("lessons", "--source", "dovecot:ann")]

    assert move("Junk", "1", "Trash") == [], dovecot.log
    assert move("INBOX", "1", "Junk") == ["spam"], dovecot.log
    assert site.classify(HAM)[0]["verdict"] == "spam"
    assert move("Junk", "1", "INBOX") == ["ham"]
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
