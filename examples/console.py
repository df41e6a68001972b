"""Run a scratch site with four weeks of made-up mail, and print links to its console."""

import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections import Counter
from datetime import date
from pathlib import Path

import yaml
from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Mailbox
from made_up import OFFERS, SPAM, USERS, WORK, message

from mailfilter import config
from mailfilter.judging.judge import Facts
from mailfilter.mail.envelope import Client, Envelope
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service import access, reporting, stats, teaching
from mailfilter.service.site import Site
from mailfilter.store.ids import first_id, new_id
from mailfilter.store.quarantine import Held
from mailfilter.store.records import Delivery, Record, pack

DAYS = 28
draw = random.Random(1)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def train(site):
    kinds = [("ham", WORK), ("spam", SPAM)] * 40 + [("ham", OFFERS)] * 2
    lessons = [
        (label, take_excerpt(message(draw, x, [draw.choice(USERS)])[1])) for label, x in kinds
    ]
    teaching.learn(site, lessons, "import")


def receive(site, judge, when):
    """What the daemon would have recorded. Some of its mistakes get reported."""
    kind = draw.choices([WORK, OFFERS, SPAM], [5, 1, 3])[0]
    to = draw.sample(USERS, draw.choice([1, 1, 1, 2]))
    sender, raw = message(draw, kind, to)
    excerpt = take_excerpt(raw)
    (decisions,) = judge.judge([Facts(excerpt, sender, to)])
    deliveries = [Delivery(x, y, y.action, 250) for x, y in zip(to, decisions, strict=True)]
    message_id, client = first_id(when) + new_id()[12:], Client(f"192.0.2.{draw.randint(1, 99)}")
    texts = excerpt.from_field, excerpt.subject
    record = Record(message_id, client.address, sender, deliveries, len(raw), *texts)
    site.recent.add([pack(record, excerpt.pack())])
    if record.main.outcome == "quarantined":
        rcpts = [f"RCPT TO:<{x}>".encode() for x in to]
        envelope = Envelope(client, sender, f"MAIL FROM:<{sender}>".encode(), to, rcpts)
        site.quarantine.hold(Held(record, envelope, raw))
    elif (decisions[0].verdict == "spam") != (kind is SPAM) and draw.random() < 0.3:
        lesson = "spam" if kind is SPAM else "ham", excerpt
        reporting.correct(site, record, lesson, f"web:{to[0]}", to[0])
    return record


def fill(site):
    train(site)
    for ago in range(DAYS, 0, -1):
        start, judge = time.time() - ago * 86400, site.judge()
        count = draw.randint(25, 45) // (1 if date.fromtimestamp(start).weekday() < 5 else 3)
        for when in sorted(start + draw.random() * 86400 for _ in range(count)):
            fates = stats.fates(receive(site, judge, when))
            site.totals.add(Counter(fates), date.fromtimestamp(when))


def main(folder):
    inbox = Controller(Mailbox(folder / "Maildir"), "127.0.0.1", free_port())
    file, port = folder / "mailfilter.yaml", free_port()
    settings = {
        "listen": f"127.0.0.1:{port}",
        "upstream": f"smtp://127.0.0.1:{inbox.port}",
        "web": f"127.0.0.1:{free_port()}",
        "state": "state",
        "domains": ["example.com", "example.net"],
        "dns_servers": "off",
        "quarantine_above": 1.0,
        "limits": {"recent_days": DAYS + 2},
    }
    file.write_text(yaml.safe_dump(settings))
    fill(site := Site(config.load(file), from_file=True))
    inbox.start()
    command = [sys.executable, "-m", "mailfilter", "--config", file, "serve"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            if not re.match("listening", greeting := daemon.stderr.readline()):
                sys.exit(greeting)
            for user in ("", *USERS[:2]):
                print(f"{user or 'administrator':<16} {access.link(site, user, 86400)}")
            print(f"{'send mail':<16} to those users, through 127.0.0.1:{port}")
            print(f"{'delivered mail':<16} {folder / 'Maildir'}")
            print(f"{'commands':<16} mailfilter --config {file} ...")
            print("Ctrl-C ends it, and removes it all.", flush=True)
            sys.stderr.writelines(daemon.stderr)
        except KeyboardInterrupt:
            pass
        finally:
            daemon.terminate()
            inbox.stop()


if __name__ == "__main__":
    for name in ("MAILFILTER_STATE", "MAILFILTER_STORE"):  # they may name a real site
        os.environ.pop(name, None)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
