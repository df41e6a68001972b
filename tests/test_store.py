"""The store's promises: one model however it is reached, backups, versions and permissions."""

import shutil
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor

import mail
import pytest
from harness import MAILFILTER, id_in, until
from mail import HAM, SPAM
from programs import Instance, PublicCopy, group_id

from mailfilter import config as configuration
from mailfilter.bayes import tokenizers, version
from mailfilter.store import database, replica, undo
from mailfilter.store.connect import connect
from mailfilter.store.replica import Replica


def history(site):
    """Changes of every kind, with a pause after each."""
    yield site.train()
    yield site.learn("spam", [HAM])
    yield site.learn("newsletter", mail.messages("newsletter", 3), "--source", "news")
    yield site.learn("newsletter", mail.messages("newsletter", 1, start=9))
    yield site.run("forget", "--source", "news", "--yes")
    yield site.learn("phishing", mail.messages("newsletter", 1, start=9))
    yield site.learn("phishing", mail.messages("ham", 25), "--source", "oops")
    yield site.run("forget", "--source", "oops", "--yes")
    yield site.run("forget", site.file(mail.message("ham", 3)))
    yield site.run("rebuild")
    yield site.learn("ham", [HAM])


def summary(model):
    return model.sizes, model.notes, model.fingerprint, [x.rows.tobytes() for x in model.lessons]


@pytest.mark.parametrize("method", ["weighted", "bernoulli"])
def test_following_the_log_the_snapshot_and_a_recount_agree(any_site, method):
    any_site.configure(model={"method": method})
    config = configuration.load(any_site.config)
    eager, lazy = Replica(config), Replica(config)
    for step, _ in enumerate(history(any_site)):
        states = [eager.current(), Replica(config).current()]
        if step % 4 == 0:
            states.append(lazy.current())
        eager.snapshot.unlink()
        recounted = Replica(config).current()
        for state in states:
            assert state.revision == recounted.revision
            assert summary(state.model) == summary(recounted.model)
            assert not any(
                len(places) for places, _ in state.model.change_since(recounted.model).values()
            )


def test_the_log_is_pruned_and_a_reader_left_behind_recovers(any_site, monkeypatch):
    monkeypatch.setattr(replica, "SNAPSHOT_BYTES", 0)
    monkeypatch.setattr(undo, "ENTRIES", 2)
    any_site.train()
    behind = Replica(configuration.load(any_site.config))
    behind.current()
    for raw in mail.messages("spam", 5, start=100):
        any_site.learn("ham", [raw])
    assert behind.db.value("SELECT count(*) FROM changes") == 3
    assert behind.current().model.sizes == {"ham": 45, "spam": 40}


@pytest.mark.parametrize(
    "damage", [lambda d: d[:100], lambda d: b"", lambda d: d[:-9] + b"\x55" + d[-8:]]
)
def test_a_damaged_snapshot_is_rebuilt(site, damage):
    site.train()
    scores, snapshot = site.scores(), site.state / "model.snapshot"
    damaged = damage(snapshot.read_bytes())
    snapshot.write_bytes(damaged)
    assert site.scores() == scores and snapshot.read_bytes() != damaged


def test_learners_at_once_lose_nothing_and_count_nothing_twice(any_site):
    def teach(number):
        box = mail.mbox(
            any_site.folder / f"box{number}", mail.messages("spam", 10, start=5 * number)
        )
        subprocess.run(
            [*MAILFILTER, "--config", any_site.config, "learn", "spam", box],
            check=True,
            capture_output=True,
        )

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(teach, range(6)))
    assert any_site.lessons() == {"spam": 35}
    scores = any_site.scores()
    (any_site.state / "model.snapshot").unlink()
    assert any_site.scores() == scores


def test_many_single_lessons_beside_rebuilds_and_backups_all_succeed(any_site):
    any_site.train()
    files = [any_site.file(raw) for raw in mail.messages("spam", 16, start=100)]
    commands = [["learn", "spam", file] for file in files]
    commands[4:4], commands[12:12] = [["rebuild"], ["backup", any_site.path()]], [["rebuild"]]

    def run(argv):
        return subprocess.run(
            [*MAILFILTER, "--config", any_site.config, *argv], capture_output=True
        )

    with ThreadPoolExecutor(8) as pool:
        assert {done.returncode for done in pool.map(run, commands)} == {0}
    assert any_site.lessons() == {"ham": 40, "spam": 56}


def test_undoing_a_large_batch_takes_few_queries(any_site, monkeypatch):
    any_site.train(2000)
    any_site.learn("spam", mail.messages("spam", 200, start=3000, own=3), "--source", "oops")
    any_site.learn("ham", [HAM])
    query, asked = database.Database.query, []
    monkeypatch.setattr(database.Database, "query", lambda *x: asked.append(x) or query(*x))
    assert any_site.json("forget", "--source", "oops", "--yes")[0]["forgotten"] == {"spam": 200}
    assert len(asked) < 100


def test_backup_and_restore_while_the_daemon_runs(any_site, upstream):
    any_site.train()
    client = any_site.serve(quarantine_above=0.5).client()
    scores, backup = any_site.scores(), any_site.path(".db")
    any_site.run("backup", backup)
    assert not backup.stat().st_mode & 0o007
    held = id_in(client.send(SPAM))
    any_site.learn("ham", [SPAM])
    assert "add --yes" in any_site.error("restore", backup)
    any_site.run("restore", backup, "--yes")
    assert any_site.scores() == scores
    again = id_in(client.send(SPAM))
    assert [row["id"] for row in any_site.json("quarantine", "list")] == [held, again]


def test_only_a_backup_is_restored(site):
    site.train()
    for wrong in (
        site.file(b"text"),
        site.file(b""),
        site.state / "ledger.db",
    ):
        assert "not a mailfilter backup" in site.error("restore", wrong, "--yes")
    assert "No such file" in site.error("restore", site.folder / "missing")
    for precious in (site.state / "ledger.db", site.file(HAM)):
        assert "not an earlier backup" in site.error("backup", precious)
    assert site.lessons() == {"ham": 40, "spam": 40}


def test_a_store_from_a_newer_version_is_refused(any_site):
    any_site.train()
    connect(configuration.load(any_site.config), "ledger").query("UPDATE versions SET version = 99")
    assert "newer mailfilter (store format 99" in any_site.error("status")
    served = subprocess.run(
        [*MAILFILTER, "--config", any_site.config, "serve"], capture_output=True
    )
    assert served.returncode == 1 and b"newer mailfilter" in served.stderr


def test_a_new_tokenizer_refits_and_the_old_one_only_reads(any_site, monkeypatch):
    any_site.train()
    old = Replica(configuration.load(any_site.config))
    old.current()
    with monkeypatch.context() as upgrade:
        upgrade.setattr(version, "NUMBER", version.NUMBER + 1)
        upgrade.setattr(tokenizers, "STEM", 2)
        assert "mailfilter has been upgraded" in any_site.attempt("status").err
        any_site.learn("ham", [HAM])
        new_scores = any_site.scores()
    assert old.current().model.sizes == {"ham": 41, "spam": 40}
    assert any_site.classify(SPAM)[0]["verdict"] == "spam"
    assert "upgrade this one" in any_site.error("learn", "spam", any_site.file(SPAM))
    monkeypatch.setattr(version, "NUMBER", version.NUMBER + 1)
    monkeypatch.setattr(tokenizers, "STEM", 2)
    assert any_site.scores() == new_scores


def test_a_daemon_follows_files_that_were_moved_away_and_restored(site, upstream):
    site.train()
    daemon = site.serve(quarantine_above=0.5)
    daemon.send(SPAM)
    site.run("backup", site.folder / "backup.db")
    for file in list(site.state.glob("[lq]*.db*")):
        file.rename(site.folder / file.name)
    site.run("restore", site.folder / "backup.db")
    site.learn("spam", [HAM])
    assert daemon.send(HAM).startswith("250") and b"reason=taught" in upstream.messages[0]
    daemon.send(SPAM)
    assert len(site.json("quarantine", "list")) == 2


def test_a_locked_store_stops_feedback_clearly_but_not_mail(site, upstream, monkeypatch):
    site.train()
    daemon = site.serve()
    monkeypatch.setattr(database, "LOCK_TIMEOUT", 0.1)
    locks = [sqlite3.connect(site.state / name) for name in ("ledger.db", "recent.db")]
    for lock in locks:
        lock.execute("BEGIN EXCLUSIVE")
    reply = daemon.send(SPAM)
    assert reply.startswith("250") and b"X-Spam-Flag" in upstream.messages[0]
    status, _, complaint = site.attempt("learn", "ham", site.file(HAM))
    assert status == 75 and "another command is writing" in complaint
    for lock in locks:
        lock.close()
    until(lambda: site.json("recent"))


def test_a_full_disk_stops_feedback_clearly_but_not_mail(site, upstream):
    site.train()
    # No file can grow past 40 KB, as on a full disk, and no mount is needed.
    full = ["prlimit", "--fsize=40000", *MAILFILTER, "--config", site.config]
    site.configure(quarantine_above=100)
    daemon = site.start("serve", command=full)
    box = mail.mbox(site.path(), mail.messages("ham", 100, start=100))
    failed = subprocess.run([*full, "learn", "ham", box], capture_output=True, text=True)
    assert failed.returncode == 75 and "disk" in failed.stderr
    assert daemon.send(SPAM).startswith("250") and b"X-Spam-Flag" in upstream.messages[0]
    assert daemon.send(HAM + b"large\r\n" * 100_000).startswith("452")
    assert daemon.send(mail.SURE_SPAM + b"held\r\n" * 20_000).startswith("452")
    assert site.lessons() == {"ham": 40, "spam": 40}


def test_a_new_state_folder_is_private(site):
    site.train()
    assert not any(path.stat().st_mode & 0o077 for path in [site.state, *site.state.iterdir()])


def test_the_group_gets_new_files_even_where_chown_is_filtered_out(site, monkeypatch):
    def refuse(*_):
        raise PermissionError

    site.state.mkdir()
    site.state.chmod(stat.S_ISGID | 0o770)
    monkeypatch.setattr("os.fchown", refuse)  # as the unit's SystemCallFilter does
    site.train()
    assert {path.stat().st_mode & 0o777 for path in site.state.iterdir()} == {0o660}


def test_root_the_service_and_its_group_share_a_store_that_others_cannot_read():
    with PublicCopy() as public, Instance() as home:
        state = home.folder("state")
        shutil.chown(state, 40001, group_id())
        state.chmod(stat.S_ISGID | 0o770)

        def teach(number, user, groups):
            argv = [public.command, "--state", state, "learn", "spam", "-"]
            options = {"user": user, "group": user, "extra_groups": groups, "umask": 0o077}
            return subprocess.run(
                argv, input=mail.message("spam", number), capture_output=True, **options
            )

        for number, user in enumerate([0, 40001, 40002, 0, 40002, 40001]):
            done = teach(number, user, [group_id()] * bool(user))
            assert b"learned 1 spam" in done.stdout, done.stderr
        assert b"no access to the state folder" in teach(9, 40003, []).stderr
        assert all(path.stat().st_mode & 0o777 == 0o660 for path in state.iterdir())
