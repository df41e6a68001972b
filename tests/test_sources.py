"""Mailboxes, indexes and tables, as people really keep them."""

import gzip
import subprocess

import mail
import pytest
from harness import MAILFILTER
from mail import HAM, SPAM


def scores(site, *argv):
    return [row["score"] for row in site.json("classify", *argv)]


def test_an_mbox_is_split_at_its_separators_only(site):
    site.train()
    first = HAM + b"\r\nFrom here on it is 10:30\r\nNote: this is body\r\n\r\nFrom quoted\r\n"
    box = b"From andr\xc3\xa9@example.org Mon Jan  4 09:00:00 2027\n" + first.replace(
        b"From q", b">From q"
    )
    box += b"From 123@xxx Tue Jan 05 10:00:00 +0000 2027\r\n" + SPAM
    wanted = scores(site, site.file(first), site.file(SPAM))
    assert scores(site, site.file(box)) == scores(site, site.file(gzip.compress(box))) == wanted


def test_a_maildir_gives_its_messages_and_names_the_rest(site):
    files = {
        "cur/1:2,S": HAM, "new/2": gzip.compress(SPAM), "tmp/3": HAM, "cur/4": b"",
        "dovecot.index": b"\0\1", "dovecot-uidlist": b"3 V1", ".Junk/cur/5": mail.message("spam", 5),
    }  # fmt: skip
    for name, data in files.items():
        (site.folder / "box" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "box" / name).write_bytes(data)
    _, out, err = site.attempt("learn", "ham", site.folder / "box")
    assert "learned 2 ham; 4 skipped" in out
    assert all(name in err for name in ("dovecot.index", ".Junk", "cur/4"))


@pytest.mark.parametrize(
    "saved",
    [
        HAM.replace(b"\r\n", b"\n"),
        HAM.replace(b"\r\n", b"\r"),
        b"\xef\xbb\xbf" + HAM,
        HAM.decode().encode("utf-16"),
        b"\r\n\r\n" + HAM + b"\r\n\r\n",
    ],
)
def test_a_saved_message_is_the_same_lesson(site, saved):
    site.learn("ham", [HAM])
    assert site.json("learn", "ham", site.file(saved))[0]["known"] == 1


def test_standard_input_and_plain_text(site):
    argv = [*MAILFILTER, "--config", site.config, "learn", "spam", "-"]
    subprocess.run(argv, input=b"cheap pills", check=True, capture_output=True)
    assert scores(site, site.file("Cheap pills\n"))[0] > 0


def test_an_unreadable_source_stops_before_anything_is_learned(site):
    assert "cannot read missing: No such file" in site.error(
        "learn", "ham", site.file(HAM), "missing"
    )
    assert "cannot unpack" in site.error("learn", "ham", site.file(gzip.compress(HAM)[:50]))
    assert site.lessons() == {}


def test_an_index_keeps_its_order_however_it_is_saved(site):
    site.train()
    index = mail.index(site.path(), [("ham", HAM), ("spam", b""), ("spam", SPAM)])
    (index.parent / "2").rename(index.parent / "with space")
    index.write_bytes(
        "\ufeffLabel\tPath\r\nHAM\t0\r\n\r\nspam,1\r\n spam  with space \r\n".encode()
    )
    rows = site.json("classify", "--index", index)
    assert [row["source"].rpartition("/")[2] for row in rows] == ["0", "1", "with space"]
    assert [rows[0]["verdict"], rows[2]["verdict"]] == ["ham", "spam"]
    index.write_text("ham 0\nham gone\n")
    assert "line 2: cannot read" in site.error("learn", "--index", index)


def test_a_folder_per_label(site):
    for label, raw in (("Ham", HAM), ("spam", SPAM)):
        (site.folder / "all" / label).mkdir(parents=True)
        (site.folder / "all" / label / "1.eml").write_bytes(raw)
    assert site.json("learn", "--index", site.folder / "all")[0]["learned"] == {"ham": 1, "spam": 1}


TABLES = {
    "plain": 'type,text\nham,"Hi, ""Zoë""\nbye"\nspam,win; now\n',
    "excel": '\ufeffsep=;\r\nExport\r\n;;\r\nText ;ID;LABEL\r\n"Hi, ""Zoë""\r\nbye";1;Ham\r\n;;\r\n"win; now";2;SPAM \r\n',
    "no header": 'ham\tHi, "Zoë" bye\nspam\twin; now',
    "padded": 'v1,v2,,\nham, "Hi, ""Zoë"" bye",,\nspam,win; now,,\n',
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_tables_as_spreadsheets_save_them(site, name, encoding):
    site.run("learn", "--index", site.file(TABLES["plain"], ".csv"))
    text = TABLES[name] if encoding == "utf-8" else TABLES[name].lstrip("\ufeff")
    result = site.json("learn", "--index", site.file(text.encode(encoding), ".CSV"))[0]
    assert (result["known"], result["learned"]) == (2, {})


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"label,text\nham,caf\xe9\n", "line 2: this is not UTF-8"),
        (b"label,text\nham,a\nham,b, c\n", "line 3: more than 2 cells"),
        (b'label,text\nham,"a\nspam,b\n', "line 2: unexpected end of data"),
        (b"label,text\n,a\n", "line 2: the row needs both"),
        (b"kind,words\nham,a\n", "--label-column"),
        (b"label,message,body\nham,a,b\n", "pass --text-column"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(site, content, complaint):
    assert complaint in site.error("learn", "--index", site.file(content, ".csv"))


def test_common_slips_get_a_hint(site):
    index = mail.index(site.path(), mail.mixed(1))
    (site.folder / "box/cur").mkdir(parents=True)
    assert "--index" in site.error("learn", "spam", index)
    assert "--index" in site.error("learn", "spam", site.file(TABLES["plain"], ".csv"))
    assert "is a Maildir" in site.error("learn", "--index", site.folder / "box")
    assert "label comes first" in site.error("learn", site.file(HAM), "ham")
    assert "did you mean learn?" in site.error("lern")
    assert site.lessons() == {}


def test_columns_can_be_named(site):
    table = site.file("kind,words\nham,a\n", ".txt")
    site.run("learn", "--index", table, "--label-column", "Kind", "--text-column", "words")
    assert site.lessons() == {"ham": 1}
