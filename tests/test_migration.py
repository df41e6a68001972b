"""Stores and backups that earlier releases wrote, on both databases."""

import json
import re
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import mail
import pytest
from harness import MAILFILTER, without_stamp

from mailfilter import config as configuration
from mailfilter.store import schema
from mailfilter.store.connect import connect
from mailfilter.store.ledger import Ledger

FIXTURES = Path(__file__).parent / "fixtures"
FORMAT_1 = {
    "ledger": ["head", "lessons", "excerpts", "cursors", "log"],
    "recent": ["recent", "nodes"],
    "quarantine": ["quarantine"],
}
LISTINGS = [["lessons", "--limit", 0], ["recent"], ["quarantine", "list"]]


def old_backup(site, name="format-1-history"):
    site.configure(limits={"recent_days": 100_000})
    path = site.path(".db")
    with closing(sqlite3.connect(path)) as made:
        made.executescript((FIXTURES / f"{name}.sql").read_text())
    return path, json.loads((FIXTURES / f"{name}.json").read_text())


def raw_connection(site, part):
    """One that migrates nothing, as an old node has."""
    if url := site.settings.get("store"):
        import psycopg

        return closing(psycopg.connect(url, autocommit=True))
    return closing(sqlite3.connect(site.state / f"{part}.db", isolation_level=None))


def old_store(site, name="format-1-history"):
    path, expected = old_backup(site, name)
    site.state.mkdir()
    postgres = "store" in site.settings
    for part, tables in FORMAT_1.items():
        with closing(sqlite3.connect(path)) as saved, raw_connection(site, part) as live:
            live.execute("CREATE TABLE IF NOT EXISTS versions (part TEXT PRIMARY KEY, version INT)")
            live.execute(f"INSERT INTO versions VALUES ('{part}', 1)")
            for table in tables:
                asking = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOT NULL"
                for (sql,) in saved.execute(asking, [table]):
                    ported = sql.replace("BLOB", "BYTEA").replace(
                        "INTEGER PRIMARY", "BIGINT PRIMARY"
                    )
                    live.execute(ported if postgres else sql)
                for row in saved.execute(f"SELECT * FROM {table}"):
                    places = ",".join(["%s" if postgres else "?"] * len(row))
                    live.execute(f"INSERT INTO {table} VALUES ({places})", row)
    return expected


def assert_whole(site, expected):
    for command in LISTINGS:
        listed, wanted = site.json(*command), expected[command[0]]
        # A lesson that met an untrained model is scored anew by each refit.
        for row, old in zip(listed, wanted, strict=True):
            if old.get("score_before", 0) is None:
                row["score_before"] = None
            for added in ("signals", "from"):
                if added not in old:
                    row.pop(added, None)
        assert listed == wanted


def format_of(site, part):
    with raw_connection(site, part) as db:
        return db.execute(f"SELECT version FROM versions WHERE part = '{part}'").fetchone()[0]


@pytest.mark.parametrize("name", ["format-1", "format-1-history"])
@pytest.mark.parametrize("how", ["in place", "restored"])
def test_format_1_opens_whole(any_site, upstream, how, name):
    if how == "in place":
        expected = old_store(any_site, name)
    else:
        backup, expected = old_backup(any_site, name)
        before = backup.read_bytes()
        any_site.run("restore", backup)
        assert backup.read_bytes() == before
    assert_whole(any_site, expected)
    scores = any_site.scores()
    any_site.run("rebuild")
    assert any_site.scores() == scores
    assert any_site.learn("ham", mail.messages("ham", 10, start=2))["known"] == 10
    any_site.run("quarantine", "release", expected["quarantine"][0]["id"])
    assert len(upstream.messages) == 1 and any_site.json("quarantine", "list") == []


def test_all_that_format_1_knew_still_works(any_site, upstream):
    expected = old_store(any_site)
    files = {name: any_site.file(text) for name, text in expected["files"].items()}
    assert any_site.json("learn", "newsletter", *files.values())[0]["known"] == 4
    rows = any_site.json("classify", *files.values())[1:]  # the first has its links read otherwise
    assert [row["signals"][0]["name"] for row in rows] == ["taught", "taught", "gtube"]
    any_site.configure(recipients={"a.example": {"subject_tag": mail.text("spam", 0).split()[0]}})
    assert any_site.learn("spam", mail.messages("spam", 1))["known"] == 1
    assert any_site.json("forget", *files.values())[0]["forgotten"] == {"newsletter": 4}

    assert any_site.json("forget", "--source", "oops", "--yes")[0]["brought_back"] == {"ham": 2}
    oldest = any_site.json("lessons", "--limit", 0)[-1]
    assert (oldest["lesson"], oldest["label"], oldest["source"]) == (1, "ham", "first")
    ledger = Ledger(connect(configuration.load(any_site.config), "ledger"))
    assert ledger.cursor("spam imaps://ann@mail.example.com:993/Junk") == "7 42"

    first = expected["recent"][-1]["id"]
    assert [row["id"] for row in any_site.json("recent", "--to", "<b@example.com>")][-1] == first
    any_site.run("learn", "spam", "--id", first)
    assert any_site.json("lessons")[0]["lesson"] > 31  # the last number that format 1 gave
    assert any_site.learn("spam", [mail.message("ham", 60)])["known"] == 1
    assert any_site.json("what-if", "--quarantine-above", 100)[0]["changes"] == 0

    any_site.run("quarantine", "release", expected["quarantine"][0]["id"])
    (delivery,) = upstream.deliveries
    assert without_stamp(delivery.data) == mail.SURE_SPAM + ".ÿ\r\n".encode()
    assert delivery.rcpts == [b"RCPT TO:<a@example.com>", b"RCPT TO:<c@example.com>"]


KILLED_AT_A_STATEMENT = """
import os, signal, sys
from mailfilter import cli
from mailfilter.store.database import Database

query, left = Database.query, int(sys.argv[1])

def counted(db, sql, *values):
    global left
    if sql.startswith(("ALTER", "INSERT", "DROP", "UPDATE", "COMMIT")) and (left := left - 1) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    return query(db, sql, *values)

Database.query = counted
sys.exit(cli.run(sys.argv[2:]))
"""


def test_a_migration_that_is_killed_anywhere_loses_nothing(any_site):
    expected, formats = old_store(any_site), []
    for statements in range(0, 200, 3):  # each run gets further than the one before
        argv = [sys.executable, "-c", KILLED_AT_A_STATEMENT, str(statements)]
        done = subprocess.run([*argv, "--config", any_site.config, "status"], capture_output=True)
        formats.append([format_of(any_site, part) for part in FORMAT_1])
        if formats[-1][0] == 1:
            with raw_connection(any_site, "ledger") as db:
                assert db.execute("SELECT count(*) FROM excerpts").fetchone()[0] == 28
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 0 and formats[:4] == [[1, 1, 1]] * 4 and formats[-1] == [2, 2, 2]
    assert_whole(any_site, expected)


def test_a_full_disk_leaves_format_1_as_it_was(site):
    expected = old_store(site)
    full = ["prlimit", "--fsize=40000", *MAILFILTER, "--config", site.config]
    done = subprocess.run([*full, "status"], capture_output=True, text=True)
    assert done.returncode == 75 and re.search("disk.*stays whole, in store format 1", done.stderr)
    assert format_of(site, "ledger") == 1
    assert_whole(site, expected)


def test_nodes_that_start_at_once_migrate_once(any_site):
    expected = old_store(any_site)

    def start(_):
        argv = [*MAILFILTER, "--config", any_site.config, "status", "--json"]
        return json.loads(subprocess.run(argv, capture_output=True, check=True).stdout)

    with ThreadPoolExecutor(5) as pool:
        first, *others = pool.map(start, range(5))
    assert others == [first] * 4
    assert_whole(any_site, expected)


def test_a_node_that_still_runs_the_old_version_can_write_nowhere(any_site):
    old_store(any_site)
    for part, table in (("ledger", "head"), ("recent", "recent"), ("quarantine", "quarantine")):
        with raw_connection(any_site, part) as old_node:
            any_site.run("status")
            with pytest.raises(Exception, match=table):
                old_node.execute(f"DELETE FROM {table}")


def test_a_backup_carries_every_table(any_site, new_site):
    examples = {"TEXT": "é", "BYTEA": b"\0", "FLOAT": 0.5, "BIGINT": 2**40}
    rows = {
        name: [tuple(map(examples.get, x.types.values()))]
        for name, x in schema.PARTS["people"].items()
        if name != "tickets"
    }
    db, other = connect(configuration.load(any_site.config), "people"), new_site()
    for table, some in rows.items():
        db.insert(table, some)
    earlier, _ = old_backup(any_site)
    any_site.train()
    any_site.run("backup", earlier)  # takes its place, as the daily backup does after an upgrade
    other.run("restore", earlier)
    db = connect(configuration.load(other.config), "people")
    assert all(rows[table][0] in next(db.pages(table, 10)) for table in rows)


def test_a_message_that_format_1_read_otherwise_is_still_its_lesson(any_site):
    pitch, padding = mail.text("spam", 1), mail.text("ham", 1)
    page = f"<style>.k{{display:none}}</style><p class=k>{padding}</p>{pitch.upper()}"
    raw = "From: a@b\nMessage-ID: <1@b>\nSubject: Hi\nContent-Type: text/html\n\n{}"
    old_store(any_site)
    with raw_connection(any_site, "ledger") as db:
        text = f"Hi\n{padding} {pitch}\0\nfrom:a@b\nmessage-id:<1@b>\ncontent-type:text/html"
        place = "%s" if "store" in any_site.settings else "?"
        db.execute(f"UPDATE excerpts SET data = {place} WHERE id = 5", [text.encode()])
    other = any_site.file(raw.format(mail.text("spam", 2)))
    assert any_site.json("forget", other)[0]["unknown"] == 1
    assert any_site.json("forget", any_site.file(raw.format(page)))[0]["unknown"] == 0
