"""Ways to pack the same words into a message."""

import base64
import zlib

from mailfilter.bayes.settings import Settings
from mailfilter.bayes.tokenizers import RichTokenizer
from mailfilter.bayes.tokens import HEADER
from mailfilter.mail.excerpt import take_excerpt

TOKENIZER = RichTokenizer(Settings())
WORDS = "Cheap pills for Zoë, shipped free today!"
UTF8 = WORDS.encode()
PADDING = "meeting agenda minutes"


def part(body, kind=b"text/plain", encoding=b"8bit"):
    return b"Content-Type: %b\nContent-Transfer-Encoding: %b\n\n%b" % (kind, encoding, body)


def html(text):
    return part(text.encode(), b"text/html; charset=utf-8")


def file(content, name=b"file", kind=b"application/octet-stream"):
    return part(base64.encodebytes(content), b'%b; name="%b"' % (kind, name), b"base64")


def multipart(*parts, kind=b"mixed", name=b"b"):
    body = b"".join(b"--%b\n%b\n" % (name, own) for own in parts)
    return b'Content-Type: multipart/%b; boundary="%b"\n\n%b--%b--\n' % (kind, name, body, name)


def pdf(content):
    """Of one page, with this in its compressed content stream."""
    stream = zlib.compress(content, 1)
    font = b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
        b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 9000 800]/Contents 4 0 R"
        b"/Resources<</Font<</F %b>>>>>>endobj\n"
        b"4 0 obj<</Length %d/Filter/FlateDecode>>stream\n%b\nendstream endobj\n"
        b"trailer<</Root 1 0 R>>\n%%%%EOF\n" % (font, len(stream), stream)
    )


def printed(text):
    return pdf(b"BT /F 12 Tf 20 700 Td (%b) Tj ET" % text.encode("cp1252"))


def evidence(raw):
    (tokens,) = TOKENIZER.each([take_excerpt(raw).document])
    return tokens.slots[tokens.slots < HEADER].tolist()


def names(raw):
    return set(TOKENIZER.spell(take_excerpt(raw).document).values())


def text_of(raw):
    return " ".join(take_excerpt(raw).text.split())
