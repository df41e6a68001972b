"""The relay, over real sockets: what arrives upstream, and what the client is told."""

import re
import socket
import time

import dkim
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import Upstream, free_port, id_in, stuffed, until, without_stamp
from mail import HAM, SPAM, SURE_SPAM

AWKWARD = {
    "dots": b"Subject: a\r\n\r\n.\r\n..\r\n.x\r\n.\r\n",
    "form feed and trailing spaces": b"Subject: a \r\n\r\n\x0c\r\nb  \t\r\n\r\n\r\n",
    "value on the next line": b'Subject:\r\n on the next line\r\nTo: "\r\n\r\nb\r\n',
    "broken fields": b"Message-ID: <[abc=@example.com]>\r\nContent-Type: text/plain; name*\r\n\r\n",
    "raw cp1251": b"From: \xc8\xe2\xe0\xed <i@example.org>\r\n\r\n\xff\x00\rb\r\n",
    "long line": b"Subject: a\r\n\r\n" + b"x" * 100_000 + b"\r\n",
    "empty": b"",
    "no header": b".just text\r\n",
    "no body": b"Subject: a\r\n",
    "spooled": b"Subject: a\r\n\r\n" + b".\r\n..a line\r\n" * 300_000,
    "spooled without a header": b"a line\r\n" * 500_000,
}


def test_messages_arrive_byte_for_byte_and_scored(site, upstream):
    site.train()
    client = site.serve().client()
    for name, message in AWKWARD.items():
        assert client.send(message).startswith("250"), name
        assert without_stamp(upstream.messages[-1]) == message, name
        assert re.search(rb"verdict=(ham|unsure|spam)", upstream.messages[-1]), name


def test_one_id_is_in_the_reply_the_header_and_the_log(site, upstream):
    daemon = site.serve()
    reply = daemon.send(HAM)
    assert reply.startswith("250 2.0.0 queued as Q1")
    assert f"X-Mailfilter-Id: {id_in(reply)}\r\n".encode() in upstream.messages[0]
    (line,) = [line for line in daemon.log.splitlines() if id_in(reply) in line]
    assert line.startswith(id_in(reply)) and line.endswith("reply=250 action=delivered")


@pytest.mark.parametrize(
    ("mail", "rcpt"),
    [
        (b"MAIL FROM:<>", b"RCPT TO:<Postmaster>"),
        ("MAIL FROM:<jörg@example.org> SMTPUTF8".encode(), "RCPT TO:<é@example.com>".encode()),
        (b'MAIL FROM:<"a > b"@example.org>', b"RCPT TO:<=?utf-8?q?a=0D=0Ab?=@example.com>"),
        (
            b"MAIL FROM:<a@example.org> RET=HDRS ENVID=" + b"e" * 600 + b" AUTH=<> BODY=8BITMIME",
            b"RCPT TO:<b@example.com> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;b@example.com",
        ),
        (b"MAIL FROM: a@example.org", b"RCPT TO: <\xe9@example.com>"),
    ],
)
def test_the_envelope_goes_upstream_as_written(site, upstream, mail, rcpt):
    client = site.serve().client()
    assert [client.say(line)[:3] for line in (mail, rcpt, "DATA", ".")] == [
        "250",
        "250",
        "354",
        "250",
    ]
    assert (upstream.deliveries[0].mail, upstream.deliveries[0].rcpts) == (mail, [rcpt])


def test_control_characters_in_an_address_are_refused(site, upstream):
    client = site.serve().client()
    for line in (
        b"MAIL FROM:<a\rRSET@b>",
        b"MAIL FROM:<a@b> X=\x00",
        b"MAIL FROM:<a@b>" + b" AUTH=<>" * 400 + b" <",
    ):
        assert client.say(line).startswith("501")
    assert not any(command.startswith(b"MAIL") for command in upstream.commands)


def test_the_upstreams_refusals_come_back_whole(site, upstream):
    upstream.script = {
        "RCPT TO:<nobody": "550-5.1.1 no such user\r\n550 5.1.1 really",
        ".": "554-5.7.0 not this\r\n554 5.7.0 one",
    }
    client = site.serve().client()
    client.say("MAIL FROM:<a@example.org>")
    assert client.say("RCPT TO:<nobody@example.com>") == upstream.script["RCPT TO:<nobody"]
    assert client.say("DATA").startswith("503")
    client.say("RSET")
    assert client.send(HAM).startswith(upstream.script["."])
    del upstream.script["."]
    assert client.send(HAM).startswith("250")


@pytest.mark.parametrize("end", [b"\n.\n", b"\n.\r\n", b"\r\n.\n", b"\r\n.\r\r\n", b"\r.\r"])
def test_nothing_in_the_data_runs_as_a_command(site, upstream, end):
    client = site.serve().client()
    client.begin()
    smuggled = b"MAIL FROM:<evil@example.org>\r\nRCPT TO:<b@example.com>\r\nDATA\r\n\r\nevil"
    assert client.say(b"Subject: a\r\n\r\nb" + end + smuggled + b"\r\n.").startswith("250")
    (message,) = upstream.messages
    assert smuggled in message and not re.search(rb"(?<!\r)\n", message)


def test_forged_copies_of_our_fields_are_removed(site, upstream):
    kept = [b"From: a@example.org\r\n", b"X-Spammer: a\r\n", b"\r\nX-Spam-Flag: body\r\n"]
    forged = [
        b"x-spam-FLAG: NO\r\nX-Spam: Yes\r\nX-Spam-Level: ***\r\nX-Spamd-Bar: +\r\n",
        b"X-Spam-Status : No,\r\n\tscore=-9\r\n",
        b"X-Mailfilter-Id:1\r\n",
    ]
    site.serve().send(b"".join(f + k for f, k in zip(forged, kept, strict=True)))
    assert without_stamp(upstream.messages[0]) == b"".join(kept)


def test_a_dkim_signature_still_verifies(site, upstream):
    key = rsa.generate_private_key(65537, 2048)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    record = b"v=DKIM1; p=" + b"".join(public.splitlines()[1:-1])
    message = b"Cc:\r\n c@example.com\r\n" + SURE_SPAM + b".\r\n..\r\n\x0c trailing  \r\n"
    signature = dkim.sign(message, b"s", b"example.org", private, canonicalize=(b"simple",) * 2)
    site.serve().send(signature + message)
    assert upstream.messages[0].startswith(b"X-Spam-Flag: YES")
    assert dkim.verify(upstream.messages[0], dnsfunc=lambda *_, **__: record)
    assert not dkim.verify(upstream.messages[0] + b"x", dnsfunc=lambda *_, **__: record)


def test_pipelined_messages_from_a_client_that_has_closed_its_half(site, upstream):
    client = site.serve().client()
    assert "PIPELINING" in client.offers and "AUTH" not in client.offers
    envelope = b"MAIL FROM:<a@example.org>\r\nRCPT TO:<b@example.com>\r\nDATA\r\n"
    client.socket.sendall(envelope + stuffed(HAM) + envelope + stuffed(SPAM) + b"QUIT\r\n")
    client.socket.shutdown(socket.SHUT_WR)
    assert [client.reply()[:3] for _ in range(9)] == ["250", "250", "354", "250"] * 2 + ["221"]
    assert list(map(without_stamp, upstream.messages)) == [HAM, SPAM]
    assert upstream.opened == 1


def test_a_cut_message_never_gets_its_dot(site, upstream):
    client = site.serve().client()
    client.begin()
    client.socket.sendall(HAM)
    client.close()
    until(lambda: b"QUIT" in upstream.commands)
    assert b"DATA" not in upstream.commands


def test_a_client_that_leaves_after_its_dot_does_not_cut_the_relay(site, upstream):
    upstream.script["DATA"] = lambda: time.sleep(0.3)
    daemon = site.serve()
    client = daemon.client()
    client.begin()
    client.socket.sendall(stuffed(AWKWARD["spooled"]))
    client.close()
    assert without_stamp(until(lambda: upstream.messages)[0]) == AWKWARD["spooled"]
    until(lambda: "action=delivered" in daemon.log)


@pytest.mark.parametrize("fault", ["cut", "silence", "this is not SMTP", "421 going down"])
def test_a_failure_at_any_step_defers_and_the_next_message_passes(site, upstream, fault):
    daemon = site.serve(limits={"upstream_timeout": 0.2, "delivery_timeout": 0.2})
    for step in ("connect", "EHLO", "MAIL", "RCPT", "DATA", "."):
        upstream.script = {step: fault}
        assert daemon.send(HAM)[0] == "4", step
    assert not upstream.messages
    upstream.script = {}
    until(lambda: daemon.send(HAM).startswith("250"))


def test_a_slow_upstream_is_waited_for(site, upstream):
    upstream.script = dict.fromkeys(["connect", "MAIL", "RCPT", "."], lambda: time.sleep(0.6))
    assert site.serve(limits={"idle_timeout": 0.3}).send(HAM).startswith("250")


def test_with_the_upstream_down_every_pipelined_command_is_deferred(site):
    port = free_port()
    daemon = site.serve(upstream=f"smtp://127.0.0.1:{port}")
    client = daemon.client()
    assert "SMTPUTF8" in client.offers  # or the sender would bounce such mail
    client.socket.sendall(b"MAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nDATA\r\n")
    replies = [client.reply() for _ in range(3)]
    assert all(reply.startswith("451") and "refused" not in reply for reply in replies)
    assert "Connection refused" in daemon.log
    late = Upstream(port)
    assert client.send(HAM).startswith("250")
    late.stop()


@pytest.mark.parametrize("how", ["closed", "cut on use", "421 on use"])
def test_a_kept_connection_that_has_gone_is_replaced(site, upstream, how):
    client = site.serve().client()
    client.send(HAM)
    if how == "closed":
        upstream.drop_connections()
    else:
        faults = ["cut" if "cut" in how else "421 timeout"]
        upstream.script["MAIL"] = lambda: faults and faults.pop()
    assert client.send(SPAM).startswith("250")
    assert len(upstream.messages) == 2


def test_a_250_out_of_turn_is_not_taken_for_the_dots(site, upstream):
    upstream.script = {"DATA": "354 go\r\n250 too early", ".": "554 no"}
    assert site.serve().send(HAM).startswith("451")


def test_only_the_upstreams_extensions_are_offered(site, upstream):
    upstream.extensions = ["8BITMIME", "SIZE 100000", "AUTH PLAIN", "CHUNKING"]
    offers = [line[4:] for line in site.serve().client().offers.split("\r\n")[1:]]
    assert offers == ["PIPELINING", "SIZE 98976", "8BITMIME", "XFORWARD NAME ADDR PORT PROTO HELO"]


def test_size_is_dropped_for_an_upstream_that_refuses_it(site, upstream):
    upstream.extensions, upstream.script = [], {"MAIL FROM:<a@b> SIZE": "555 what?"}
    assert site.serve().client().say("MAIL FROM:<a@b> SIZE=10").startswith("250")
    assert b"MAIL FROM:<a@b>" in upstream.commands


def test_an_extension_that_the_upstream_withdraws_defers(site, upstream):
    client = site.serve().client()
    upstream.extensions, upstream.script = [], {"MAIL": "555 what?"}
    upstream.drop_connections()
    assert client.say("MAIL FROM:<a@b> SMTPUTF8").startswith("451")
    upstream.script = {"RCPT": "555 what?"}
    client.say("MAIL FROM:<a@b>")
    assert client.say("RCPT TO:<c@d> ORCPT=rfc822;c@d").startswith("451")


def test_limits_of_size_recipients_hops_and_header(site, upstream):
    client = site.serve(limits={"message_size": 4_000_000, "recipients": 2, "hops": 3}).client()
    assert client.say("MAIL FROM:<a@b> SIZE=4000001").startswith("552")
    assert client.send(b"x" * 4_000_000 + b"\r\n").startswith("552")
    assert client.send(b"Received: by x\r\n" * 4 + HAM).startswith("554 5.4.6")
    assert client.send(b"X-A: b\r\n" * 400_000 + HAM).startswith("552")
    assert client.send(HAM, to=["a@b", "c@d", "e@f"]).startswith("452")
    assert not upstream.messages
    client.say("RSET")
    assert client.send(b"Received: by x\r\n" * 3 + HAM).startswith("250")


def test_idle_and_dripping_clients_get_421(site):
    daemon = site.serve(limits={"idle_timeout": 0.5, "data_timeout": 1})
    idle, dripping = daemon.client(), daemon.client()
    dripping.begin()
    dripping.socket.settimeout(0.1)

    def drip():
        try:
            return dripping.socket.recv(100)
        except TimeoutError:
            dripping.socket.sendall(b"x")

    assert until(drip).startswith(b"421")
    assert idle.reply().startswith("421")


def test_the_longest_idle_client_makes_room(site):
    daemon = site.serve(limits={"connections": 3})
    idlers = [daemon.client() for _ in range(3)]
    assert daemon.send(HAM).startswith("250")
    assert idlers[0].reply().startswith("421")
    assert idlers[1].say("NOOP").startswith("250")


def test_one_address_cannot_take_every_connection(site):
    daemon = site.serve(trusted_peers=[], limits={"connections_per_client": 2})
    clients = [daemon.client(source="127.0.0.2") for _ in range(3)]
    assert [client.greeting[:3] for client in clients] == ["220", "220", "421"]
    assert daemon.send(HAM).startswith("250")
    clients[0].close()
    until(lambda: daemon.client(source="127.0.0.2").greeting.startswith("220"))


@pytest.mark.parametrize("line", [b"", b"EHLO again", b"NOOP"])
def test_a_client_that_never_sends_a_message_is_sent_away(site, line):
    client = site.serve(limits={"recipients": 1}).client()
    client.socket.sendall((line + b"\r\n") * 200)
    assert client.file.read().endswith(b"421 4.7.0 Too many commands without a message\r\n")


def test_commands_out_of_order(site):
    client = site.serve().client(hello=None)
    conversation = {
        "MAIL FROM:<a@b>": "503", "LHLO x": "500", "EHLO": "501", "HELO x": "250",
        "RCPT TO:<a@b>": "503", "DATA": "503", "AUTH PLAIN": "500", "STARTTLS": "502",
        "NOOP " + "x" * 5000: "500", "MAIL FROM:<b@c>": "250", "MAIL FROM:<c@d>": "503",
        "VRFY a": "252", "QUIT": "221",
    }  # fmt: skip
    assert {line: client.say(line)[:3] for line in conversation} == conversation


def test_text_from_mail_stays_one_field_in_headers_and_the_log(site, upstream):
    daemon = site.serve()
    client = daemon.client(hello="EHLO a\rX-Spam-Flag: NO (é)")
    client.send(HAM, sender='"x action=rejected\u202e"@example.org')
    assert upstream.messages[0].isascii() and b"\rX-Spam-Flag" not in upstream.messages[0]
    line = daemon.log.splitlines()[-1]
    assert line.isascii() and [f for f in line.split() if f.startswith("action=")] == [
        "action=delivered"
    ]
