"""Mail flows, once and whole, while the parts around it stall or run out."""

import os
import pty
import re
import signal
import socket
import sqlite3
import subprocess
import sys
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest
from harness import HOST, MAILFILTER, Client, free_port, id_in, listening, until
from mail import HAM, SPAM
from web import ANN, Company

from mailfilter.daemon import console, metrics
from mailfilter.errors import StoreError
from mailfilter.store.quarantine import Quarantine


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        return 200, opener.open(f"http://{HOST}:{port}{path}").read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.fixture
def held(any_site):
    any_site.train()
    return id_in(any_site.serve(quarantine_above=0.25).send(SPAM))


def test_a_release_that_cannot_be_noted_is_not_sent_again(any_site, upstream, held, monkeypatch):
    def full(*_):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(Quarantine, "remove", full)
        assert "was released, but is still listed" in any_site.error("quarantine", "release", held)
        assert "already" in any_site.error("quarantine", "release", held)
    upstream.script = {"RCPT": "451 4.0.0 later"}
    assert "later" in any_site.error("quarantine", "release", held, "--again")
    upstream.script = {}
    assert "already" in any_site.error("quarantine", "release", held)
    assert len(upstream.messages) == 1
    any_site.run("quarantine", "release", held, "--again")
    assert len(upstream.messages) == 2 and not any_site.json("quarantine", "list")


@pytest.mark.parametrize("size", [1000, 40_000, 100_000, 200_000])
def test_a_release_on_a_full_disk_gives_one_copy(site, upstream, size):
    site.train()
    held = id_in(site.serve(quarantine_above=0.25).send(SPAM + b"\r\n" * 100_000))
    argv = ["prlimit", f"--fsize={size}", *MAILFILTER, "--config", site.config]
    for _ in range(3):
        done = subprocess.run([*argv, "quarantine", "release", held], capture_output=True)
        assert b"Traceback" not in done.stderr
    site.attempt("quarantine", "release", held)
    assert len(upstream.messages) == 1


def test_nodes_that_release_at_once_send_one_copy(new_site, postgres, upstream):
    url = postgres.new_database()
    sites = [new_site(store=url) for _ in range(2)]
    sites[0].train()
    held, going = id_in(sites[0].serve(quarantine_above=0.25).send(SPAM)), threading.Event()
    upstream.script["."] = lambda: going.wait(30) and None
    with subprocess.Popen(
        [*MAILFILTER, "--config", sites[0].config, "quarantine", "release", held]
    ):
        until(lambda: b"DATA" in upstream.commands)
        assert "already" in sites[1].error("quarantine", "release", held)
        going.set()
    assert len(upstream.messages) == 1 and not sites[1].json("quarantine", "list")


def test_a_release_that_was_refused_can_be_tried_again(any_site, upstream, held):
    for step in ("connect", "RCPT", "."):
        upstream.script = {step: "451 4.0.0 later"}
        assert "stays in the quarantine" in any_site.error("quarantine", "release", held)
    upstream.script = {".": "cut"}
    assert "may have taken it" in any_site.error("quarantine", "release", held)
    upstream.script = {}
    any_site.run("quarantine", "release", held)
    assert len(upstream.messages) == 1


def test_a_release_that_is_killed_before_it_sends_can_be_tried_again(any_site, upstream, held):
    upstream.script, upstream.commands = {"RCPT": "silence"}, []
    argv = [*MAILFILTER, "--config", any_site.config, "quarantine", "release", held]
    with subprocess.Popen(argv) as process:
        until(lambda: any(x.startswith(b"RCPT") for x in upstream.commands))
        process.kill()
    upstream.script = {}
    any_site.run("quarantine", "release", held)
    assert len(upstream.messages) == 1


def test_a_stop_ends_a_worker_that_hangs(site):
    hasty = "from mailfilter import cli; from mailfilter.daemon import supervisor as s;"
    command = [sys.executable, "-c", f"{hasty} s.STUCK_AFTER = 3; cli.main()"]
    daemon = site.start("--config", site.config, "serve", command=command)
    os.kill(daemon.workers[0], signal.SIGSTOP)
    assert daemon.stop() == 0


def test_clients_that_drip_do_not_keep_health_from_answering(site):
    site.serve(metrics=f"{HOST}:{(port := free_port())}")
    crowd = [socket.create_connection((HOST, port)) for _ in range(metrics.MAX_CLIENTS)]

    def drip():
        for sock in crowd:
            with suppress(OSError):
                sock.send(b"a")
        return _answers(port)

    until(drip)


def test_the_console_starts_on_a_full_disk(site):
    site.train()
    site.configure(web=f"{HOST}:{(port := free_port())}")
    (site.state / "console-url").mkdir()  # which cannot be written either
    site.serve()
    assert get(port, "/held")[0] == 401


def test_trouble_with_the_store_tells_users_no_path_and_hides_no_release(site, upstream):
    company = Company(site)
    ids, ann = [company.receive("spam", ANN) for _ in range(2)], company.visitor(ANN)
    with closing(sqlite3.connect(site.state / "ledger.db")) as db:
        db.execute("CREATE TRIGGER x BEFORE INSERT ON lessons BEGIN SELECT RAISE(FAIL, 'no'); END")
    ann.post("/held", action="release", id=ids)
    page = ann.get("/held").text
    assert "1 message released" in page and "cannot be used" in page and str(site.state) not in page
    assert len(upstream.messages) == 1 and ids[0] in company.visitor().get("/activity").text
    os.truncate(site.state / "people.db", 0)
    answer = ann.get("/held")
    assert answer.status == 503 and str(site.state) not in answer.text


def test_one_release_that_fails_holds_up_no_other(any_site, upstream, held):
    other = id_in(any_site.daemons[0].send(SPAM, to=["c@example.com"]))
    upstream.script = {"RCPT TO:<b@": "550 5.1.1 unknown"}
    assert held in any_site.error("quarantine", "release", held, other)
    assert [x["id"] for x in any_site.json("quarantine", "list")] == [held]


def test_a_release_stays_done_in_a_store_that_is_made_from_backups(any_site, new_site, held):
    any_site.run("backup", early := any_site.path(".db"))
    any_site.run("quarantine", "release", held)
    any_site.run("backup", late := any_site.path(".db"))
    other = new_site()
    for backup in (early, late):
        other.run("restore", backup, "--yes")
    assert "already" in other.error("quarantine", "release", held)


def test_a_terminal_that_nobody_reads_stops_no_mail(site, upstream):
    site.configure(listen=f"{HOST}:{(port := free_port())}")
    ours, theirs = pty.openpty()
    with subprocess.Popen([*MAILFILTER, "--config", site.config, "serve"], stderr=theirs) as daemon:
        try:
            until(lambda: listening(port))
            client = Client(port)
            assert {client.send(HAM)[:3] for _ in range(1000)} == {"250"}
        finally:
            daemon.kill()
            os.close(ours)
            os.close(theirs)


def test_doctor_tells_of_a_frozen_daemon(site):
    daemon = site.serve(**{x: f"{HOST}:{free_port()}" for x in ("listen", "milter", "spamd")})
    assert "it is running" in site.attempt("doctor").out
    os.killpg(daemon.process.pid, signal.SIGSTOP)
    assert "it is silent on" in site.attempt("doctor").out


def test_reports_that_queue_for_a_locked_store_share_one_deadline(site):
    site.train()
    site.configure(feedback={"addresses": {"spam@example.com": "spam"}, "clients": [HOST]})
    impatient = (
        "from mailfilter import cli; from mailfilter.service import filtering;"
        "filtering.REPORT_SECONDS = 2; cli.main()"
    )
    daemon = site.start("--config", site.config, "serve", command=[sys.executable, "-c", impatient])
    report = b"Content-Type: message/rfc822\r\n\r\n" + SPAM
    with closing(sqlite3.connect(site.state / "ledger.db")) as db, ThreadPoolExecutor(4) as pool:
        db.execute("BEGIN IMMEDIATE")
        replies = pool.map(lambda _: daemon.send(report, to=["spam@example.com"]), range(4))
        assert [reply[:3] for reply in replies] == ["451"] * 4
    assert daemon.log.count("not learned within 2 seconds") == 4


def test_a_client_with_a_message_outlasts_a_newer_idler(site):
    daemon = site.serve(limits={"connections": 2})
    busy = daemon.client()
    busy.begin()
    idler, _ = daemon.client(), daemon.client()
    assert idler.reply().startswith("421") and busy.say(HAM + b".").startswith("250")


def test_health_tells_of_an_upstream_that_is_down_or_silent(site, upstream):
    site.serve(metrics=f"{HOST}:{(port := free_port())}").send(HAM)
    assert get(port, "/health") == (200, "ok\n")
    upstream.script["connect"] = "silence"
    assert get(port, "/health") == (503, f"upstream {upstream.url}: it does not answer\n")
    upstream.stop()
    status, text = get(port, "/health")
    assert status == 503 and "cannot connect" in text


def test_an_upstream_with_few_slots_serves_many_clients(site, upstream):
    slots, converse = threading.Semaphore(3), upstream.RequestHandlerClass.converse

    class Scarce(upstream.RequestHandlerClass):
        def converse(self):
            with slots:
                converse(self)

    upstream.RequestHandlerClass = Scarce
    daemon, everyone = site.serve(limits={"upstream_timeout": 10}), threading.Barrier(40)

    def send(_):
        client = daemon.client()
        everyone.wait()
        return [client.send(HAM)[:3] for _ in range(3)]

    with ThreadPoolExecutor(40) as pool:
        assert list(pool.map(send, range(40))) == [["250"] * 3] * 40


def test_more_clients_than_descriptors_are_told_421(site):
    site.configure(metrics=f"{HOST}:{(port := free_port())}")
    daemon = site.start(
        "serve", command=["prlimit", "--nofile=128", *MAILFILTER, "--config", site.config]
    )
    crowd = [socket.create_connection((HOST, daemon.port), 30) for _ in range(300)]
    crowd += [socket.create_connection((HOST, port), 30) for _ in range(100)]
    assert daemon.send(HAM).startswith("250") and "raise LimitNOFILE" in daemon.log
    for sock in crowd[:280]:
        assert re.search(rb"(^|\n)421 ", sock.makefile("rb").read())
    for sock in crowd:
        sock.close()
    until(lambda: _answers(port))


def _answers(port):
    try:
        return get(port, "/metrics")[0] == 200
    except OSError:
        return False


def test_idlers_do_not_lock_the_console(site):
    company = Company(site)
    crowd = [
        socket.create_connection((HOST, company.port)) for _ in range(console.MAX_CONNECTIONS + 50)
    ]
    for sock in crowd[-100:]:
        sock.sendall(b"GET / HTT")
    assert company.visitor().get("/held").status == 200
    for sock in crowd:
        sock.close()


def test_a_reload_fails_aloud_unless_it_is_applied(site):
    daemon = site.serve()
    argv = ["serve", "--reload", daemon.process.pid]
    site.configure(listen=f"{HOST}:{free_port()}")
    assert "listen: changing this needs `systemctl restart" in site.error(*argv)
    site.configure(listen=f"{HOST}:0", model={"stop_words": "missing"})
    assert "could not start" in site.error(*argv)
    site.configure(model={}, state=str(site.path()))
    assert "state: changing this" in site.error(*argv)
    site.configure(state=str(site.state), subject_tag="[SPAM]")
    site.run(*argv)
    assert "reloaded" in daemon.log and daemon.stop() == 0
    assert "is not running" in site.error(*argv)


def test_a_refused_message_is_found_by_its_id_straight_away(any_site):
    daemon = any_site.serve(limits={"hops": 1, "message_size": 10_000})
    for raw, code in [(b"Received: x\r\n" * 2 + HAM, "554"), (HAM * 100, "552"), (HAM, "250")]:
        assert (reply := daemon.send(raw)).startswith(code)
        argv = [*MAILFILTER, "--config", any_site.config, "recent"]
        assert id_in(reply) in subprocess.check_output(argv, text=True)
        assert id_in(reply) in any_site.run("explain", "--id", id_in(reply))
    assert [bool(x["subject"]) for x in any_site.json("recent")] == [True, False, True]
