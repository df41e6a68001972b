"""What HTML shows. Chromium is asked too, so that no case rests on our own idea of CSS."""

import sys

import pytest
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st
from packing import html, names, part, text_of
from programs import program

from mailfilter.mail.html import bounds
from mailfilter.mail.html.page import read_page
from mailfilter.mail.text import shorten

# Each has the word "shown" in plain view, and hides the word "padding".
HIDDEN = [
    "<style>.k{display:none}</style><p class='a k'>padding",
    "<p id=k>padding</p><style>#k { visibility: hidden }</style>",
    "<style>p.k, q {display: /* } */ none}</style><p class=k>padding",
    "<style>div > p + p {opacity:0}</style><div><p></p><p>padding</p></div>",
    "<style>.a .b ~ [data-x='a b'] {font-size:0}</style><p class=a><b><i class=b></i><u data-x='a b'>padding",
    "<style>div p:nth-child(2n + 2):not(.x) {display:none}</style><div><p></p><p>padding</div>",
    "<style><!-- .k {display:none !important} --></style><p class=k style='display:block'>padding",
    "<style>#k {display:none} .k {display:block}</style><p id=k class=k>padding",
    "<style>@import 'a'; @media screen and (min-width:1px) {.k {display:none}}</style><p class=k>padding",
    "<style>.k{display:none} @media print {.k{display:block}}</style><p class=k>padding",
    "<style>.k{display:none} @media (max-width:9px) {.k{display:block}}</style><p class=k>padding",
    "<style>.k{content:'}';displ\\61y:none} .k:hover{display:block}</style><p class=k>padding",
    "<p style='display:none;display:nonsense'>padding",
    "<div hidden><p style='display:block'>padding</div>",
    "<div style='opacity:.01'><p style='opacity:1'>padding</div>",
    "<div style='font-size:1px'><p style='font-size:1.2em'>padding</div>",
    "<p style='font:0/0 a'>padding",
    "<div style='font-size:20px'><p style='font-size:5%'>padding</div>",
    "<div style='max-height:0;overflow:hidden'><p>padding</div>",
    "<div style='width:1px;height:1px;overflow:hidden'>padding</div>",
    "<div style='line-height:0;overflow:hidden'>padding</div>",
    "<p style='position:absolute;left:-9999px'>padding",
    "<p style='position:relative;top:-200em'>padding",
    "<p style='text-indent:-9999px'>padding",
    "<p style='position:absolute;clip:rect(0,0,0,0)'>padding",
    "<p style='clip-path:inset(100%)'>padding",
    "<p style='transform:scale(0)'>padding",
    "<p style='color:#fefefe'>padding</p><a style='background:#06c'>shown</a>",
    "<p style='color:transparent'>padding",
    "<p style='background:navy;background:none no-repeat;color:#fff'>padding",
    "<p style='background:null;color:#fff'>padding",
    "<p style='color:rgba(0,0,0,0.01)'>padding",
    "<p style='color:hsl(0 0% 100%)'>padding",
    "<div style='background:navy'><p style='color:#000080'>padding</div>",
    "<table bgcolor=black><tr><td><font color=#000000>padding</table>",
    "<style>div{background-color:rgb(0,0,0)}</style><div>padding</div>",
    "<p><font color=white>padding<p>padding",
    "<p style='font-size:0;font-size:x'>padding",
    "<p style='opacity:0;opacity:x;animation:x'>padding",
    "<p style='visibility:hidden;visibility:x'>padding",
    "<p style='display:none;display:x()'>padding",
    "<style>@media (min-height:1px) and (width>=1px) {.k{display:none}}</style><p class=k>padding",
    "<style>@supports (display:block) {.k{display:none}}</style><p class=k>padding",
    "<p style='transform:translate3d(-9999px,0,0)'>padding",
    "<p style='color:#fff;text-shadow:0 0 0 #fff'>padding",
    "<p style='-webkit-text-fill-color:transparent'>padding",
    "<p style='font-size:calc(0px)'>padding",
    "<p style='scale:0'>padding",
    "<p style='clip-path:polygon(0 0,0 0,0 0)'>padding",
    "<details><summary>shown</summary>padding<p>padding</details><p popover>padding",
    "<template>padding</template><title>padding</title><script>padding</script><!-- padding -->",
    "<svg><text y=20 display=none>padding</text><desc>padding</desc></svg>",
]
# And each of these shows the word "pitch".
SHOWN = [
    "<style>.1a{display:none}</style><p class=1a>pitch",
    *(
        f"<style>{x}{{display:none}}</style><b>pitch"
        for x in ("b,", ",b", ">b", "b>", "b,.", "b,i!", "body>>b")
    ),
    "<div style='font-size:0'><div style='font:bold 14px/20px Arial'>pitch",
    "<style>.k{font-size:14px}</style><div style='font-size:0'><p class=k>pitch",
    "<div style='font-size:0'><font size=3>pitch",
    "<div style='font-size:0'><p style='font-size:medium'>pitch",
    "<table><tr><td style='font-size:1px'>&nbsp;<td>pitch</table>",
    "<p style='display:none'>a<p>pitch",
    "<div style='visibility:hidden'><p style='visibility:visible'>pitch",
    "<style>.k{display:none} .k{display:block}</style><p class=k>pitch",
    "<style>p{display:block!important}</style><p style='display:none'>pitch",
    "<style>@media (max-width:600px){.k{display:none}}</style><p class=k>pitch",
    "<style media=print>p{display:none}</style><p>pitch",
    "<style>div > p, p::after, p:hover {display:none}</style><div><b><p>pitch",
    "<style>/* p{display:none} */</style><p>pitch",
    "<p style='font-size:5%'>pitch",
    "<p style='height:0'>pitch",
    "<span style='max-height:0;overflow:hidden'>pitch</span>",
    "<table><tr><td style='height:0;overflow:hidden'>pitch</table>",
    "<div style='height:0;padding-bottom:50px;overflow:hidden'>pitch</div>",
    "<div style='max-height:0;min-height:50px;overflow:hidden'>pitch</div>",
    "<p style='left:-9999px'>pitch",
    "<div style='margin-left:-2000px'><p style='margin-left:2000px'>pitch",
    "<div style='background:#003'><p style='color:#fff'>pitch",
    "<style>.b{background:linear-gradient(red,blue)}</style><p class=b style='color:#fff'>pitch",
    "<p style='color:#fff;text-shadow:1px 1px #000'>pitch",
    "<p style='color:#fff'><a href=x>pitch</a>",
    "<font color=white><table><tr><td>pitch</table></font>",
    "<p style='color:var(--a, red)'>pitch",
    "<font color=white><p>a</font> pitch",
    "<p>pi<span style='display:none'> a </span>t<b>c</b><br hidden>h",
    "<div style='display:inline'>pit</div><div style='display:inline'>ch</div>",
    "<p><span style='display:block'>a</span>pitch<br>b",
    "<div style='font-size:0;line-height:0;overflow:hidden'><p style='font:16px/24px a'>pitch",
    "<div style='display:flex'><p style='flex:1;width:0;overflow:hidden'>pitch",
    "<p style='color:#fff;box-shadow:inset 0 0 0 99px #000'>pitch",
    "<details><summary>pitch</summary></details>",
    "<p style='font-size:-1px'>pitch",
    "<style>.k, :bogus {display:none}</style><p class=k>pitch",
    "<style type=text/plain>.k{display:none}</style><p class=k>pitch",
    "<style>.k{display:none} .k:not(:hover){display:block}</style><p class=k>pitch",
    "pi<span style='display:inline-block'>t</span>ch",
    "<noscript>pitch</noscript>",
    *(
        f"<table><tr><td bgcolor=navy style='background:{x};color:#fff'>pitch</table>"
        for x in (
            "undefined",
            "#",
            "oklch(0.3 0.1 250)",
            "color-mix(in srgb, rgb(0,0,0) 90%, #fff)",
        )
    ),
    "<div style='line-height:0;overflow:hidden'><table><tr><td height=40>pitch</table></div>",
    "<style>html{font-size:100px} body{font-size:.16rem}</style><p>pitch",
    "<p style='float:left;width:100%'>a<p style='float:left;margin-left:-100%;padding:40px'>pitch",
    "pi<span style='color:#fff'>&zwnj;</span>t<i style='position:absolute;opacity:0'>x</i>ch",
    "<svg><text y=20>pitch</text></svg>",
]
PAGES = {f"<p>shown</p>{page}": False for page in HIDDEN}
PAGES |= {f"<p>shown</p>{page}": True for page in SHOWN}


def assert_right(page, words):
    assert "shown" in words and "padding" not in words and ("pitch" in words) == PAGES[page], page


@pytest.mark.parametrize("page", PAGES)
def test_what_a_page_shows(page):
    assert_right(page, text_of(html(page)).split())


def test_chromium_agrees(monkeypatch):
    program("chromium")
    monkeypatch.setattr(sys, "path", [str(ROOT / "benchmarks"), *sys.path])
    from browser import chromium

    with chromium() as shown:
        for page in PAGES:
            assert_right(page, shown(page.encode()))


@pytest.mark.parametrize(
    "page",
    [
        "<style>p{display:none} @media (max-width:600px){p{display:block}}</style><p>pitch",
        "<p style='color:#fff;background:url(a.png)'>pitch",
        "<p style='color:#fff;position:absolute'>pitch",
        "<p style='color:#fff;position:relative'>pitch",
        "<div style='max-height:0'><p style='color:#fff'>pitch</div><img src=a.png>",
        "<style>html{color-scheme:dark}</style><p style='color:#fff'>pitch",
        "<style>@keyframes a {to {opacity:1}}</style><p style='opacity:0;animation:a 1s forwards'>pitch",
        "<p style='background:linear-gradient(red,blue);background-clip:text;color:transparent'>pitch",
        "<!doctype html><style>.A{display:none}</style><p class=a style='font-size:2'>pitch",
        "<body style='height:0;overflow:hidden'>pitch",
        "<input type=submit value=pitch>",
    ],
)
def test_what_some_reader_may_show_is_read(page):
    assert text_of(html(page)) == "pitch"


def test_hiding_text_is_a_token_that_tells_how_much():
    few, many = (names(html(f"a<p hidden>{'word ' * count}")) for count in (5, 300))
    assert "header:hidden4" in few and "header:hidden256" in many
    assert not any("hidden" in name for name in names(html("a<style>b c</style><p hidden>&nbsp;")))


@pytest.mark.parametrize(
    ("raw", "remark"),
    [
        (html("<a href='https://a.b.Shop.co.uk:8/x'>a</a>"), "linkshopcouk"),
        (part(b"see http://bank.example@www.evil.org/a"), "linkevilorg"),
        (html("<a href='//evil.org'><b>https://www.bank.com/login</b></a>"), "misleadinglink"),
        (b'From: "boss@bank.com" <a@evil.org>\n\nhi', "misleadingname"),
        (b"From: =?utf-8?q?boss=40bank=2Ecom?= <a@evil.org>\n\nhi", "misleadingname"),
        (html("<img src=cid:1> hi"), "imageonly"),
        (part("Pаypal".encode()), "lookalikes"),
    ],
)
def test_remarks(raw, remark):
    assert f"header:{remark}" in names(raw)


def test_honest_mail_gets_no_such_remark():
    page = "<a href='https://click.bank.com/1'>www.bank.com</a> <a href=//a.org>notes.txt</a>"
    found = names(b'From: "A@bank.com" <a@Bank.com>\n' + html(f"<img src=x>{page}{' да' * 30}"))
    assert not {x for x in found if x.startswith(("header:mislead", "header:image", "header:look"))}


HEAVY = {
    "nesting": "<div>" * 60_000,
    "attributes": "<p " + " ".join(f"a{n}" for n in range(50_000)) + ">",
    "attributes behind quotes": "<p " + " ".join(f"a{n}='>'" for n in range(20_000)) + ">",
    "open formatting": "<p>" + "".join(f"<b a={n}>" for n in range(1900)) + "<p>x" * 1900,
}


@pytest.mark.parametrize("name", HEAVY)
def test_a_page_made_to_stall_the_parser_keeps_no_words_from_us(name):
    assert not bounds.is_light(HEAVY[name].encode())
    assert "pitch" in text_of(html(f"{HEAVY[name]} pitch"))


@pytest.mark.parametrize(
    "filler",
    [
        " " * 500_000,
        f"<!--{'a' * 500_000}-->",
        "<style>"
        + "".join(f"p:nth-last-of-type({n}n){{color:red}}" for n in range(9))
        + "</style>"
        + "<p>." * 1000,
        "<style>" + "".join(f"[a{n}]{{color:red}}" for n in range(4000)) + "</style>",
    ],
    ids=len,
)
def test_filler_turns_no_styling_off(filler):
    text = text_of(html(f"{filler}<style>.k{{display:none}}</style><p class=k>padding<p>pitch"))
    assert text.endswith("pitch") and "padding" not in text


def test_a_long_honest_page_is_styled_too():
    page = "<style>.k{display:none}</style>" + "<i></i>" * 3000 + "<p class=k>padding<p>pitch"
    assert not bounds.is_light(page.encode()) and text_of(html(page)) == "pitch"


PIECES = """<style> </style> <p <div <a <svg> <table> > class=k style=' ' { } ; : , ( ) [ ] " \\ /* */ ~ +
@media .k #k * :not( display none color font font-size margin padding background clip rect( 0 -9e9
99999999999999 % em rgb( hsl( lab( nan !important overflow hidden position absolute href=// a.b é""".split()


@given(st.lists(st.sampled_from([*PIECES, " "]), max_size=50))
def test_any_markup_is_read_and_leaves_earlier_plain_text_alone(pieces):
    text = "".join(pieces)
    assert isinstance(read_page(f"<style>{text}</style>{text}".encode()).text, str)
    assert (
        read_page(f"first <p style='{text}'>a".replace("<style>", "").encode()).text[:5] == "first"
    )


def test_a_long_page_gives_the_excerpt_of_its_whole_text():
    rows = (f"<p hidden>unseen<p>w{n}<b>ord</b>{'&zwnj; ' * (n % 50)}" for n in range(900))
    page = "".join(rows).encode()
    whole, ends = (read_page(page, whole=x).text for x in (True, False))
    assert len(ends) < len(whole) and shorten(ends) == shorten(whole)


@pytest.mark.parametrize("decoy", ["", 'a="> ', "a='> ", '<a href="?a=">'])
def test_no_false_quote_hides_a_long_tag(decoy):
    tag = "<p " + " ".join(f'a{n}=">"' for n in range(5000)) + ">"
    assert not bounds.is_light((decoy + tag).encode())


def test_a_link_that_ends_in_an_equals_sign_needs_no_sandbox():
    assert bounds.is_light(b'<a href="?q=">words</a><p class="a">' + b"<p>x" * 3000)


@pytest.mark.parametrize("style", ["color:fff", "text-indent:-9999", "font-size:1"])
def test_a_value_that_only_old_pages_may_use_hides_nothing_under_a_doctype(style):
    page = f"<p style='{style}'>pitch"
    assert (text_of(html(page)), text_of(html(f"<!doctype html>{page}"))) == ("", "pitch")


def test_letters_in_the_colour_of_the_page_part_words_as_spaces_do():
    assert text_of(html("one<font color=white>x</font>two")) == "one two"


@pytest.mark.parametrize(
    "image",
    [
        '<img src="data:image/png;base64,\n' + "QUJD" * 110_000 + '">',
        "<img src='data:image/png;base64," + "QUJD&#43;QUJ!\n " * 30_000 + "'>",
        '<p style="background:url(data:image/svg+xml,' + "%3Cg%20/%3E" * 40_000 + ')">',
    ],
    ids=len,
)
def test_text_is_read_behind_a_large_image_however_that_is_written(image):
    assert text_of(html(f"{image}pitch")) == "pitch"
