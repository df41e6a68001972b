"""A damaged store: it is named, and what is sound is saved and served."""

import os
import sqlite3
from contextlib import closing
from random import Random
from threading import Timer

import mail
import pytest
from harness import id_in, until
from mail import HAM, SPAM

from mailfilter import config as configuration
from mailfilter.store import damage, mending
from mailfilter.store.connect import connect
from mailfilter.store.replica import Replica

PAGE = 16384


def database(site, part):
    return closing(connect(configuration.load(site.config), part))


def zero(site, part, *numbers):
    """Pages count from 1."""
    with database(site, part) as db:
        db.scrub()
    with (site.state / f"{part}.db").open("r+b") as file:
        for number in numbers:
            file.seek((number - 1) * PAGE)
            file.write(bytes(PAGE))


def pages(site, part, table, kind="leaf"):
    with closing(sqlite3.connect(site.state / f"{part}.db")) as db:
        sql = "SELECT pageno, ncell FROM dbstat WHERE name = ? AND pagetype = ? ORDER BY path"
        return dict(db.execute(sql, (table, kind)).fetchall())


def problems(site):
    lines = site.attempt("doctor").out.splitlines()
    return [x for x in lines if x.split()[:2] == ["problem", "store"]]


def judges_well(site):
    return [x["verdict"] for x in site.classify(HAM, SPAM)] == ["ham", "spam"]


def test_an_empty_ledger_is_an_error_and_overwrites_no_backup(site):
    site.train()
    site.run("backup", backup := site.path(".db"))
    saved = backup.read_bytes()
    with database(site, "ledger") as db:
        db.scrub()
    (site.state / "ledger.db").write_bytes(b"")
    for argv in (["status"], ["learn", "ham", site.file(HAM)], ["backup", backup], ["rebuild"]):
        assert "ledger.db" in site.error(*argv)
    assert "it is empty" in problems(site)[0] and backup.read_bytes() == saved
    site.run("restore", backup)
    assert site.lessons() == {"ham": 40, "spam": 40} and not problems(site)


def test_a_store_that_has_vanished_overwrites_no_backup(site, new_site):
    site.train()
    site.run("backup", backup := site.path(".db"))
    assert "has never had any" in new_site().error("backup", backup)


@pytest.mark.parametrize("way", ["rebuild", "restore", "start"])
def test_zeroed_pages_cost_only_the_lessons_on_them(site, upstream, way):
    site.train(200)
    site.run("backup", backup := site.path(".db"))
    leaves = pages(site, "ledger", "messages")
    chosen = list(leaves)[2], list(leaves)[-3]
    zero(site, "ledger", *chosen)
    assert "ledger.db is damaged" in problems(site)[0]
    if way == "restore":
        assert "only what is sound" in site.attempt("backup", backup).err
        site.run("backup", backup)
        assert len(list(site.folder.glob(f"{backup.name}.before-*"))) == 1
        site.run("restore", backup, "--yes")
    elif way == "start":
        (site.state / "model.snapshot").unlink(missing_ok=True)
        site.serve().send(SPAM)
        assert b"X-Spam-Flag" in upstream.messages[0]
    else:
        site.run("rebuild")
    assert sum(site.lessons().values()) == 400 - sum(map(leaves.get, chosen))
    assert not problems(site) and judges_well(site)
    (kept,) = site.state.glob("ledger.db.damaged-*")
    assert f"{kept} is left" in site.attempt("doctor").out
    site.learn("ham", [HAM])


def test_whichever_page_is_zeroed_a_rebuild_leaves_a_sound_store(site):
    site.train(60)
    site.learn("spam", [mail.message("ham", 1)])
    with database(site, "ledger") as db:
        db.scrub()
    path = site.state / "ledger.db"
    whole, texts = path.read_bytes(), pages(site, "ledger", "messages")
    for number in range(2, len(whole) // PAGE + 1):
        for file in site.state.glob("ledger.db*"):
            file.unlink()
        path.write_bytes(whole[: (number - 1) * PAGE] + bytes(PAGE) + whole[number * PAGE :])
        site.run("backup", site.path(".db"))
        site.run("rebuild")
        assert not list(damage.examine(configuration.load(site.config))), number
        assert sum(site.lessons().values()) >= 120 - texts.get(number, 0), number
        site.learn("ham", [HAM, mail.message("ham", 1)])


def test_a_bad_page_above_the_rows_costs_none_and_revives_none(site):
    site.train(300)
    site.run("forget", "--lesson", 5)
    daemon = site.serve(quarantine_above=0.25)
    held = [id_in(daemon.send(raw + b"x\r\n" * 9000)) for raw in mail.messages("spam", 20)]
    daemon.stop()
    site.run("quarantine", "delete", held.pop())
    for part, table in (("ledger", "messages"), ("ledger", "lessons"), ("quarantine", "held")):
        zero(site, part, *(inner := pages(site, part, table, "internal")))
        assert inner
        site.run("rebuild")
    assert sum(site.lessons().values()) == 599 and not problems(site)
    assert [x["id"] for x in site.json("quarantine", "list")] == held


def test_damaged_recent_and_held_mail_is_mended_under_a_running_daemon(site, upstream):
    site.train()
    daemon = site.serve(quarantine_above=0.25)
    for _, raw in mail.mixed(100, start=100):
        daemon.send(raw)
    daemon.stop()
    held, lost = len(site.json("quarantine", "list")), {}
    for part, table in (("recent", "received"), ("quarantine", "held")):
        number, lost[part] = list(pages(site, part, table).items())[1]
        zero(site, part, number, *list(pages(site, part, f"{table}_for"))[:1])
    assert len(problems(site)) == 2
    daemon = site.serve()
    site.run("backup", site.path(".db"))
    site.run("rebuild")
    assert len(site.json("recent", "--limit", 0)) == 200 - lost["recent"]
    assert len(site.json("quarantine", "list")) == held - lost["quarantine"]
    message_id = id_in(daemon.send(SPAM))
    until(lambda: message_id in site.run("recent"))
    assert message_id in site.run("quarantine", "list") and not problems(site)


def test_a_start_gives_up_no_ledger_unasked_and_a_backup_keeps_the_earlier_one(site):
    site.train(200)
    site.run("backup", backup := site.path(".db"))
    zero(site, "ledger", *pages(site, "ledger", "messages"))
    (site.state / "model.snapshot").unlink(missing_ok=True)
    daemon = site.serve()
    assert daemon.send(HAM).startswith("250") and "has lost 400 of 400 stored lessons" in daemon.log
    assert "has lost 400 of 400" in site.error("rebuild") and problems(site)
    site.run("backup", backup)
    site.run("restore", *site.folder.glob(f"{backup.name}.before-*"))
    assert site.lessons() == {"ham": 200, "spam": 200}


@pytest.mark.parametrize("share", [0, 0.05, 0.3, 0.6])
def test_with_much_of_the_ledger_gone_the_snapshot_and_the_lists_serve(site, upstream, share):
    site.train(1000)
    site.run("block", "bad.example")
    zero(site, "ledger")
    path = site.state / "ledger.db"
    os.truncate(path, size := int(path.stat().st_size * share) // PAGE * PAGE)
    daemon = site.serve()
    assert daemon.send(HAM, sender="a@bad.example").startswith("550")
    assert daemon.send(SPAM).startswith("250") and b"X-Spam-Flag" in upstream.messages[0]
    assert path.stat().st_size == size and problems(site)


def test_no_score_gets_mail_refused_while_the_lists_are_lost(site):
    site.train()
    site.run("allow", "friend@example.net")
    for file in site.state.glob("people.db*"):
        file.unlink()
    daemon = site.serve(quarantine_above=0.25, reject_above=0.3)
    assert id_in(daemon.send(SPAM, sender="friend@example.net")) in site.run("quarantine", "list")
    (site.state / "people.lost").unlink()
    until(lambda: daemon.send(SPAM).startswith("550"))


def test_mending_overwrites_nothing_that_is_committed_meanwhile(site):
    site.train()
    site.serve(quarantine_above=0.25).send(SPAM)
    zero(site, "quarantine", *pages(site, "quarantine", "held_for_on_author_id"))
    writer = sqlite3.connect(site.state / "quarantine.db", check_same_thread=False)
    writer.execute("UPDATE held SET size = 1")
    keep = mending._keep
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mending, "_keep", lambda *x: [keep(*x), Timer(0.3, writer.commit).start()])
        assert "being written to" in site.error("rebuild")
    site.run("rebuild")
    assert writer.execute("SELECT size FROM held").fetchall() == [(1,)] and not problems(site)


def test_a_bad_byte_in_a_contact_or_a_weight_stops_nothing(any_site):
    any_site.train()
    any_site.run("block", "a.example")
    with database(any_site, "people") as db:
        db.query("UPDATE contacts SET subject = ?", b"\xff.example")
    with database(any_site, "ledger") as db:
        db.query("UPDATE weights SET data = ? WHERE lesson = 3", b"\1" * 32)
    (any_site.state / "model.snapshot").unlink(missing_ok=True)
    assert any_site.serve().send(HAM).startswith("250") and judges_well(any_site)
    assert ".example" in any_site.run("senders")


def test_lost_lists_are_named_and_their_backup_is_kept(site):
    site.train()
    site.run("block", "a.example")
    site.run("backup", backup := site.path(".db"))
    with database(site, "people") as db:
        db.scrub()
    (site.state / "people.db").write_bytes(b"")
    daemon = site.serve()
    assert daemon.send(HAM).startswith("250") and daemon.stop() == 0
    assert "people.db is damaged" in daemon.log and "people.db" in problems(site)[0]
    assert "restore BACKUP" in site.attempt("rebuild").err
    site.run("backup", backup)
    site.run("restore", *site.folder.glob(f"{backup.name}.before-*"), "--yes")
    assert "a.example" in site.run("senders")


@pytest.mark.parametrize("part", ["ledger", "quarantine", "people"])
def test_a_part_that_was_deleted_does_not_pass_for_a_new_one(site, part):
    site.train()
    site.run("block", "a.example")
    held = id_in((daemon := site.serve(quarantine_above=0.25)).send(SPAM))
    daemon.stop()
    site.run("backup", backup := site.path(".db"))
    for file in site.state.glob(f"{part}.db*"):
        file.unlink()
    site.learn("ham", [HAM])
    daemon = site.serve()
    site.run("backup", backup)
    until(lambda: "had vanished" in daemon.log)
    assert f"{part}.lost" in site.attempt("doctor").out
    site.run("restore", *site.folder.glob(f"{backup.name}.before-*"), "--yes")
    assert held in site.run("quarantine", "list") and "a.example" in site.run("senders")
    assert "vanished" not in site.attempt("doctor").out and judges_well(site)


def test_a_dropped_database_is_noticed_and_a_move_to_another_is_no_loss(new_site, postgres):
    site = new_site()
    site.train()
    site.configure(store=(url := postgres.new_database()))
    site.train()
    assert "vanished" not in site.attempt("doctor").out
    name = url.rpartition("/")[2]
    postgres.execute(f"DROP DATABASE {name} (FORCE)", f"CREATE DATABASE {name}")
    assert "lessons had vanished" in site.attempt("doctor").out


def test_a_file_that_is_cut_short_costs_only_its_end(site):
    site.train(200)
    daemon = site.serve(quarantine_above=0.25)
    for raw in mail.messages("spam", 60):
        daemon.send(raw)
    daemon.stop()
    for part in ("ledger", "quarantine"):
        zero(site, part)
        path = site.state / f"{part}.db"
        os.truncate(path, path.stat().st_size - PAGE)
    assert len(problems(site)) == 2
    site.run("backup", site.path(".db"))
    site.run("rebuild")
    assert sum(site.lessons().values()) > 350 and len(site.json("quarantine", "list")) > 30
    assert not problems(site) and len(list(site.state.glob("*.damaged-*"))) == 2


def test_no_mail_is_entrusted_to_a_file_that_was_emptied(site):
    site.train()
    daemon = site.serve(quarantine_above=0.25)
    daemon.send(SPAM)
    site.run("backup", backup := site.path(".db"))
    zero(site, "quarantine")
    os.truncate(site.state / "quarantine.db", 0)
    assert daemon.send(SPAM).startswith("452")
    site.run("restore", backup, "--yes")
    assert id_in(daemon.send(SPAM)) in site.run("quarantine", "list") and not problems(site)


@pytest.mark.parametrize(("part", "column"), [("ledger", b"retired_at"), ("people", b"source")])
def test_a_bad_byte_in_the_name_of_a_column_is_mended(site, part, column):
    site.train()
    site.run("block", "a.example")
    zero(site, part)
    path = site.state / f"{part}.db"
    path.write_bytes(path.read_bytes().replace(column, b"x" + column[1:], 1))
    assert f"{part}.db is damaged" in problems(site)[0]
    site.run("rebuild")
    assert sum(site.lessons().values()) == 80 and "a.example" in site.run("senders")
    assert not problems(site)


@pytest.mark.parametrize(
    "change",
    ["weights SET weight = weight + 4194304 WHERE lesson = 3", "model SET version = version * 99"],
)
def test_a_wild_number_is_named_and_moves_no_verdict(any_site, change):
    any_site.train()
    scores = any_site.scores()
    with database(any_site, "ledger") as db:
        db.query(f"UPDATE {change}")
    (any_site.state / "model.snapshot").unlink(missing_ok=True)
    assert "damaged" in problems(any_site)[0] and any_site.scores() == scores
    any_site.run("rebuild")
    assert not problems(any_site)


def test_a_restore_replaces_a_damaged_held_message(any_site, upstream):
    any_site.train()
    held = id_in(any_site.serve(quarantine_above=0.25).send(SPAM))
    any_site.run("backup", backup := any_site.path(".db"))
    with database(any_site, "quarantine") as db:
        db.query("UPDATE held SET message = ?", b"?" + SPAM[1:])
    any_site.run("restore", backup, "--yes")
    any_site.run("quarantine", "release", held)
    assert upstream.messages[0].endswith(SPAM)


def test_a_file_of_which_nothing_can_be_read_is_set_aside(site):
    site.train()
    site.run("recent")
    zero(site, "recent", 1)
    assert "recent.db" in problems(site)[0]
    site.run("backup", site.path(".db"))
    assert "nothing in" in site.attempt("rebuild").err and not problems(site)


@pytest.mark.parametrize("column", ["settings", "notes"])
def test_a_bad_byte_in_the_head_makes_for_a_refit(any_site, upstream, column):
    any_site.train()
    scores = any_site.scores()
    with database(any_site, "ledger") as db:
        data = db.value(f"SELECT {column} FROM model")
        db.query(f"UPDATE model SET {column} = ?", data[:3] + b"\xff" + data[4:])
    any_site.run("backup", any_site.path(".db"))
    assert "head is damaged" in problems(any_site)[0]
    any_site.serve().send(SPAM)
    assert b"X-Spam-Flag" in upstream.messages[0] and any_site.scores() == scores


def test_a_bad_byte_in_an_excerpt_costs_that_lesson_only(any_site):
    any_site.train()
    with database(any_site, "ledger") as db:
        sql = "SELECT digest, excerpt FROM messages JOIN lessons ON message = digest WHERE id = 7"
        ((digest, data),) = db.query(sql)
        db.query(
            "UPDATE messages SET excerpt = ? WHERE digest = ?",
            data[:30] + b"\xff" + data[31:],
            digest,
        )
    (any_site.state / "model.snapshot").unlink(missing_ok=True)
    assert "lesson 7 is damaged" in problems(any_site)[0] and judges_well(any_site)
    for argv in (["lessons", "--suspect"], ["words"], ["backup", any_site.path(".db")]):
        any_site.run(*argv)
    assert "forgot 1 lesson" in any_site.attempt("rebuild").err
    assert sum(any_site.lessons().values()) == 79 and not problems(any_site)


@pytest.mark.parametrize("table", ["changes", "undo", "messages"])
def test_no_bad_byte_in_what_the_model_is_made_from_stops_it(site, table):
    site.train()
    random, (key, column) = (
        Random(0),
        ("digest", "excerpt") if table == "messages" else ("position", "data"),
    )
    for number in range(12):
        site.learn("spam", [raw := mail.message("ham", 100 + number)])
        with database(site, "ledger") as db:
            name, data = db.query(f"SELECT {key}, {column} FROM {table} ORDER BY rowid DESC")[0]
            at = random.randrange(min(len(data), 200))
            bad = data[:at] + bytes([random.randrange(256)]) + data[at + 1 :]
            db.query(f"UPDATE {table} SET {column} = ? WHERE {key} = ?", bad, name)
        site.run("forget", site.file(raw))
        assert all(abs(score) < 10 for score in site.scores())


@pytest.mark.parametrize(
    ("column", "spoil"),
    [
        *((x, lambda data: b"?" + data[1:]) for x in ("record", "envelope", "message")),
        ("envelope", lambda data: data.replace(b"TO:<b@", b"TO:<c@")),
    ],
)
def test_a_damaged_held_message_is_named_and_not_delivered(any_site, upstream, column, spoil):
    any_site.train()
    message_id = id_in(any_site.serve(quarantine_above=0.25).send(SPAM))
    with database(any_site, "quarantine") as db:
        db.query(f"UPDATE held SET {column} = ?", spoil(db.value(f"SELECT {column} FROM held")))
    assert message_id in problems(any_site)[0] and message_id in any_site.run("quarantine", "list")
    assert "damaged" in any_site.error("quarantine", "release", message_id)
    assert SPAM[1:].decode() in any_site.run("quarantine", "show", message_id, "--raw")
    any_site.run("quarantine", "delete", message_id)
    assert not upstream.messages and not problems(any_site)


def holds(site, text):
    return any(text in file.read_bytes() for file in site.state.glob("*.db*"))


def test_expired_and_deleted_mail_is_gone_from_the_files_which_shrink(site):
    site.train()
    daemon = site.serve(quarantine_above=100)
    for number in range(20):
        daemon.send(
            mail.message("ham", number, f"confidential {mail.GTUBE}") + b"confidential\r\n" * 30_000
        )
    daemon.stop()
    assert holds(site, b"confidential")
    site.run("quarantine", "delete", "--since", "1d", "--yes")
    site.serve(limits={"recent_days": 1e-9})
    until(lambda: not holds(site, b"confidential"))
    assert (site.state / "quarantine.db").stat().st_size < 2**20


def test_a_sound_change_is_followed_without_a_recount(site, monkeypatch):
    site.train()
    (follower := Replica(configuration.load(site.config))).current()
    site.learn("spam", [HAM])
    monkeypatch.delattr(Replica, "_recount")
    assert follower.current().model.sizes == {"ham": 40, "spam": 41}
