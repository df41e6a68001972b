"""Who may connect and how: relay control, TLS, PROXY, XFORWARD, IPv6, Unix sockets and LMTP."""

import socket
import ssl
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import Client
from mail import HAM, SURE_SPAM
from programs import program, require

from mailfilter import config as configuration
from mailfilter.relay.upstream import tls_context

PROXY_V1 = b"PROXY TCP4 192.0.2.7 192.0.2.1 4000 25\r\n"
PROXY_V2 = b"\r\n\r\n\0\r\nQUIT\n\x21\x11" + struct.pack(
    "!H8B2H", 12, 192, 0, 2, 7, 192, 0, 2, 1, 4000, 25
)


@pytest.mark.parametrize(
    "settings",
    [{"listen": "0.0.0.0:0"}, {"listen": "[::]:0"}, {"mode": "mx"}, {"balancers": ["127.0.0.1"]}],
)
def test_it_will_not_start_as_an_open_relay(site, settings):
    site.configure(**settings)
    assert "open relay" in site.error("serve")


def test_only_plain_addresses_in_our_domains_are_taken(site, upstream):
    client = site.serve(domains=["example.com", ".example.net", "faß.example"]).client()
    client.say("MAIL FROM:<a@example.org>")
    refused = [
        "u@outside.example", "u%outside.example@example.com", "outside.example!u@example.com",
        '"u@outside.example"@example.com', "@example.com:u@outside.example", "u",
        "u@example.com.outside.example", "u@notexample.net",
        "u@outside.example,.example.net", "u@sub.example.com", "u@[127.0.0.1]", "u@fass.example",
    ]  # fmt: skip
    for address in refused:
        assert client.say(f"RCPT TO:<{address}>").startswith("554"), address
    assert not any(command.startswith(b"RCPT") for command in upstream.commands)
    for address in ("U@Example.COM", "u@a.example.net", "postmaster", "u@xn--fa-hia.example"):
        assert client.say(f"RCPT TO:<{address}>").startswith("250"), address


@pytest.mark.parametrize("header", [PROXY_V1, PROXY_V2])
def test_starttls_keeps_the_proxy_data_and_drops_what_was_sent_ahead(site, upstream, tls, header):
    daemon = site.serve(
        tls_certificate=str(tls.pem), balancers=["127.0.0.1"], domains=["example.com"]
    )
    client = daemon.client(first=header)
    assert "STARTTLS" in client.offers and "XFORWARD" not in client.offers
    assert client.say("STARTTLS\r\nEHLO injected.example").startswith("220")
    client.start_tls(ssl.create_default_context(cafile=tls.ca_file))
    assert client.say("MAIL FROM:<a@b>").startswith("503")
    offers = client.say("EHLO again.example")
    assert "STARTTLS" not in offers and "AUTH" not in offers
    assert client.send(HAM + b"x" * 1_000_000 + b"\r\n").startswith("250")
    assert b"from again.example ([192.0.2.7])" in upstream.messages[0]
    assert b"with ESMTPS" in upstream.messages[0]


def test_a_failed_handshake_or_proxy_header_ends_only_that_session(site, tls):
    daemon = site.serve(
        tls_certificate=str(tls.pem), balancers=["127.0.0.2"], domains=["example.com"]
    )
    client = daemon.client()
    client.say("STARTTLS")
    assert not client.say("no handshake").startswith("2")
    assert daemon.client(source="127.0.0.2", first=b"EHLO there\r\n").greeting == ""
    assert daemon.client().say(PROXY_V1.strip()).startswith("500")  # not from a balancer
    assert daemon.send(HAM).startswith("250")
    assert "error" not in daemon.log


def test_xforward_is_taken_from_trusted_peers_for_one_message_and_passed_on(site, upstream):
    upstream.extensions.append("XFORWARD NAME ADDR HELO")
    daemon = site.serve(trusted_peers=["127.0.0.1"])
    stranger = daemon.client(source="127.0.0.2")
    assert "XFORWARD" not in stranger.offers
    assert stranger.say("XFORWARD ADDR=192.0.2.7").startswith("550")
    client = daemon.client()
    assert client.say("XFORWARD ADDR=nonsense").startswith("501")
    client.say("XFORWARD ADDR=IPv6:2001:db8::7 NAME=[UNAVAILABLE]")
    client.say("XFORWARD HELO=a+0D+0ARSET")
    client.send(HAM)
    client.send(HAM)
    passed = [line for line in upstream.commands if line.startswith(b"XFORWARD")]
    assert passed == [b"XFORWARD HELO=a__RSET NAME=[UNAVAILABLE] ADDR=IPV6:2001:db8::7"]
    assert b"[IPv6:2001:db8::7]" in upstream.messages[0] and b"[127.0.0.1]" in upstream.messages[1]


@pytest.mark.parametrize("offered", [False, True])
def test_mail_is_deferred_when_the_client_cannot_be_passed_on(site, upstream, offered):
    upstream.extensions += ["XCLIENT NAME ADDR"] * offered
    upstream.script["XCLIENT"] = "550 no"
    daemon = site.serve(mode="mx", pass_client="xclient", domains=["example.com"])
    assert daemon.send(HAM).startswith("451")
    assert "XCLIENT" in daemon.log and not upstream.messages


def test_a_connection_that_speaks_for_one_client_is_not_lent_to_another(site, upstream):
    daemon = site.serve(mode="mx", domains=["example.com"])
    clients = [daemon.client(source=f"127.0.0.{n}") for n in (2, 3)]
    for client in clients * 2:
        assert client.send(HAM).startswith("250"), daemon.log
    passed = {line.split()[2] for line in upstream.commands if line.startswith(b"PROXY")}
    assert sorted(passed) == [b"127.0.0.2", b"127.0.0.3"]


@pytest.mark.parametrize("fault", [None, "unknown authority", "wrong name", "no STARTTLS"])
def test_tls_to_the_upstream_is_verified(site, upstream, tls, fault):
    upstream.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.issue_cert("other.example" if fault == "wrong name" else "127.0.0.1").configure_cert(
        upstream.tls
    )
    upstream.extensions += ["STARTTLS"] * (fault != "no STARTTLS")
    ca_file = None if fault == "unknown authority" else str(tls.ca_file)
    reply = site.serve(upstream_tls=True, upstream_ca_file=ca_file).send(HAM)
    assert (reply[:3], len(upstream.messages)) == (("451", 0) if fault else ("250", 1))


def test_tls_is_the_default_for_a_remote_upstream_only():
    assert tls_context(configuration.load(None, upstream="smtp://mail.example.com:25"))
    assert not tls_context(configuration.load(None, upstream="smtp://[::1]:25"))


def test_ipv6(site, upstream):
    with socket.socket(socket.AF_INET6) as probe:
        try:
            probe.bind(("::1", 0))
        except OSError:
            require(False, "this machine has no IPv6 loopback")
    assert Client(("::1", site.serve(listen="[::1]:0").port)).send(HAM).startswith("250")
    assert b"([IPv6:::1])" in upstream.messages[0]


def test_unix_sockets_on_both_sides_outlive_their_workers(new_site, upstream):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        path = Path(folder, "s")
        new_site().serve(listen=f"unix:{path}").kill()
        inner = new_site().serve(listen=f"unix:{path}")
        inner.reload()
        assert new_site().serve(upstream=f"smtp://{path}").send(HAM).startswith("250")
    assert upstream.messages[0].count(b"(mailfilter)") == 2
    assert upstream.messages[0].count(b"X-Mailfilter-Id") == 1


def test_lmtp_answers_for_each_recipient_and_never_refuses_spam(site, upstream):
    upstream.script = {".RCPT TO:<full": "452 4.2.2 full", "RCPT TO:<no": "550 5.1.1 who?"}
    daemon = site.serve(mode="lmtp", upstream=upstream.url.replace("smtp", "lmtp"), reject_above=1)
    client = daemon.client(hello="LHLO client.example")
    client.say("MAIL FROM:<a@example.org>")
    assert [client.say(f"RCPT TO:<{r}@b>")[:3] for r in ("a", "no", "full", "c")] == [
        "250",
        "550",
        "250",
        "250",
    ]
    client.say("DATA")
    assert [client.say(SURE_SPAM + b".")[:3], client.reply()[:3], client.reply()[:3]] == [
        "250",
        "452",
        "250",
    ]
    assert all(message.startswith(b"X-Spam-Flag: YES") for message in upstream.messages)

    upstream.script = {".RCPT TO:<c": "cut"}
    assert [client.send(HAM, to=["a@b", "c@b"])[:3], client.reply()[:3]] == ["250", "451"]
    upstream.script = {"DATA": "cut"}
    assert [client.send(HAM, to=["a@b", "c@b"])[:3], client.reply()[:3]] == ["451", "451"]


def test_smtp_to_lmtp_takes_one_recipient_at_a_time(site, upstream):
    client = site.serve(upstream=upstream.url.replace("smtp", "lmtp")).client()
    assert client.begin(to=["a@b", "c@d"]).startswith("452")
    client.say("DATA")
    assert client.say(HAM + b".").startswith("250")
    assert upstream.deliveries[0].rcpts == [b"RCPT TO:<a@b>"]


def test_a_proxy_header_that_says_local_names_no_client(site, upstream):
    daemon = site.serve(balancers=["127.0.0.1"], domains=["example.com"])
    addresses = bytes([192, 0, 2, 7, 192, 0, 2, 1, 1, 1, 0, 25])
    header = b"\r\n\r\n\0\r\nQUIT\n\x20\x11\0\x0c" + addresses
    assert daemon.client(first=header).send(HAM).startswith("250")
    assert b"192.0.2.7" not in upstream.messages[0]


def test_a_plain_openssl_authority_is_accepted_where_python_is_strict(
    tmp_path, monkeypatch, site, upstream
):
    def openssl(words):
        subprocess.run(
            [program("openssl"), *words.split()], cwd=tmp_path, check=True, capture_output=True
        )

    def strict(*arguments, **options):  # as from Python 3.13 on
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    key = "req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    openssl(f"{key} -x509 -subj /CN=authority -keyout ca.key -out ca.pem")
    openssl(f"{key} -subj /CN=mx -addext subjectAltName=IP:127.0.0.1 -keyout mx.key -out mx.csr")
    openssl("x509 -req -in mx.csr -CA ca.pem -CAkey ca.key -copy_extensions copy -out mx.pem")
    upstream.tls, usual = (
        ssl.create_default_context(ssl.Purpose.CLIENT_AUTH),
        ssl.create_default_context,
    )
    upstream.tls.load_cert_chain(tmp_path / "mx.pem", tmp_path / "mx.key")
    upstream.extensions.append("STARTTLS")
    monkeypatch.setattr(ssl, "create_default_context", strict)
    site.configure(upstream_tls=True, upstream_ca_file=str(tmp_path / "ca.pem"))
    assert f"{upstream.url} offers" in site.attempt("doctor").out
