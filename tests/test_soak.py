"""Kills and floods, seeded. Small by default; `make soak` runs them at full size."""

import contextlib
import hashlib
import itertools
import os
import re
import resource
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import mail
import pytest
from fronts import milter, spamd
from harness import MAILFILTER, Client, free_port, id_in, until, without_stamp
from mail import HAM
from nameserver import NameServer


@pytest.fixture
def size(request):
    return lambda small, full: full if request.config.getoption("--full") else small


def fingerprint(raw):
    return hashlib.sha256(raw).digest()


def megabytes(daemon, kind="VmRSS"):
    texts = [
        Path(f"/proc/{pid}/status").read_text() for pid in [daemon.process.pid, *daemon.workers]
    ]
    return sum(int(re.search(rf"{kind}:\s+(\d+)", text)[1]) for text in texts) / 1024


def test_every_message_that_got_250_is_upstream_and_whole(site, upstream, size):
    site.train()
    upstream.keep = lambda data: fingerprint(without_stamp(data))
    port, random, numbers = free_port(), Random(0), itertools.count()
    sent, accepted, done = set(), set(), threading.Event()

    def load():
        while not done.wait(0.01):
            with contextlib.suppress(OSError):
                client = Client(port)
                while not done.is_set():
                    number = next(numbers)
                    raw = mail.message("ham", number) + b".line\r\n" * (number % 10 == 0) * 60_000
                    sent.add(fingerprint(raw))
                    if not client.send(raw).startswith("250"):
                        break
                    accepted.add(fingerprint(raw))

    with ThreadPoolExecutor(4) as pool:
        loads = [pool.submit(load) for _ in range(4)]
        try:
            for _ in range(size(4, 200)):
                before, daemon = len(accepted), site.serve(listen=f"127.0.0.1:{port}")
                until(lambda before=before: len(accepted) > before)
                time.sleep(random.uniform(0, 0.4))
                daemon.kill()
                until(lambda: not _taken(port))
        finally:
            done.set()
        for each in loads:
            each.result()
    assert accepted <= set(upstream.messages) <= sent
    assert site.lessons() == {"ham": 40, "spam": 40} and site.attempt("recent").status == 0
    print(f"\n{len(accepted):,} accepted, {len(set(upstream.messages) - accepted)} more upstream")


def _taken(port):
    return f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()


def test_every_acknowledged_lesson_survives_and_no_import_is_half_done(site, size):
    site.train()
    random, acknowledged, patience = Random(0), set(), 0.5
    for number in itertools.takewhile(
        lambda n: n - len(acknowledged) < size(4, 200), itertools.count()
    ):
        label = ("ham", "spam")[number % 2]
        box = mail.mbox(site.folder / "box", mail.messages(label, 100, start=100 * number + 100))
        argv = [*MAILFILTER, "--config", site.config, "learn", label, box, "--source", str(number)]
        started = time.monotonic()
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as learn:
            with contextlib.suppress(subprocess.TimeoutExpired):
                learn.wait(patience * random.uniform(0.6, 1.05))  # the writing comes last
            learn.kill()
        assert learn.returncode in (0, -signal.SIGKILL)
        if learn.returncode == 0:
            acknowledged.add(number)
        patience = time.monotonic() - started if learn.returncode == 0 else patience * 1.02
        stored = len(site.json("lessons", "--source", number, "--limit", 0))
        assert stored == 100 or (stored == 0 and number not in acknowledged)
    for number in acknowledged:
        assert len(site.json("lessons", "--source", number, "--limit", 0)) == 100
    scores = site.scores()
    (site.state / "model.snapshot").unlink()
    assert site.scores() == scores
    print(f"\n{len(acknowledged)} imports acknowledged, {site.lessons()} stored")


def test_idle_and_dripping_clients_do_not_starve_a_real_one(site, size):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    daemon = site.serve()
    crowd = [daemon.client() for _ in range(size(200, 1000))]
    for client in crowd[::2]:
        client.begin()
    for _ in range(5):
        for client in crowd:
            client.socket.sendall(b"N")
        started = time.monotonic()
        assert daemon.send(HAM).startswith("250")
    print(f"\nthe real client took {1000 * (time.monotonic() - started):.0f} ms")


def test_large_messages_at_once_take_little_memory(site, upstream, size):
    site.train()
    upstream.keep = lambda data: fingerprint(without_stamp(data))
    daemon = site.serve()
    raw = b"Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n\r\n"
    raw += (b"x" * 998 + b"\r\n") * 25_000
    count = size(12, 50)
    with ThreadPoolExecutor(count) as pool:
        assert {reply[:3] for reply in pool.map(daemon.send, [raw] * count)} == {"250"}
    assert upstream.messages == [fingerprint(raw)] * count
    assert megabytes(daemon, "VmHWM") < 300
    print(f"\n{count} messages of 25 MB: {megabytes(daemon, 'VmHWM'):.0f} MB at the most")


def test_many_messages_leave_no_memory_or_descriptors_behind(site, upstream, size):
    site.train()
    upstream.keep = len
    daemon = site.serve(reject_above=5)
    messages = [raw for _, raw in mail.mixed(50)] + [mail.SURE_SPAM]

    def usage(count):
        for raw in itertools.islice(itertools.cycle(messages), count):
            assert daemon.send(raw)[:3] in ("250", "550")
        until(lambda: not upstream.connections)
        return megabytes(daemon), len(os.listdir(f"/proc/{daemon.workers[0]}/fd"))

    before, after = usage(size(1000, 10_000)), usage(size(2000, 100_000))
    assert after[0] < before[0] + 8 and after[1] == before[1]
    print(f"\nmegabytes and descriptors: {before}, then {after}")


def test_the_milter_and_spamd_ports_bear_slow_clients_and_kills(site, size):
    site.train()
    ports = {"milter": free_port(), "spamd": free_port()}
    settings = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    held, reported, numbers = set(), set(), itertools.count(100)

    def load():
        with contextlib.suppress(OSError, EOFError):
            for number in numbers:
                raw = mail.message("spam", number)
                if milter(ports["milter"], raw)[-1] == b"d":
                    held.add(number)
                if b"DidSet" in spamd(
                    ports["spamd"], "TELL", raw, "Set: local", "Message-class: spam"
                ):
                    reported.add(number)

    for _ in range(size(3, 50)):
        daemon = site.serve(quarantine_above=0.25, limits={"connections": 50}, **settings)
        crowd = [socket.create_connection(("127.0.0.1", x)) for x in [*ports.values()] * 100]
        for idler in crowd:
            with contextlib.suppress(OSError):
                idler.sendall(b"\0")
        with ThreadPoolExecutor(1) as pool:
            before, loading = len(reported), pool.submit(load)
            until(lambda before=before: len(reported) > before + 5)
            daemon.kill()
            loading.result()
        for idler in crowd:
            idler.close()
        until(lambda: not any(map(_taken, ports.values())))
    site.serve()
    until(lambda: not list((site.state / "reports").glob("[0-9]*")))
    assert len(site.json("quarantine", "list")) >= len(held) > 0
    assert site.learn("spam", [mail.message("spam", x) for x in reported])["known"] == len(reported)


def test_mail_flows_on_every_port_while_one_part_after_another_stalls(
    new_site, postgres, upstream, size
):
    site, names = new_site(store=postgres.new_database()), NameServer()
    site.train()
    upstream.keep, names.silent = lambda data: fingerprint(without_stamp(data)), ("",)
    daemon = site.serve(
        **dict.fromkeys(("milter", "spamd", "web"), "127.0.0.1:0"),
        dns_servers=[names.address],
        domains=["example.com"],
        quarantine_above=100,
        self_learning=True,
        limits={"store_timeout": 1},
    )
    numbers, accepted, held = itertools.count(100), [], set()
    heavy = b"Content-Type: text/html\r\n\r\n" + b"<i>.</i>\r\n" * 3000
    forged = b"From: boss@example.com\r\n\r\nhello\r\n"

    def send(raw):
        raw = b"Message-ID: <%d@example.org>\r\n%b" % (next(numbers), raw)
        if not (reply := daemon.send(raw)).startswith("250"):
            return reply[:3]
        if raw.endswith(mail.SURE_SPAM):
            held.add(id_in(reply))
        else:
            accepted.append(fingerprint(raw))
        return "250"

    def everything():
        """What needs the stalled part goes alongside, and ends too."""
        with ThreadPoolExecutor(3) as pool:
            slow = [pool.submit(send, raw) for raw in (heavy, mail.SURE_SPAM)]
            asking = pool.submit(milter, daemon.ports["milter"], forged)
            for _ in range(size(5, 50)):
                assert send(HAM) == "250" and milter(daemon.ports["milter"], HAM)[-1] == b"a"
                assert b"Spam: False" in spamd(daemon.ports["spamd"], "CHECK", HAM)
            assert slow[0].result() == "250" and slow[1].result() in ("250", "452")
            assert asking.result()[-1] == b"a"

    @contextlib.contextmanager
    def stopped(pid):
        os.kill(pid, signal.SIGSTOP)
        yield
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)

    def sandbox():
        send(heavy)
        tasks = Path(f"/proc/{daemon.workers[0]}/task").glob("*/children")
        return next(int(pid) for task in tasks for pid in task.read_text().split())

    until(lambda: len(daemon.workers) == 2)
    for _ in range(size(1, 10)):
        for stall in (
            postgres.frozen,
            lambda: stopped(sandbox()),
            lambda: stopped(daemon.workers[1]),
        ):
            with stall():
                everything()
    until(lambda: send(mail.SURE_SPAM) == "250")
    names.shutdown()
    assert names.asked and sorted(upstream.messages) == sorted(accepted)
    assert {x["id"] for x in site.json("quarantine", "list")} == held and daemon.stop() == 0
    print(f"\n{len(accepted):,} relayed and {len(held)} held, each once")
