"""Running as a service: workers, reloads, stops, systemd, metrics and doctor."""

import datetime
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from harness import MAILFILTER, ROOT, Client, Daemon, free_port, listening, stuffed, until
from mail import HAM, SPAM, SURE_SPAM
from programs import edited, program, require_root
from prometheus_client.parser import text_string_to_metric_families


def test_a_worker_that_dies_is_replaced(site):
    daemon = site.serve("--workers", 2)
    first = daemon.workers
    for pid in first:
        os.kill(pid, signal.SIGKILL)
    until(lambda: len(set(daemon.workers) - set(first)) == 2)
    assert daemon.send(HAM).startswith("250")


def test_workers_do_not_outlive_their_supervisor(site):
    daemon = site.serve()
    daemon.process.kill()
    until(lambda: not listening(daemon.port))


def test_a_reload_drops_no_connection_and_a_bad_config_keeps_the_old(site, tls):
    daemon = site.serve(tls_certificate=str(tls.pem))
    early = daemon.client()
    early.begin()
    tls.issue_cert("renewed.example").private_key_and_cert_chain_pem.write_to_path(tls.pem)
    site.configure(reject_above=5)
    daemon.reload()
    assert early.say(HAM + b".").startswith("250") and early.send(HAM).startswith("250")
    early.close()
    until(lambda: len(daemon.workers) == 1)

    for bad in ({"reject_above": "never"}, {"reject_above": 5, "model": {"stop_words": "missing"}}):
        site.configure(**bad)
        daemon.reload()
        client = daemon.client()
        client.say("STARTTLS")
        client.start_tls(ssl.create_default_context(cafile=tls.ca_file), "renewed.example")
        client.say("EHLO again")
        assert client.send(SURE_SPAM).startswith("550")
    assert daemon.log.count("the old config stays in use") == 2


def test_a_stop_lets_messages_finish(site, upstream):
    daemon = site.serve()
    idle, busy = daemon.client(), daemon.client()
    busy.begin()
    daemon.process.terminate()
    assert idle.reply().startswith("421")
    until(lambda: not listening(daemon.port))
    busy.socket.sendall(stuffed(HAM))
    assert [busy.reply()[:3], busy.reply()[:3]] == ["250", "421"]
    assert daemon.process.wait(30) == 0
    assert len(upstream.messages) == len(site.json("recent")) == 1


def test_a_port_in_use_is_named(site, upstream):
    assert "Address already in use" in site.error(
        "serve", "--listen", f"127.0.0.1:{upstream.port}", "--upstream", "smtp://127.0.0.1:1"
    )


def test_socket_activation_and_notifications(site):
    port, name = free_port(), f"mailfilter-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + name)
        manager.settimeout(30)
        activate = [
            program("systemd-socket-activate"),
            "-l",
            f"127.0.0.1:{port}",
            "-E",
            f"NOTIFY_SOCKET=@{name}",
        ]
        daemon = Daemon(
            site.path(), "--config", site.config, "serve", command=activate + MAILFILTER, wait=False
        )
        site.daemons.append(daemon)
        until(lambda: listening(port))
        assert Client(port).send(HAM).startswith("250")
        for sent, heard in [
            (None, [b"READY=1", b"WATCHDOG=1"]),
            (signal.SIGHUP, [b"RELOADING=1", b"READY=1"]),
            (signal.SIGTERM, [b"STOPPING=1"]),
        ]:
            if sent:
                daemon.process.send_signal(sent)
            for message in heard:
                until(lambda message=message: manager.recv(100) == message)


def test_the_units_are_valid_and_locked_down(tmp_path):
    analyze = program("systemd-analyze")
    names = [p.name for p in (ROOT / "systemd").iterdir() if p.suffix != ".conf"]
    for name in names:
        text = edited(f"systemd/{name}", {"/opt/mailfilter/bin/mailfilter": sys.executable})
        (tmp_path / name).write_text(text)
    verified = subprocess.run(
        [analyze, "verify", *(tmp_path / n for n in names)], capture_output=True
    )
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, b"")
    argv = [
        analyze,
        "security",
        "--offline=true",
        "--threshold=15",
        tmp_path / "mailfilter.service",
    ]
    assert subprocess.run(argv, capture_output=True).returncode == 0


def test_make_install_gives_a_working_command_a_user_and_private_folders(tmp_path):
    require_root()
    program("systemd-sysusers")
    source, root = tmp_path / "source", tmp_path / "root"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    (root / "etc").mkdir(parents=True)
    argv = ["make", "-C", source, "install", f"DESTDIR={root}", f"PYTHON={sys.executable}"]
    made = subprocess.run(argv, capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    shutil.rmtree(source)
    _, _, user, group, *_ = re.search("^mailfilter:.*", (root / "etc/passwd").read_text(), re.M)[
        0
    ].split(":")
    state, config = root / "var/lib/mailfilter", root / "etc/mailfilter/mailfilter.yaml"
    assert (state.stat().st_uid, state.stat().st_mode & 0o7777) == (int(user), 0o2770)
    assert (config.stat().st_gid, config.stat().st_mode & 0o777) == (int(group), 0o640)
    command = [root / "opt/mailfilter/bin/mailfilter", "--config", config, "--state", state]
    daemon = Daemon(tmp_path / "log", "serve", "--listen", "127.0.0.1:0", command=command, cwd="/")
    assert daemon.client().greeting.startswith("220") and daemon.stop() == 0
    assert {path.stat().st_uid for path in state.iterdir()} == {int(user)}


def test_metrics_add_up_over_the_workers(site):
    site.train()
    port = free_port()
    daemon = site.serve("--workers", 2, metrics=f"127.0.0.1:{port}", reject_above=5)
    for raw in [HAM] * 5 + [SPAM, SURE_SPAM]:
        daemon.send(raw)

    def get(path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        return opener.open(f"http://127.0.0.1:{port}{path}").read().decode()

    families = text_string_to_metric_families(get("/metrics"))
    values = {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}
    assert [
        values["mailfilter_messages_total", x] for x in ("delivered", "tagged", "rejected")
    ] == [5, 1, 1]
    assert (values["mailfilter_workers",], values["mailfilter_lessons", "ham"]) == (2, 40)
    assert values["mailfilter_ledger_lag",] == 0 and get("/health") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        get("/other")
    with socket.create_connection(("127.0.0.1", port)) as rude:
        rude.sendall(b"\x1b[2J nonsense\r\n\r\n")
        assert b"400" in rude.makefile("rb").read()
    assert "nonsense" not in daemon.log and get("/health?probe") == "ok\n"


def test_doctor_questions_odd_thresholds(site):
    site.configure(tag_above=5, quarantine_above="1 in 500", reject_above=-1)
    advice = site.attempt("doctor").out
    assert all(x in advice for x in ("catch almost none", "would hit much ham", "more ham"))


def test_doctor_finds_each_fault_and_says_how_to_fix_it(site, upstream, tls):
    site.configure(tls_certificate=str(tls.pem))
    assert "it is not running" in site.attempt("doctor").out
    site.serve()
    assert "mailfilter learn ham" in until(
        lambda: site.attempt("doctor").status == 0 and site.run("doctor")
    )
    site.train()
    assert {row["level"] for row in site.json("doctor")} == {"ok"}

    (site.state / "ledger.db").chmod(0o644)
    expired = tls.issue_cert("localhost", not_after=datetime.datetime(2020, 1, 1))
    expired.private_key_and_cert_chain_pem.write_to_path(tls.pem)
    site.configure(mode="mx", pass_client="xclient")
    status, out, _ = site.attempt("doctor")
    assert status == 1
    for advice in (
        "list the recipient domains",
        "chmod o=",
        "smtpd_authorized_xclient_hosts",
        "renew it",
    ):
        assert advice in out


@pytest.mark.parametrize("module", ["mailfilter.cli", "mailfilter.daemon.supervisor"])
def test_help_and_the_supervisor_do_not_load_numpy(module):
    code = f"import sys, {module}, mailfilter.cli.operate; assert 'numpy' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo_plays_the_tour():
    tour = subprocess.check_output([sys.executable, Path(ROOT, "examples/demo.py")], text=True)
    assert re.findall(r"X-Spam-Status: (\w+)", tour) == ["Yes", "Yes", "No"]
    assert "forgot 1 ham" in tour


def test_a_log_that_nobody_reads_costs_lines_and_no_mail(site, upstream):
    site.configure(listen=f"127.0.0.1:{(port := free_port())}")
    with subprocess.Popen(
        [*MAILFILTER, "--config", site.config, "serve"], stderr=subprocess.PIPE
    ) as daemon:
        try:
            daemon.stderr.readline()
            client = Client(port)
            for _ in range(300):  # more than a pipe holds
                assert client.send(HAM, f"{'a' * 60}@{'b' * 60}.{'c' * 60}.example").startswith(
                    "250"
                )
            os.read(daemon.stderr.fileno(), 2**20)
            client.send(HAM)
        finally:
            daemon.terminate()
        assert re.search(rb"warning: \d+ lines were dropped", daemon.stderr.read())
