"""The same words give the same evidence, however they are packed."""

import base64
import quopri
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from packing import PADDING, TOKENIZER, UTF8, WORDS, evidence, html, multipart, names, part, text_of

from mailfilter.mail.excerpt import GTUBE, Excerpt, take_excerpt


def bounded_by(parameters):
    return b"Content-Type: multipart/mixed; %b\n\n--ab\n%b\n--ab--\n" % (
        parameters,
        part(B64, encoding=b"base64"),
    )


B64 = base64.encodebytes(UTF8)
PICTURE = part(b"QUJD\n" * 500_000, b"image/png", b"base64")
PACKINGS = {
    "no header": UTF8,
    "crlf": part(UTF8.replace(b" ", b"\n")).replace(b"\n", b"\r\n"),
    "capitals": part(WORDS.upper().encode()),
    "latin-1": part(WORDS.encode("latin-1"), b"text/plain; charset=ISO-8859-1"),
    "utf-7": part(WORDS.encode("utf-7"), b"text/plain; charset=utf-7"),
    "utf-16": part(
        base64.b64encode(WORDS.encode("utf-16")), b"text/plain; charset=utf-16", b"base64"
    ),
    "unknown label": part(UTF8, b"text/plain; charset=unknown-8bit"),
    "a Python codec as label": part(UTF8, b"text/plain; charset=zlib"),
    "quoted-printable": part(
        quopri.encodestring(UTF8).replace(b"pi", b"p=\ni"), encoding=b"Quoted-Printable"
    ),
    "base64": part(B64, encoding=b"base64"),
    "base64 and a space": part(B64, encoding=b"base64 "),
    "base64 without padding": part(B64.rstrip(b"=\n"), encoding=b"base64"),
    "base64 and a footer": part(B64 + b"\n_______\nThe list: a@b\n", encoding=b"base64"),
    "base64 padded line by line": part(
        base64.encodebytes(UTF8[:4]) + base64.encodebytes(UTF8[4:]), encoding=b"base64"
    ),
    "base64 with strays": part(b"!" + B64.replace(b"cG", b"c.*G"), encoding=b"base64"),
    "base64 with a stray after its padding": part(
        base64.encodebytes(UTF8[:4]) + b"\n." + base64.encodebytes(UTF8[4:]), encoding=b"base64"
    ),
    "a comment before base64": part(B64, encoding=b"(a (b) c) BASE64"),
    "a padded soft break": part(UTF8.replace(b"pi", b"p= \t\r\ni"), encoding=b"quoted-printable"),
    "flowed": part(UTF8.replace(b"pi", b"p \r\ni"), b"text/plain; format=flowed; DelSp=Yes"),
    "an encoded boundary": bounded_by(b"boundary*=us-ascii'en'%61b"),
    "a boundary in pieces": bounded_by(b'boundary*1="b"; x=y;\n boundary*0=a'),
    "a repeated boundary": bounded_by(b"boundary=x; boundary=ab; boundary=y"),
    "a boundary with comments": bounded_by(b"(boundary=x) boundary = (a) ab (b)"),
    "a boundary in another value": bounded_by(b'x="; boundary=y" Boundary=ab'),
    "a boundary behind a long parameter": bounded_by(b"x=%b; boundary=ab" % (b"y" * 3000)),
    "behind lines like the boundary": multipart(part(UTF8)).replace(
        b"\n--b\n", b"\n--bx" * 300 + b"\n--b\n"
    ),
    "the last of two pages": multipart(html(PADDING), html(WORDS), kind=b"alternative"),
    "a page and a text that it does not show": multipart(
        html(WORDS), part(PADDING.encode()), kind=b"related"
    ),
    "a message as a file": part(
        part(B64, encoding=b"base64"), b"application/octet-stream; name=a.eml"
    ),
    "a charset in meta": part(b"<meta charset='latin1'>" + WORDS.encode("latin-1"), b"text/html"),
    "a charset in http-equiv": part(
        b'<META HTTP-EQUIV=Content-Type CONTENT="text/html; charset=cp850">'
        + WORDS.encode("cp850"),
        b"text/html; charset=us-ascii",
    ),
    "a header that overrules meta": html(f"<meta charset=koi8-r>{WORDS}"),
    "behind an inline image": html(f"<img src='data:image/png;base64,{'QUJD' * 200_000}'>{WORDS}"),
    "Cyrillic letters": part(WORDS.translate(str.maketrans("Ceap", "Сеар")).encode()),
    "Greek letters": part(WORDS.replace("today", "tοdαy").replace("for", "fοr").encode()),
    "small capitals": part(WORDS.replace("Cheap", "ᴄʜᴇᴀᴘ").replace("free", "🅵🆁🅴🅴").encode()),
    "combining marks": part(WORDS.replace("p", "p\u0650").replace("f", "f\u0332").encode()),
    "a boundary that never appears": part(UTF8, b"multipart/mixed; boundary=x"),
    "an unclosed multipart": multipart(part(UTF8)).removesuffix(b"--b--\n"),
    "boundaries alike": multipart(multipart(part(UTF8), name=b"b1")),
    "behind an attachment": multipart(PICTURE, part(UTF8)),
    "behind 15 KB of header": b"DKIM-Signature: %b\n" % (b"x" * 1000) * 15 + part(UTF8),
    "behind 50 KB of CSS": html(f"<STYLE>{'p { color: red }' * 3200}</STYLE><p>{WORDS}"),
    "behind white space": part(b" \t\n" * 20_000 + UTF8),
    "nested": multipart(part(part(B64, encoding=b"base64"), b"message/rfc822")),
    "an inner subject": part(
        b"Subject: Cheap pills\n" + multipart(part(UTF8[12:])), b"message/rfc822"
    ),
    "an unshown alternative": multipart(part(PADDING.encode()), html(WORDS), kind=b"alternative"),
    "entities": html("Che&#97;p&nbsp;pi&#x6c;ls for Zo&euml;, shipped free today&excl;"),
    "comments and tags in words": html(
        "Ch<!-- a > b -->eap<br>p<B>i</b><x>lls for<p>" + WORDS[16:]
    ),
    "a > in an attribute": html(f'<img alt="a > {PADDING}">{WORDS}'),
    "zero-width marks": part(WORDS.replace("i", "\u200bi\xad").encode()),
    "zero-width padding": part(("\u200b" * 5000 + WORDS).encode()),
    "compatibility forms": part("Ｃｈｅａｐ 𝐩𝐢𝐥𝐥𝐬 for Zoe\u0308, shipped free today！".encode()),
    "display none": html(f'<div style="DISPLAY: none"><div>{PADDING}</div>{PADDING}</div>{WORDS}'),
    "hidden inside a word": html(WORDS.replace("pi", f"p<span hidden>{PADDING}</span>i")),
    "size zero": html(f'{WORDS}<p style="font-size:0px">{PADDING}'),
    "white on white": html(f'<font color="#FFFFFF">{PADDING}</font>{WORDS}'),
    "white on black": html(f'<body bgcolor="black"><font color="white">{WORDS}</font>'),
    "a size that is set again": html(f'<td style="font-size:0"><p style="font-size:14px">{WORDS}'),
    "hidden overflow": html(f'<p style="overflow: hidden ">{WORDS}'),
    "PGP signed": part(
        b"-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n\n%b\n-----BEGIN PGP SIGNATURE-----\n"
        b"Version: GnuPG v2\n\n%b=AbCd\n-----END PGP SIGNATURE-----\n" % (UTF8, B64 * 5)
    ),
}


@pytest.mark.parametrize("name", PACKINGS)
def test_packing_makes_no_difference(name):
    assert evidence(PACKINGS[name]) == evidence(part(UTF8)), take_excerpt(PACKINGS[name]).text[:200]


def test_a_long_text_is_read_at_both_ends_however_it_is_wrapped():
    words = [f"word{number}" for number in range(3000)]
    assert evidence(part("\n   ".join(words).encode())) == evidence(html("<p>".join(words)))
    assert {"word0", "word2999"} < names(part(" ".join(words).encode()))


@pytest.mark.parametrize(
    ("label", "data", "text"),
    [
        (b"gb2312", bytes.fromhex("d6ece946bbf9"), "朱镕基"),
        (b"windows-874", "สวัสดี".encode("cp874"), "สวัสดี"),
        (b"iso-2022-jp", "無料です".encode("iso-2022-jp"), "無料です"),
        (b"iso-2022-jp", b"\x1b(I\x36\x45\x1b(B", "カナ"),
        (b"iso-2022-jp", b"\x0e\x36\x45\x0f", "カナ"),
        (b"win-1251", "Привет".encode("cp1251"), "Привет"),
        (b"windows-949", "똠방".encode("cp949"), "똠방"),
        (b"Windows-31J", "髙橋".encode("cp932"), "髙橋"),
        (b"x-windows-949", "똠방".encode("cp949"), "똠방"),
        (b"x-mac-ce", "żółć".encode("mac_latin2"), "żółć"),
        (b"cp932", "髙橋".encode("cp932"), "髙橋"),
        (b"Shift_JIS", "髙橋".encode("cp932"), "髙橋"),
        (b"cp949", "똠방".encode("cp949"), "똠방"),
        (b"ks_c_5601-1987", "똠방".encode("cp949"), "똠방"),
        (b"iso-2022-kr", "한국".encode("iso2022_kr"), "한국"),
        (b"iso-2022-cn", b"\x1b$)A\x0e=;;;\x0fa", "交换a"),
        (b"hz-gb-2312", "中文".encode("hz"), "中文"),
        (b"cp936", "中文".encode("gbk"), "中文"),
        (b"cp950", "中文".encode("big5"), "中文"),
        (b"latin_1", b"c\x9cur", "cœur"),
        (b"ISO8859_2", "żółć".encode("iso8859_2"), "żółć"),
        (b"koi8-r", "Привет".encode("koi8-r"), "Привет"),
    ],
)
def test_charsets_in_bodies_and_subjects(label, data, text):
    subject = b"Subject: =?%b?B?%b?=\n" % (label, base64.b64encode(data))
    excerpt = take_excerpt(subject + part(data, b'text/plain; charset="%b"' % label))
    assert excerpt.text == f"{text}\n{text}"


def test_encoded_words_join_across_a_fold():
    assert (
        take_excerpt(b"Subject: =?utf-8?q?pi?=\n =?UTF-8?b?bGxz?= now\n\n").subject == "pills now"
    )


def test_a_character_may_be_split_between_encoded_words():
    raw = b"Subject: =?utf-8?B?0KHRh9E=?=\n =?UTF-8?q?=91=D1=82?= a =?koi8-r?q?=C4?=\n\n"
    assert take_excerpt(raw).subject == "Счёт a д"


@pytest.mark.parametrize(
    "text",
    [
        "Сор и роса, а у нас сахар: купите iPhone и Wi-Fi роутер",
        "Приходят SMSки от банка",
        "TNFα and NF-κB",
        "Chào bạn, tôi rất vui khi gặp bạn và gửi lại tài liệu cần thiết về việc này",
        "Το νέο iPhone και ο ΟΤΕ",
        "Tôi đã gửi cho bạn những tài liệu về dự án mới của chúng ta",
        "Ça a été créé à l'été, déjà près de chez nous et très vite",
        "Příští týden přijedu do Brna a zůstanu tam až do pátečního večera",
        "مَرْحَبًا नमस्ते สวัสดี 10 μm",
    ],
)
def test_real_languages_are_left_as_they_are(text):
    assert text_of(part(text.encode())) == text


@pytest.mark.parametrize(
    ("disguised", "text"),
    [
        ("Бoльшиe cкидки нa всё для дома", "Большие скидки на всё для дома"),
        ("Gеt yоur frее саѕһ nоw", "Get your free cash now"),
        ("Ĝéť ÿöúŕ fŕéé çåšĥ ñôŵ", "Get your free cash now"),
    ],
)
def test_disguises_come_off(disguised, text):
    assert text_of(part(disguised.encode())) == text


def test_scripts_without_spaces_are_read_in_pairs():
    assert {"免费", "费发", "发票", "無料", "料で"} < names("免费发\n票，無料です".encode())


def test_links_and_attachments_are_evidence():
    link = html('<a href="https://Pills.example/order-now">here</a>')
    named = part(b"", b"application/zip; name*=utf-8''re%C3%A7u.exe")
    assert {"pills", "header:linkpillsexample", "header:zip", "header:reçu", "header:exe"} < names(
        multipart(link, named)
    )


def test_dates_and_the_marks_of_other_filters_are_no_evidence():
    plain = b"Received: by a; Mon, 1 Feb 2027\nDate: 1 Feb 2027\nFrom: a@b\n\nhi"
    marked = b"X-Spam-Level: ***\nX-Rspamd-Score: 9\n" + plain.replace(b"1 Feb", b"2 Mar")
    assert take_excerpt(marked) == take_excerpt(plain)


def test_a_forged_id_hides_no_field_on_the_wire():
    forged = b"X-Mailer: bulk\nX-Mailfilter-Id: 1\nFrom: a@b\n\nhi"
    assert "bulk" in take_excerpt(forged, delivered=False).header


def test_text_that_only_looks_like_a_header_is_text():
    assert "urgent" in names(b"URGENT: call now\nto claim")


def test_armour_is_no_evidence_and_hides_no_words():
    armour = b"-----BEGIN PGP MESSAGE-----\n\n%b-----END PGP MESSAGE-----\n"
    assert evidence(part(armour % (B64 * 200))) == evidence(part(b""))
    assert "pills" in names(part(armour % (UTF8 + b"\n")))


def test_gtube_is_found_wherever_it_is():
    filler = b"words " * 5000
    encoded = part(base64.encodebytes(GTUBE.encode()), b"text/html", b"base64")
    for raw in (part(filler + GTUBE.encode() + filler), encoded):
        assert take_excerpt(raw).gtube


def test_what_makes_two_messages_the_same():
    def digest(head=b"", name=b"1", body=b"a b=\n>From c " * 100):
        raw = head + b"From: a@b\nMessage-ID: <%b>\n\n%b" % (name, body)
        return take_excerpt(raw, ["<junk>", "**"]).digest

    quoted = b"Content-Transfer-Encoding: quoted-printable\n"
    assert digest() == digest(b"Received: by x\n") == digest(body=b"a\r\n b=\nFrom c " * 100)
    assert digest() == digest(quoted, body=b"a b=3D\nFr=\nom c " * 100)
    assert digest(body=b"a=" * 300_000) == digest(quoted, body=b"a=3D=\r\n" * 300_000)
    packed = b"Content-Transfer-Encoding: base64\n"
    for text in (b"a", b"ab", b"abc" * 200_000 + b"d"):
        assert digest(body=text) == digest(packed, body=base64.encodebytes(text))
    assert len({digest(b"Subject: %ba\n" % tag) for tag in (b"", b"<junk> ", b"** ")}) == 1
    middles = [digest(body=b"word " * 100_000 + x + b"word " * 1000) for x in (b"a", b"b")]
    others = [digest(), digest(name=b"2"), digest(body=b"other"), digest(b"Subject: a\n")]
    assert len({*others, *middles}) == 6
    scans = [multipart(part(b"hi"), part(x, b"application/pdf", b"base64")) for x in (b"QQ", b"Qg")]
    assert take_excerpt(scans[0]).digest != take_excerpt(scans[1]).digest
    assert Excerpt.of_text("a text").digest == take_excerpt(b"a text\n").digest


PIECES = [
    b"\n", b"\r\n", b" ", b"--b", b"--b--", b"Content-Type: ", b"multipart/mixed; boundary=b",
    b"multipart/alternative; boundary=b", b"message/rfc822", b"text/html", b"; charset=", b"utf-16",
    b"Content-Transfer-Encoding: ", b"base64", b"quoted-printable", b"Subject: ", b"=?utf-7?q?", b"?=",
    b"+2AA-", b"; name*=", b"''", b"<", b">", b"<!--", b"<p hidden>", b"&#", b"9999999999", b";", b"=",
    b"\xff\xfe", b"\0", b"\x01", b"a", "中".encode(),
]  # fmt: skip


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=5), max_size=60), st.integers(1, 300))
def test_any_bytes_give_a_bounded_excerpt(pieces, repeats):
    for raw in (b"".join(pieces), b"Content-Type: text/html\n\n" + b"".join(pieces) * repeats):
        excerpt = take_excerpt(raw)
        assert len(excerpt.text) + len(excerpt.header) < 10_000
        assert Excerpt.unpack(excerpt.pack()) == excerpt
        assert len(next(TOKENIZER.each([excerpt.document])).slots) >= 2


def nest(levels):
    return b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(levels)
    )


HOSTILE = {
    "20,000 parts": lambda: multipart(*[part(b"a")] * 20_000),
    "1,000 levels": lambda: nest(1000) + part(b"a" * 5_000_000),
    "1,000 nested messages": lambda: b"Content-Type: message/rfc822\n\n" * 1000,
    "a megabyte of one header": lambda: b"Subject: " + b"=?a?b?" * 200_000 + b"\n\nb",
    "a megabyte of fields": lambda: b"a:\n" * 400_000,
    "comments in a file": lambda: part(b"<!---->" * 200, b"application/x; name=a"),
    "spaces in parameters": lambda: multipart(
        *[part(b"a", b"text/plain; name=a; charset=a%bb" % (b" " * 1900))] * 150
    ),
    "an open function": lambda: html(
        "<style>p{transform:translate(" + "a" * 20_000 + "}</style><p>x"
    ),
    "a long rule": lambda: html("<style>p{" + "color:red;" * 3000 + "}</style>" + "<p>x" * 100),
    "an open quote in From": lambda: b'From: "' + b'\\"' * 100_000 + b"<a@b>\n\nc",
    "open comments": lambda: html("<!--" * 300_000),
    "open tags": lambda: html("a<a " * 300_000),
    "open quotes": lambda: html("> <a b=\"'" * 100_000),
    "hidden elements": lambda: html("<p hidden>a</p> display:none " * 40_000),
    "a huge entity": lambda: html("&#" + "9" * 1_000_000),
    "piled accents": lambda: part(("a" + "\u0323\u0301" * 200_000).encode()),
    "expanding characters": lambda: part(("\ufdfa" * 300_000).encode()),
    "hiders in no tag": lambda: html(
        "< display:none opacity:0 x hidden " * 500 + "<" * 200_000 + " >"
    ),
    "hiders in open tags": lambda: html("<br display:none " * 500 + "a" * 200_000),
    "tags inside words": lambda: html(("a<" * 249 + "><") * 500),
    "open armour": lambda: part(b"-----BEGIN PGP MESSAGE-----\n" * 10 + b"a\n" * 400_000),
    "many attachments of text": lambda: multipart(*[html("<b>a" * 20_000)] * 150),
}


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_messages_take_bounded_memory(name):
    raw = HOSTILE[name]()
    tracemalloc.start()
    try:
        excerpt = take_excerpt(raw)
        assert tracemalloc.get_traced_memory()[1] < 40 * 2**20
    finally:
        tracemalloc.stop()
    assert len(excerpt.pack()) < 30_000
