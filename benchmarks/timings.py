"""Everything else that users wait for: python benchmarks/timings.py INDEX [PART...]"""

import contextlib
import multiprocessing
import socketserver
import ssl
import sys
import threading
import time
from functools import partial
from pathlib import Path
from random import Random
from statistics import median

import numpy as np
import trustme
from corpus import Modern, on_wire, read_index, show
from ours import (
    Session,
    Site,
    check,
    in_parallel,
    rate,
    seconds,
    send_all,
    write_index,
    write_maildir,
)
from peers import HOST, Lab, Postfix, free_port, megabytes, run, start_sink
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.naive_bayes import MultinomialNB

from mailfilter.bayes import Classifier
from mailfilter.mail.excerpt import take_excerpt


def trained(lab, mail):
    site = Site(lab)
    site.run("learn", "--index", write_index(lab, mail[::2]))
    return site


def grown(mail, count):
    """More messages than the corpus has: copies, each with its own id and 20 unseen words."""
    random = Random(0)
    for number in range(count):
        raw, spam = mail[number % len(mail)]
        words = random.randbytes(80).hex(" ", 4).encode()
        yield (
            b"Message-ID: <%d@example.org>\n%b"
            % (number, raw.replace(b"\n\n", b"\n\n%b\n" % words, 1)),
            spam,
        )


class Sink(socketserver.BaseRequestHandler):
    pause = 0

    def handle(self):
        with contextlib.suppress(OSError):
            self.converse()

    def converse(self):
        self.request.sendall(b"220 sink\r\n")
        while heard := self.request.recv(4096):
            if heard == b"DATA\r\n":
                self.request.sendall(b"354 go on\r\n")
                while not heard.endswith(b"\r\n.\r\n") and (more := self.request.recv(2**20)):
                    heard = heard[-5:] + more
                time.sleep(self.pause)
            self.request.sendall(b"250 ok\r\n")


def delay(lab, mail):
    """The time for a whole transaction, less the sink's own, at half the rate that saturates."""
    # A process per connection: in smtp-sink, a large message would itself hold up the others.
    server = lab.enter_context(socketserver.ForkingTCPServer((HOST, 0), Sink))
    serving = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    serving.start()
    lab.callback(serving.kill)
    site, sink = trained(lab, mail), server.server_address[1]
    port, _ = site.serve(sink)
    wires = [on_wire(raw) for raw, _ in mail[1::2]]
    index, large = write_index(lab, list(grown(mail, 10_000))), Modern(mail).attachment(25_000_000)

    def times(port, interval):
        with contextlib.closing(Session(port)) as session:
            spent = []
            for wire in wires:
                spent.append(seconds(partial(session.send, wire)))
                time.sleep(max(0, interval - spent[-1]))
        return np.array(spent)

    def repeat(work):
        while True:
            work()
            time.sleep(0.1)

    direct, interval = times(sink, 0), 2 * times(port, 0).mean()
    loads = {
        "alone": None,
        "during a bulk learn": partial(site.run, "learn", "--index", index),
        "while 25 MB messages pass": partial(repeat, partial(Session(port).send, on_wire(large))),
    }
    rows = [[f"added delay at {1 / interval:,.0f} messages a second", "median", "99th percentile"]]
    for name, load in loads.items():
        other = multiprocessing.get_context("fork").Process(target=load)
        other.start()
        added = 1000 * (times(port, interval) - direct)
        other.join(0 if "MB" in name else None)
        other.kill()
        rows.append([name, *(f"{ms:.1f} ms" for ms in np.percentile(added, [50, 99]))])
    show(rows)


def slots(lab, mail):
    """An upstream that serves five connections at a time, and takes 20 ms for a message."""

    class Scarce(Sink):
        pause, free = 0.02, threading.Semaphore(5)

        def converse(self):
            with self.free:
                super().converse()

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads, request_queue_size = True, 1000

    server = lab.enter_context(Server((HOST, 0), Scarce))
    serving = multiprocessing.get_context("fork").Process(target=server.serve_forever)
    serving.start()
    lab.callback(serving.kill)
    sink, messages = server.server_address[1], [raw for raw, _ in mail[:2000]]
    for name, port in (("directly", sink), ("through us", trained(lab, mail).serve(sink)[0])):
        wall = seconds(partial(send_all, port, messages, 100, False))
        print(f"100 clients and 5 slots, {name}: {wall:.1f} s")


def kinds(lab, mail):
    site, sink, modern, authority = trained(lab, mail), start_sink(lab), Modern(mail), trustme.CA()
    pem, tls = lab.folder() / "localhost.pem", ssl.create_default_context()
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(tls)
    milter, spamd = free_port(), free_port()
    fronts = {"milter": f"{HOST}:{milter}", "spamd": f"{HOST}:{spamd}"}
    port, pids = site.serve(sink, tls_certificate=str(pem), **fronts)
    others = (
        partial(send_all, Postfix(lab, milter).port),
        partial(in_parallel, partial(check, spamd)),
    )
    plain, html = [raw for raw, _ in mail[1::2]], [modern.html(100_000) for _ in range(500)]
    rows = [["8 clients, per CPU-second", "proxy", "milter", "spamd"]]
    for name, messages, *how in [
        ("100 KB of HTML", html),
        ("1 MB of HTML", [modern.html(1_000_000) for _ in range(40)]),
        ("Chinese", [modern.chinese() for _ in range(1000)]),
        ("a 10 MB attachment", [modern.attachment(10_000_000)] * 40),
        ("STARTTLS, sessions kept open", plain, True, tls),
        ("STARTTLS, a connection per message", plain[:1000], False, tls),
    ]:
        works = [partial(send_all, port), *others * (not how)]
        speeds = [rate(pids, len(messages), partial(work, messages, 8, *how)) for work in works]
        rows.append([name, *(f"{speed:,.0f}" for speed in speeds), *[""] * (3 - len(speeds))])
    show(rows)
    for workers in (1, 2):
        port, _ = site.serve(sink, workers=workers)
        wall = seconds(partial(send_all, port, html * 4, 8, False))
        print(f"100 KB of HTML with {workers} workers: {len(html) * 4 / wall:,.0f} a second")


def scale(lab, mail):
    sink, message, table = start_sink(lab), lab.folder() / "message", {}
    message.write_bytes(b"Message-ID: <new@example.org>\n" + mail[len(mail) // 2][0])
    numpy = partial(run, sys.executable, "-c", "import numpy")
    for count in (1000, 10_000, 100_000):
        with Lab() as own:
            site, some = Site(own), list(grown(mail, count))
            index, out, row = write_index(own, some), own.folder() / "out", {}
            row["learn"] = f"{seconds(partial(site.run, 'learn', '--index', index)):.1f} s"
            size = sum(file.stat().st_size for file in site.state.iterdir())
            row["store size"] = f"{size / 1e6:,.0f} MB"
            for argv in (["classify"], ["explain"], ["learn", "spam"]):
                ratios = []
                for _ in range(9):
                    ratios.append(seconds(partial(site.run, *argv, message)) / seconds(numpy))
                    site.run("forget", message)
                row[f"one {argv[0]}, × `import numpy`"] = f"{median(ratios):.1f}"
            started = time.perf_counter()
            port, pids = site.serve(sink)
            row["daemon start"] = f"{time.perf_counter() - started:.1f} s"
            send_all(port, [raw for raw, _ in some], 8)
            row["daemon memory"] = f"{megabytes(pids):.0f} MB"
            maildir = write_maildir(own, some)
            row["import"] = f"{seconds(partial(Site(own).run, 'import', maildir)):.1f} s"
            for name, *argv in [
                ("rebuild",), ("evaluate", "--index", index), ("report", out),
                ("backup", f"{out}.db"),
                ("recent", "--subject", "matches nothing"), ("lessons", "--suspect"),
                ("what-if", "--tag-above", "1"), ("compare",), ("stats",), ("block", "a.example"),
                ("senders",), ("digest",), ("doctor",), ("restore", f"{out}.db", "--yes"),
                ("erase", "user@example.com", "--yes"),
            ]:  # fmt: skip
                row[name] = f"{seconds(partial(site.run, name, *argv)):.1f} s"
        for name, value in row.items():
            table.setdefault(name, [name]).append(value)
    show([["messages", "1,000", "10,000", "100,000"], *table.values()])


def library(_, mail):
    texts = [take_excerpt(raw).text for raw, _ in mail]
    labels = ["spam" if spam else "ham" for _, spam in mail]
    vectors = HashingVectorizer(alternate_sign=False, norm=None, binary=True).transform
    few = list(zip(texts, labels, strict=True))[:: len(texts) // 200]

    def ours(method):
        one, bulk = Classifier(method), Classifier(method)
        yield lambda: bulk.learn_many(texts, labels)
        yield lambda: bulk.classify_many(texts)
        yield lambda: [one.learn(text, label) for text, label in few]
        yield lambda: [bulk.classify(text) for text, _ in few]

    def theirs():
        one, bulk = MultinomialNB(), MultinomialNB()
        yield lambda: bulk.fit(vectors(texts), labels)
        yield lambda: bulk.predict(vectors(texts))
        yield lambda: [one.partial_fit(vectors([t]), [x], ["ham", "spam"]) for t, x in few]
        yield lambda: [bulk.predict(vectors([text])) for text, _ in few]

    def best(jobs):
        return np.min([list(map(seconds, jobs())) for _ in range(3)], axis=0)

    base = best(theirs)
    rows = [["× scikit-learn", "learn in bulk", "classify in bulk", "learn one", "classify one"]]
    for method in ("multinomial", "weighted"):
        rows.append([method, *(f"{ratio:.1f}" for ratio in base / best(partial(ours, method)))])
    show(rows)


def hostile(*_):
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from test_excerpt import HOSTILE

    spent = {name: seconds(partial(take_excerpt, make())) for name, make in HOSTILE.items()}
    show([["reading", "ms"], *([name, f"{1000 * s:.0f}"] for name, s in spent.items())])


if __name__ == "__main__":
    corpus = read_index(Path(sys.argv[1]))
    for part in (delay, slots, kinds, scale, library, hostile):
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with Lab() as scratch:
                part(scratch, corpus)
            print()
