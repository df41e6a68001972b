"""Mailboxes, indexes and tables, as people really keep them."""

import bz2
import gzip
import lzma
import subprocess
from unittest.mock import patch

import lz4.block
import lz4.frame
import mail
import pytest
import zstandard
from harness import MAILFILTER
from hypothesis import given
from hypothesis import strategies as st
from mail import HAM, SPAM

from mailfilter.sources import mail_files


def scores(site, *argv):
    return [row["score"] for row in site.json("classify", *argv)]


def test_an_mbox_is_split_at_its_separators_only(site):
    site.train()
    first = HAM + b"\r\nFrom here on it is 10:30\r\nNote: this is body\r\n\r\nFrom quoted\r\n"
    first += b"From GitHub\r\nhttps://example.com/x\r\n"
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


def dovecot_lz4(data):
    blocks = [
        lz4.block.compress(data[at : at + 99], store_size=False) for at in range(0, len(data), 99)
    ]
    return b"Dovecot-LZ4\r*\x9b\xc5\0\0\1\0" + b"".join(len(x).to_bytes(4) + x for x in blocks)


COMPRESSIONS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    zstandard.compress,
    lz4.frame.compress,
    dovecot_lz4,
]


@pytest.mark.parametrize("compress", COMPRESSIONS)
def test_compressed_mail_is_read_from_a_file_or_a_pipe_but_not_in_part(site, compress):
    box = mail.mbox(site.path(), [HAM, SPAM]).read_bytes()
    assert "cannot unpack" in site.error("learn", "ham", site.file(compress(box)[:-9]))
    argv = [*MAILFILTER, "--config", site.config, "learn", "ham", "-"]
    subprocess.run(argv, input=compress(box), check=True, capture_output=True)
    assert site.json("learn", "ham", site.file(compress(HAM)), site.file(SPAM))[0]["known"] == 2


@pytest.mark.parametrize(
    "separator",
    [
        b"From \n",
        b"From \r\n",
        b"From -\n",
        b"From - Mon, 04 Jan 2027 10:00:00 GMT\n",
        b"From a@b 2027-01-04T10:00:00Z\n",
        b"From a Mon Jan  4 10:00:00 27\n>From b\n",
    ],
)
def test_unusual_separators(site, separator):
    box = b"".join(separator + raw for raw in mail.messages("ham", 5))
    assert site.json("learn", "ham", site.file(box))[0]["learned"] == {"ham": 5}


@given(st.integers(1, 700))
def test_an_mbox_is_split_alike_wherever_its_chunks_end(tmp_path, size):
    raws = mail.messages("ham", 200)
    with patch.object(mail_files, "CHUNK", 1600 + size):
        found = mail_files.read_file(str(mail.mbox(tmp_path / "box", raws)), print)
        assert [message.raw.strip() for message in found] == [raw.strip() for raw in raws]


def test_an_mbox_larger_than_memory_is_learned(site):
    filler = b"Content-Type: image/png\n\n" + b"QUJD" * 2**20
    box = site.path()
    with gzip.open(box, "wb", 1) as file:
        for number in range(150):
            file.write(b"From \nFrom: <%d@example.org>\n%b\n" % (number, filler))
    argv = ["prlimit", f"--as={450 * 2**20}", *MAILFILTER, "--config", site.config]
    subprocess.run([*argv, "learn", "ham", box], check=True)
    assert site.lessons() == {"ham": 150}


def test_a_message_past_the_limit_is_named_and_its_neighbours_are_read(site, monkeypatch):
    monkeypatch.setattr(mail_files, "MAX_MESSAGE", 2**20)
    box = mail.mbox(site.path(), [HAM, HAM + b"a" * 3 * 2**20, SPAM])
    _, out, err = site.attempt("learn", "ham", box)
    assert "learned 2 ham" in out and f"(over 1 MiB): {box}:2" in err


def test_many_messages_are_learned_in_pages_to_the_same_end(new_site, monkeypatch):
    whole, paged = new_site(), new_site()
    whole.train()
    for name in ("batch.IN_MEMORY", "teaching.PAGE", "teaching.MAX_READY"):
        monkeypatch.setattr(f"mailfilter.service.{name}", 7)
    paged.train()
    assert paged.scores() == whole.scores()


def test_deleted_mail_is_not_learned_but_can_be_forgotten(site):
    (site.folder / "box/cur").mkdir(parents=True)
    (site.folder / "box/cur/1:2,ST").write_bytes(SPAM)
    marks = [b"X-Mozilla-Status: 0009\n", b"Status: RO\nX-Status: AD\n"]
    box = mail.mbox(site.path(), [HAM, *(mark + SPAM for mark in marks)])
    _, out, err = site.attempt("learn", "ham", site.folder / "box", box)
    assert "learned 1 ham; 3 skipped" in out and "skipped 3 (deleted)" in err
    site.learn("spam", [SPAM])
    assert "forgot 1 spam" in site.run("forget", site.folder / "box")


def test_other_programs_files_are_read_or_refused_with_the_way_out(site):
    site.learn("ham", [HAM])
    emlx = b"%d    \n%b<?xml version='1.0'?><plist></plist>" % (len(HAM), HAM)
    assert site.json("learn", "ham", site.file(emlx))[0]["known"] == 1
    assert "doveadm backup" in site.error(
        "learn", "ham", site.file(b"2 M1e C6b38cd53\n\1\2N " + HAM)
    )
    assert "readpst" in site.attempt("learn", "ham", site.file(b"!BDN\0\0")).err
    assert site.lessons() == {"ham": 1}


def test_a_subfolder_that_is_named_too_is_not_said_to_be_skipped(site):
    for name, raw in (("box", HAM), ("box/.Archive", SPAM)):
        (site.folder / name / "cur").mkdir(parents=True)
        (site.folder / name / "cur/1").write_bytes(raw)
    _, out, err = site.attempt("learn", "ham", site.folder / "box", f"{site.folder}/box/.Archive/")
    assert "learned 2 ham\n" in out and not err


def test_a_mail_programs_folder_gives_only_its_wanted_mail(site):
    ham = mail.messages("ham", 3)
    box = b"From - Mon Jan  4 09:00:00 2027\n"
    files = {
        "Inbox": box + ham[0] + box + b"X-Evolution: 0000000a-0012\r\n" + SPAM, "Inbox.msf": b"",
        "Junk": box + SPAM, "Junk.msf": b"", "popstate.dat": b"# state", ",3": SPAM,
        "Dovecot upgrade.eml": ham[1], "A.mbox/Messages/1.eml": ham[2],
        "A.mbox/Attachments/1/notes.txt": b"some words",
    }  # fmt: skip
    for name, data in files.items():
        (site.folder / "box" / name).parent.mkdir(parents=True, exist_ok=True)
        (site.folder / "box" / name).write_bytes(data)
    assert "Junk" in site.attempt("learn", "ham", site.folder / "box").err
    assert site.lessons() == {"ham": 3} and site.learn("ham", ham)["known"] == 3
    assert "MMDF" in site.error("learn", "ham", site.file(b"\1\1\1\1\n" + HAM))
