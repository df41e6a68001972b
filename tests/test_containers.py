"""Words inside attachments, and attachments that are made to break their parser."""

import binascii
import os
import signal
import struct
import time
from pathlib import Path

import compressed_rtf
import mail
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import pkcs7
from harness import until, without_stamp
from packing import PADDING, UTF8, WORDS, file, html, multipart, part, pdf, printed, text_of

from mailfilter.mail import sandbox
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.mail.sandbox import Sandbox


def tnef(*attributes):
    data = b"\x78\x9f\x3e\x22\1\0"
    for level, name, value in attributes:
        data += struct.pack("<BII", level, name, len(value)) + value
        data += struct.pack("<H", sum(value) & 0xFFFF)
    return file(data, b"winmail.dat", b"application/ms-tnef")


def mapi(name, value):
    padded = value + bytes(-len(value) % 4)
    return 1, 0x69003, struct.pack("<IHHII", 1, 0x102, name, 1, len(value)) + padded


def uuencoded(data):
    lines = b"".join(
        binascii.b2a_uu(data[at : at + 45], backtick=True) for at in range(0, len(data), 45)
    )
    return b"begin 644 a\n%b`\nend\n" % lines


PAGE = f"<html><meta charset=utf-8><p>{WORDS}<p hidden>{PADDING}".encode()
RTF = rb"{\rtf1\ansi{\fonttbl{\f0 Arial;}}\f0 Cheap pills for Zo\'eb, shipped free today!\par}"
CALENDAR = (
    'BEGIN:VCALENDAR\r\nBEGIN:VEVENT\r\nUID:123\r\nSUMMARY;ALTREP="cid:a":Cheap pills\r\n'
    "DESCRIPTION:for Zoë\\, ship\r\n ped\\nfree today!\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n"
).encode()
CONTAINERS = {
    "HTML by its name": file(UTF8, b"a.HTM"),
    "HTML by its content": file(b"\xef\xbb\xbf\n<!DOCTYPE html>" + PAGE, b"a.pdf", b"image/png"),
    "HTML as UTF-16": file(PAGE.decode().encode("utf-16")),
    "HTML that calls itself text": file(PAGE, b"a.html", b"text/plain"),
    "SVG": file(b"<?xml version='1.0'?><svg><script>a()</script><text>%b</text></svg>" % UTF8),
    "a PDF": file(printed(WORDS), b"a.pdf", b"application/pdf"),
    "a PDF by another name": file(printed(WORDS), b"a.txt", b"text/plain"),
    "an invitation": part(CALENDAR, b"text/calendar; charset=utf-8"),
    "an invitation as a file": file(CALENDAR, b"a.ics"),
    "TNEF text": tnef((1, 0x2800C, WORDS.encode("cp1252"))),
    "TNEF HTML": tnef(mapi(0x1013, PAGE)),
    "TNEF RTF": tnef(mapi(0x1009, compressed_rtf.compress(RTF))),
    "a PDF in TNEF": tnef(
        (2, 0x69002, bytes(14)), (2, 0x18010, b"a.pdf\0"), (2, 0x6800F, printed(WORDS))
    ),
    "uuencode": part(uuencoded(UTF8), encoding=b"x-uuencode"),
    "a uuencoded page": part(uuencoded(PAGE).replace(b"644 a", b"644  ")),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_words_in_a_container_are_read(name):
    assert text_of(multipart(part(b""), CONTAINERS[name])) == text_of(CONTAINERS[name]) == WORDS


def test_opaque_smime_is_read_and_encrypted_is_not(tls):
    pem = tls.pem.read_bytes()
    signer = x509.load_pem_x509_certificate(pem), serialization.load_pem_private_key(pem, None)
    builder = pkcs7.PKCS7SignatureBuilder().set_data(multipart(html(PAGE.decode())))
    signed = builder.add_signer(*signer, hashes.SHA256()).sign(serialization.Encoding.DER, [])
    assert text_of(file(signed, b"smime.p7m", b"application/pkcs7-mime")) == WORDS
    assert text_of(file(signed, b"smime.p7m")) == WORDS
    assert text_of(file(os.urandom(900), b"smime.p7m", b"application/pkcs7-mime")) == ""


def test_a_pdf_is_left_shut_when_the_message_says_enough():
    raw = multipart(part(PADDING.encode() * 40), file(printed(WORDS)))
    assert "pills" not in take_excerpt(raw, sandbox=Sandbox(None)).text


@pytest.mark.parametrize("start", [b"%PDF-1.4\n", b"PK\3\4", b"\xff\xd8\xff", b""])
def test_bytes_that_call_themselves_text_are_no_words(start):
    noise = file(start + bytes(range(256)) * 20, b"a.dat", b"text/plain")
    assert text_of(multipart(part(UTF8), noise)) == WORDS


def test_a_body_cannot_pass_for_a_binary_file():
    assert "pills" in text_of(part(b"%PDF-1.4" + b"\1" * 100 + UTF8))


BALLOON = pdf(b"BT /F 1 Tf " + b"(aaaaaaaa) Tj " * 12_000_000)


@pytest.mark.parametrize(
    "bad", [BALLOON, printed(WORDS)[:200], b"\x78\x9f\x3e\x22" + b"\xff" * 99], ids=len
)
def test_a_bad_attachment_costs_only_its_own_text(bad):
    raw = multipart(part(b"hello"), file(bad), file(printed(WORDS)))
    assert text_of(raw) == f"hello {WORDS}"
    assert take_excerpt(raw, sandbox=Sandbox(0)).digest == take_excerpt(raw).digest


def crash(data):
    os.kill(os.getpid(), signal.SIGSEGV)


def hang(data):
    time.sleep(600)


def balloon(data):
    return bytes(len(bytearray(2 * sandbox.MEMORY)))[:1]


def echo(data):
    print("a library's chatter", flush=True)
    return data + os.environ.get("MAILFILTER_STORE", "").encode()


@pytest.mark.parametrize("job", [crash, hang, balloon])
def test_the_sandbox_outlives_its_jobs(job, monkeypatch):
    monkeypatch.setenv("MAILFILTER_STORE", "a secret")
    assert Sandbox().run(job, b"", bytes) is None
    assert Sandbox().run(echo, b"a" * 2**20, bytes) == b"a" * 2**20


def test_other_mail_flows_while_a_parser_hangs(site, upstream):
    site.train()
    daemon = site.serve()
    pitch = file(printed(mail.text("spam", 77)), b"a.pdf").replace(b"\n", b"\r\n")
    assert daemon.send(pitch).startswith("250") and b"X-Spam-Flag: YES" in upstream.messages[0]
    children = Path(f"/proc/{daemon.workers[0]}/task").glob("*/children")
    (child,) = (int(pid) for path in children for pid in path.read_text().split())
    os.kill(child, signal.SIGSTOP)
    waiting = daemon.client()
    waiting.begin()
    waiting.socket.sendall(pitch + b".\r\n")
    assert daemon.send(mail.HAM).startswith("250")
    assert waiting.reply().startswith("250")
    assert list(map(without_stamp, upstream.messages[1:])) == [mail.HAM, pitch]
    until(lambda: not Path(f"/proc/{child}").exists())
