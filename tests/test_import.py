"""`import`, on mail as servers and mail programs keep it."""

import os
from email.utils import formatdate

import mail
import pytest
from packing import part

START = 1_700_000_000


def maildir(folder, label, count, start=0, flags="S"):
    """The higher a message's number, the newer it is."""
    for name in ("cur", "new", "tmp"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    paths = [
        folder / f"cur/{START + n}.M{label}.host:2,{flags}" for n in range(start, start + count)
    ]
    for path, raw in zip(paths, mail.messages(label, count, start), strict=True):
        path.write_bytes(raw)
    return paths


def roles(site, *argv):
    (result,) = site.json("import", *argv, "--dry-run")
    base = str(site.folder) + "/"
    return {row["folder"].removeprefix(base): row["role"] for row in result["folders"]}


@pytest.fixture
def server(site):
    return site.folder / "vmail"


def test_a_server_is_learned_and_the_administrator_is_told_how_well(any_site):
    site, ann, bob = any_site, *(any_site.folder / f"vmail/example.com/{x}/Maildir" for x in "ab")
    maildir(ann, "ham", 30)
    maildir(bob / ".Archive.2025", "ham", 30, 30)
    maildir(bob, "spam", 5, 200, flags="ST")
    maildir(ann / ".Junk", "spam", 30)
    maildir(bob / ".&BCEEPwQwBDw-", "spam", 10, 30)
    maildir(ann / ".Trash", "spam", 5, 100)
    maildir(ann / ".Drafts", "ham", 5, 100)
    (misfiled,) = maildir(ann, "spam", 1, 50)
    (sent,) = maildir(ann / ".Sent", "ham", 1, 300)
    sent.write_bytes(
        b'From: Ann <Ann@example.com>\nTo: "Doe, J" <j@a.org>, k@b.org\nCc: l@c.org\nMessage-ID: <1@a>\n\nsecret'
    )
    assert "would read 61 ham, 40 spam, 1 sent" in site.run(
        "import", site.folder / "vmail", "--dry-run"
    )
    assert site.lessons() == {}

    (result,) = site.json("import", site.folder / "vmail")
    assert (result["learned"], result["correspondents"]) == ({"ham": 61, "spam": 40}, 3)
    assert result["held_out"] == {"ham": 12, "tagged": 1, "spam": 8, "missed": 0}
    assert [row["source"] for row in result["misfiled"]] == [str(misfiled)]
    reply = site.file(
        b"From: k@b.org\r\nIn-Reply-To: <1@a>\r\n\r\n" + mail.text("spam", 7).encode()
    )
    assert site.json("classify", reply, "--to", "ann@example.com")[0]["verdict"] == "ham"

    number = result["misfiled"][0]["lesson"]
    assert mail.text("spam", 50) in site.run("lessons", number)
    assert site.json("explain", "--lesson", number)[0]["clues"]
    assert site.json("learn", "spam", "--lesson", number)[0]["relabelled"] == 1
    site.run("forget", "--lesson", site.json("lessons", "--label", "ham")[0]["lesson"])
    scores = site.scores()
    (again,) = site.json("import", site.folder / "vmail")
    assert (again["learned"], again["known"], again["overruled"]) == ({}, 99, 2)
    assert site.scores() == scores
    assert site.json("import", site.folder / "vmail", "--all")[0]["learned"] == {"ham": 1}
    site.run("forget", "--source", "import", "--yes")
    assert site.lessons() == {"spam": 1}
    assert "learned 60 ham, 40 spam; 1 left as a person said" in site.run(
        "import", site.folder / "vmail"
    )


def test_a_later_run_follows_the_users_moves(site, server):
    path, _ = maildir(server / "ann", "ham", 2)
    maildir(server / "ann/.Junk", "spam", 1)
    site.run("import", server)
    for folder, lessons in ((".Junk", {"ham": 1, "spam": 2}), ("", {"ham": 2, "spam": 1})):
        path = path.rename(server / "ann" / folder / "cur" / path.name)
        assert site.json("import", server)[0]["relabelled"] == 1
        assert site.lessons() == lessons


def test_it_takes_neither_its_own_unread_verdicts_nor_what_users_disagree_on(site, server):
    tagged, passed = b"X-Spam-Flag: YES\nX-Mailfilter-Id: 1\n", b"X-Mailfilter-Id: 2\n"
    cases = [(".Junk", tagged, ""), ("", passed, ""), (".Junk", passed, ""), ("", passed, "S")]
    for number, (folder, stamp, flags) in enumerate(cases):
        (path,) = maildir(server / "ann" / folder, "ham", 1, number, flags)
        path.write_bytes(stamp + path.read_bytes())
    maildir(server / "ann", "newsletter", 1)
    maildir(server / "bob/.Junk", "newsletter", 1)
    _, out, err = site.attempt("import", server)
    assert "learned 1 ham, 1 spam" in out
    assert "skipped 2 (filed by our own verdict" in err and "skipped 2 (filed both" in err


def test_the_newest_are_taken_over_all_users(site, server):
    maildir(server / "ann", "ham", 6)
    maildir(server / "bob", "ham", 2, 10)
    dated = [
        b"Date: %b\n%b" % (formatdate(START + n).encode(), mail.message("ham", n)) for n in (-9, 20)
    ]
    (server / "cy").mkdir()
    (server / "cy/Inbox").write_bytes(b"".join(b"From \n%b\n" % raw for raw in dated))
    assert "5 older" in site.run("import", server, "--limit", 4)
    assert site.learn("ham", [mail.message("ham", n) for n in (5, 10, 11, 20)])["known"] == 4


LAYOUTS = {
    "Maildir++": {
        "spam/Maildir": "inbox", "spam/Maildir/.INBOX.Junk E-mail": "junk", "spam/Maildir/.Projects": "unknown",
        "spam/Maildir/.Gel&APY-schte Elemente.Archiv": "trash", "spam/Maildir/.迷惑メール": "junk",
        "spam/Maildir/.Courrier ind&AOk-sirable": "junk", "spam/Maildir/.Itens Enviados": "sent",
    },
    "users without a home": {"ann": "inbox", "spam": "unknown", "ann/.Spam": "junk", "archive": "unknown",
        "sent": "unknown", "quarantine": "unknown"},
    "names that may mean the opposite": {
        "a": "inbox", "a/.Junk.Not spam": "unknown", "a/.Junk.2020": "junk", "a/.Junk-1": "junk",
        "a/.Archive.Spam reports": "unknown", "a/.Archive.Work": "archive",
    },
    "folders as directories": {
        "ann": "inbox", "ann/Junk": "junk", "ann/Archives/2020": "archive", "ann/Work": "unknown",
    },
    "a synchronised account": {"a/INBOX": "inbox", "a/[Gmail]/Spam": "junk", "a/Lists": "unknown"},
}  # fmt: skip


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_layouts_of_servers(site, server, name):
    for folder in LAYOUTS[name]:
        maildir(server / folder, "ham", 1)
    assert roles(site, server) == {f"vmail/{path}": role for path, role in LAYOUTS[name].items()}


def test_a_folder_that_is_named_by_itself_keeps_its_role(site, server):
    for folder in ("", ".Junk", ".Projects"):
        maildir(server / folder, "ham", 1)
    found = roles(site, server / ".Junk", server / ".Projects", server, server)
    assert found == {"vmail": "inbox", "vmail/.Junk": "junk", "vmail/.Projects": "unknown"}
    assert "would read 1 ham, 1 spam;" in site.run("import", server, server / ".Junk", "--dry-run")


def test_it_can_be_told_other_names(site, server):
    for folder in (
        "",
        ".Junk",
        ".Trash",
        ".Work.2020",
        ".Phish",
        ".Archive",
        ".Old.Sent",
        ".Xspam",
    ):
        maildir(server / folder, "ham", 1)
    assert "--ham '*'" in site.run("import", server, "--dry-run")
    found = roles(site, server, "--ham", "*", "--spam", "phish", "--skip", "Arch*")
    assert list(found.values()) == [
        "inbox",
        "skipped",
        "junk",
        "sent",
        "junk",
        "trash",
        "archive",
        "unknown",
    ]


def test_a_thunderbird_profile(site):
    account = site.folder / "profile/ImapMail/mail.example.com"
    (account / "Archives.sbd").mkdir(parents=True)
    (site.folder / "profile/places.sqlite").write_bytes(b"SQLite format 3\0")
    (account / "INBOX.msf").write_text("// <!-- <mdb:mork")
    for number, name in enumerate(["INBOX", "Junk", "Trash", "Archives.sbd/2024"]):
        flags = [(b"0001", b"00000000"), (b"0009", b"00000000"), (b"0001", b"00200000")]
        stamps = [b"X-Mozilla-Status: %b\r\nX-Mozilla-Status2: %b\r\n" % pair for pair in flags]
        forged = b"X-Mozilla-Status: 0008\r\n"
        raws = mail.messages("ham", 3, 10 * number)
        mail.mbox(account / name, [a + forged + b for a, b in zip(stamps, raws, strict=True)])
    out = site.run("import", site.folder / "profile")
    assert "learned 2 ham, 1 spam" in out and out.count("2 deleted") == 3


def test_a_takeout_file(site):
    labels = ["Inbox,Opened", "Archived", "Spam,Unread", "Trash,Inbox", "Sent", "Drafts",
              '"Spam, or not",Opened', "=?UTF-8?B?0KHQv9Cw0Lw=?=", "Ruslpóstur"]  # fmt: skip
    raws = [
        b"X-GM-THRID: 1\r\nX-Gmail-Labels: %b\r\n%b" % (x.encode(), mail.message("ham", number))
        for number, x in enumerate(labels)
    ]
    box = mail.mbox(site.folder / "All mail Including Spam and Trash.mbox", raws)
    assert "learned 3 ham, 2 spam; 1 correspondent" in site.run("import", box)
    _, out, err = site.attempt("learn", "ham", box)
    assert "3 skipped" in out and "labelled as junk in Gmail" in err


def test_apple_mail(site):
    for number, name in enumerate(["INBOX", "Junk", "Junk"]):
        folder = site.folder / f"V10/{'A' * 36}/{name}.mbox/{'B' * 36}/Data/1/Messages"
        folder.mkdir(parents=True, exist_ok=True)
        raw, flags = mail.message("ham", number), b"<key>flags</key><integer>%d</integer>" % number
        (folder / f"{number}.emlx").write_bytes(
            b"%d   \n%b<plist>%b</plist>" % (len(raw), raw, flags)
        )
    assert "learned 1 ham, 1 spam" in site.run("import", site.folder / "V10")


def test_bad_input(site, server):
    assert "No such file" in site.error("import", server)
    (server / "empty").mkdir(parents=True)
    assert "found no Maildir" in site.error("import", server)
    broken, empty, _ = maildir(server / os.fsdecode(b"\xff\x1b[2J"), "ham", 3)
    broken.write_bytes(b"\x1f\x8bnot gzip")
    empty.write_bytes(part(b""))
    (server / "loop").symlink_to(server)
    status, out, err = site.attempt("import", server)
    assert (
        status == 0
        and "learned 1 ham" in out
        and "cannot unpack" in err
        and "\x1b" not in out + err
    )
    assert site.json("import", server)[0]["known"] == 1
    (server / "bob/mailboxes/INBOX/dbox-Mails").mkdir(parents=True)
    (server / "Archive.mbox.gz").write_bytes(b"\x1f\x8bcut")
    status, out, err = site.attempt("import", server, "--spam", "nosuch")
    assert status == 0 and "doveadm backup" in err and "no folder is called nosuch" in err
    assert "doveadm backup" in site.error("import", server / "bob")
