"""The spamd protocol, with its real clients."""

import re
import socket
import subprocess
import zlib
from pathlib import Path

import mail
import pytest
from fronts import spamd
from harness import HOST, Client, free_port, listening, until
from mail import HAM, SPAM, SURE_SPAM
from programs import Instance, Postfix, edited, part, program


@pytest.fixture
def port(site):
    site.train()
    return site.serve(listen=None, upstream=None, spamd=f"{HOST}:0", subject_tag="[SPAM]").ports[
        "spamd"
    ]


def spamc(port, raw, *options):
    argv = [program("spamc"), "-x", "-d", HOST, "-p", str(port), "-s", "9000000", *options]
    done = subprocess.run(argv, input=raw, capture_output=True)
    return done.returncode, done.stdout


def test_spamc_checks(port):
    assert spamc(port, b"", "-K")[0] == 0
    (ham, low), (spam, high) = (spamc(port, raw, "-c") for raw in (HAM, SPAM))
    assert (ham, spam) == (0, 1) and float(low[:-5]) < 2 < 5 < float(high[:-5]) < 15
    assert high.endswith(b"/5.0\n")
    # Debian builds spamc without compression.
    assert spamd(port, "PROCESS", zlib.compress(HAM * 999), "Compress: zlib").endswith(HAM * 999)
    assert spamc(port, SURE_SPAM, "-y")[1] == b"MAILFILTER_SPAM,MAILFILTER_GTUBE"
    assert b"verdict is ham" in spamc(port, HAM, "-R")[1]
    assert spamc(port, HAM, "-r")[1] == b"" and b"verdict is spam" in spamc(port, SPAM, "-r")[1]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
@pytest.mark.parametrize("options", [[], ["--headers"]])
def test_spamc_gets_the_message_back_whole(port, newline, options):
    raw = (SPAM + b"\xff.\r\n" * 200_000).replace(b"\r\n", newline)
    first = b"From a@b Mon Jan  4 09:00:00 2027" + newline
    status, out = spamc(port, first + b"X-Spam-Flag: NO" + newline + raw, *options)
    added = out.removeprefix(first).removesuffix(raw.replace(b"Subject: ", b"Subject: [SPAM] "))
    assert status == 0 and re.fullmatch(rb"(X-[^\r\n]*%b)+" % newline, added)
    assert re.match(
        rb"X-Spam-Level: \*{5,}\s+X-Spam-Flag: YES\s+X-Spam-Status: Yes, score=\S+ required=5.0",
        added,
    )


def test_spamc_teaches_as_its_user(site, port):
    other = b"From: <new@example.net>\r\n\r\n" + mail.text("ham", 1).encode()
    assert b"successfully" in spamc(port, other, "-L", "spam", "-u", "ann@example.com")[1]
    until(lambda: site.lessons()["spam"] == 41)
    again = other + b" more"
    assert [spamc(port, again, "-c", "-u", x)[0] for x in ("ann@example.com", "bob")] == [1, 0]
    spamc(port, other, "-L", "forget", "-u", "bob")
    spamc(port, other, "-L", "forget", "-u", "ann@example.com")
    until(
        lambda: (
            site.lessons()["spam"] == 40 and not site.json("senders", "--user", "ann@example.com")
        )
    )


def test_who_may_teach(site):
    port = site.serve(spamd=f"{HOST}:0", spamd_teachers=[HOST]).ports["spamd"]
    fields = "Set: local", "Message-class: spam"
    assert spamd(port, "TELL", SPAM, *fields, source="127.0.0.2").startswith(b"SPAMD/1.1 77 ")
    assert spamd(port, "TELL", SPAM, "Set: local").startswith(b"SPAMD/1.1 76 ")
    assert spamd(port, "TELL", SPAM, "Set: remote") == b"SPAMD/1.1 0 EX_OK\r\n\r\n"
    assert b"DidSet: local" in spamd(port, "TELL", SPAM, *fields)


def test_a_verdict_and_its_points_always_agree(site, port):
    site.learn("spam", [HAM])
    site.run("allow", "sender0@example.org")
    assert b"True ; 5.0 / 5.0" in spamd(port, "CHECK", HAM)
    assert b"False ; 0.0 / 5.0" in spamd(port, "CHECK", mail.message("spam", 700))


@pytest.mark.parametrize(
    "request_",
    [
        b"GET / HTTP/1.0\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n",
        b"CHECK SPAMC/1.5\r\nContent-length: 9\r\n\r\nshort",
        b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\nnot zlib",
        b"CHECK SPAMC/1.5\r\nCompress: zlib\r\n\r\n" + zlib.compress(HAM)[:-9],
        b"CHECK SPAMC/1.5\r\n" + b"a" * 9000,
    ],
)
def test_a_bad_request_is_named(port, request_):
    with socket.create_connection((HOST, port)) as sock:
        sock.sendall(request_)
        sock.shutdown(socket.SHUT_WR)
        assert sock.recv(99).startswith(b"SPAMD/1.1 76 ")


def test_a_compressed_bomb_is_too_large(site):
    port = site.serve(spamd=f"{HOST}:0", limits={"message_size": 100_000}).ports["spamd"]
    bomb = zlib.compress(bytes(50_000_000))
    assert spamd(port, "PROCESS", bomb, "Compress: zlib").startswith(b"SPAMD/1.1 65 ")
    assert b"Spam: False ; 0.0" in spamd(port, "CHECK", bomb, "Compress: zlib")


def test_exim(site, port):
    exim = part("unpacked") / "usr/sbin/exim4"
    with Instance() as place:
        root = place.root
        (root / "conf").write_text(
            f"keep_environment =\nprimary_hostname = mx.example.com\nexim_user = nobody\n"
            f"exim_group = nogroup\nspool_directory = {place.folder('spool', 'nobody')}\n"
            f"log_file_path = {root}/spool/%s\nspamd_address = {HOST} {port}\nacl_smtp_rcpt = accept\n"
            f"acl_smtp_data = data\nbegin acl\ndata:\n{edited('config/exim/acl.conf', {})}"
            "  deny spam = nobody\n    message = points $spam_score_int\n  accept\n"
        )
        # Debian's build insists on its own user, which we would rather not add to the machine.
        for name, line in (
            ("passwd", "Debian-exim:x:65533:65533::/:"),
            ("group", "Debian-exim:x:65533:"),
        ):
            (root / name).write_text(f"{Path('/etc', name).read_text()}{line}\n")
        mounts = f'mount --bind {root}/passwd /etc/passwd; mount --bind {root}/group /etc/group; exec "$@"'

        def through(raw):
            session = b"EHLO a\r\nMAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.com>\r\nDATA\r\n"
            argv = [
                "unshare",
                "-m",
                "sh",
                "-c",
                mounts,
                "-",
                exim,
                "-C",
                root / "conf",
                "-bh",
                "192.0.2.7",
            ]
            done = subprocess.run(argv, input=session + raw + b".\r\nQUIT\r\n", capture_output=True)
            assert done.returncode == 0, done.stderr
            return done.stdout

        assert b"250 OK id=" in through(HAM) and re.search(rb"550 points \d{2,3}\r", through(SPAM))
    latest = until(lambda: site.json("recent", "--verdict", "spam"))[0]
    envelope = latest["client"], latest["sender"], latest["recipients"]
    assert envelope == ("192.0.2.7", "a@example.org", ["b@example.com"])


def test_spamass_milter(port, upstream):
    program("spamc")
    front, between = free_port(), free_port()
    argv = [
        part("unpacked") / "usr/sbin/spamass-milter",
        "-p",
        f"inet:{between}@{HOST}",
        "-r",
        "100",
    ]
    main = f"relay_domains = example.com\nsmtpd_milters = inet:{HOST}:{between}\n"
    with Postfix(f"{HOST}:{front} inet n - n - - smtpd\n", upstream.port, front, main) as postfix:
        postfix.launch([*argv, "--", "-d", HOST, "-p", str(port)], lambda: listening(between), 9)
        client = Client(front, source="127.0.0.2")
        assert [client.send(raw)[:3] for raw in (HAM, SPAM, SURE_SPAM)] == ["250", "250", "550"]
        until(lambda: len(upstream.messages) == 2)
    ham, spam = sorted(upstream.messages, key=lambda raw: b"X-Spam-Flag: YES" in raw)
    assert b"X-Spam-Status: No" in ham and b"Subject: [SPAM]" in spam
    assert spam.endswith(SPAM.partition(b"\r\n\r\n")[2])


def test_no_name_of_a_user_holds_up_the_reports_of_others(any_site):
    port = any_site.serve(spamd="127.0.0.1:0").ports["spamd"]
    for user, raw in zip(("a\0b", "b" * 5000, "zed"), mail.messages("spam", 3), strict=True):
        spamd(port, "TELL", raw, "Message-class: spam", "Set: local", f"User: {user}@example.com")
    until(lambda: any_site.lessons() == {"spam": 3})
