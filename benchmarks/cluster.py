"""Three nodes on a private PostgreSQL: python benchmarks/cluster.py INDEX"""

import os
import sys
import time
import urllib.request
from pathlib import Path

import numpy as np
from corpus import read_index, show
from ours import Site, seconds, send_all, write_index
from peers import HOST, Lab, cpu_seconds, free_port, start_sink
from timings import grown

from mailfilter import config
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service import site, teaching

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from programs import Postgres


def position(port):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = opener.open(f"http://{HOST}:{port}/metrics").read().decode()
    return float(text.partition("\nmailfilter_ledger_position ")[2].split()[0])


def main(mail, lab, postgres):
    url = os.environ["MAILFILTER_STORE"] = postgres.new_database()
    sink, rows = start_sink(lab), [["with 100,000 lessons", "measured"]]
    index = write_index(lab, list(grown(mail, 100_000)))
    rows.append(
        ["importing them", f"{seconds(lambda: Site(lab).run('learn', '--index', index)):.0f} s"]
    )

    def ask(sql):
        return float(postgres.execute(sql, database=url.rpartition("/")[2])[0][0])

    def counters():
        log = ask("SELECT pg_current_wal_lsn() - '0/0'")
        return np.array(
            [
                ask("SELECT (SELECT count(*) FROM received) + (SELECT count(*) FROM received_for)"),
                log,
                cpu_seconds([postgres.process.pid]),
            ]
        )

    rows.append(
        ["the ledger", f"{ask('SELECT pg_database_size(current_database())') / 1e6:.0f} MB"]
    )
    meters, started = [free_port() for _ in range(3)], time.perf_counter()
    ports = [Site(lab).serve(sink, metrics=f"{HOST}:{meter}")[0] for meter in meters]
    rows.append(["a new node is ready in", f"{(time.perf_counter() - started) / 3:.1f} s"])

    fourth = site.Site(config.load(None, state=str(lab.folder())))  # another machine
    delays, held = [], []
    for number, (raw, spam) in enumerate(mail[:: len(mail) // 50]):
        lesson = "spam" if spam else "ham", take_excerpt(b"Message-ID: <n%d>\n%b" % (number, raw))
        started = time.perf_counter()
        teaching.learn(fourth, [lesson], "benchmark")
        held.append(time.perf_counter() - started)
        wanted = fourth.replica.current().revision.position
        while min(map(position, meters)) < wanted:
            time.sleep(0.005)
        delays.append(time.perf_counter() - started - held[-1])
    rows.append(["a lesson takes", f"{1000 * np.median(held):.0f} ms"])
    rows.append(
        [
            "it is in use on all three after",
            f"{np.median(delays):.2f} s, at worst {max(delays):.2f} s",
        ]
    )

    before, started = counters(), time.perf_counter()
    for port in ports:
        send_all(port, [raw for raw, _ in mail], 8)
    wall, count = time.perf_counter() - started, 3 * len(mail)
    time.sleep(1)
    writes, log, cpu = (counters() - before) / count
    rows.append(
        [f"rows written per message, at {count / wall:,.0f} messages a second", f"{writes:.1f}"]
    )
    rows.append(["write-ahead log per message", f"{log / 1000:.1f} KB"])
    rows.append(["database CPU per message", f"{cpu * 1e6:.0f} µs"])
    show(rows)


if __name__ == "__main__":
    with Postgres() as database, Lab() as scratch:
        main(read_index(Path(sys.argv[1])), scratch, database)
