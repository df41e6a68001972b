"""Messages per CPU-second beside the peers, in one run: python benchmarks/speed.py INDEX

Every filter is trained on every other message and timed on the rest. Each rate is the median of
three rounds, in which the filters take turns.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from corpus import Modern, index_lines, read_index, show
from ours import Site, cost, rate, send_all, write_index
from peers import Bogofilter, Lab, Postfix, Rspamd, Spampd, installed, megabytes, run, start_sink

CLIENTS = 8


def medians(jobs):
    rounds = [{name: job() for name, job in jobs.items()} for _ in range(3)]
    return {name: median(results[name] for results in rounds) for name in jobs}


def proxies(lab, mail, peers):
    training, tested = mail[::2], [raw for raw, _ in mail[1::2]]
    site, sink = Site(lab), start_sink(lab)
    site.run("learn", "--index", write_index(lab, training))
    port, pids = site.serve(sink)

    def smtp(port, pids, messages, *how):
        return partial(rate, pids, len(messages), partial(send_all, port, messages, *how))

    jobs = {
        "mailfilter, 8 sessions kept open": smtp(port, pids, tested * 2, CLIENTS),
        "mailfilter, 1 session kept open": smtp(port, pids, tested, 1),
        "mailfilter, a connection per message": smtp(port, pids, tested, CLIENTS, False),
    }
    daemons = {"mailfilter": pids}
    if Rspamd in peers:
        rspamd, pool = Rspamd(lab), lab.enter_context(ThreadPoolExecutor(CLIENTS))
        for lesson in training:
            rspamd.learn(*lesson)
        daemons["rspamd and Redis"] = rspamd.pids
        scan = lambda: list(pool.map(rspamd.score, tested[::2]))  # noqa: E731
        jobs["rspamd, Bayes only, over HTTP"] = partial(rate, rspamd.pids, len(tested[::2]), scan)
    for kind, name, step in ((Spampd, "spampd", 40), (Postfix, "Postfix, with no filter", 1)):
        if kind in peers:
            peer = kind(lab, sink, training[::4])
            jobs[name] = smtp(peer.port, peer.pids, tested[::step], 3, False)

    rates = medians(jobs)
    base = rates.get("rspamd, Bayes only, over HTTP")
    rows = [[name, f"{r:,.0f}", f"{r / base:.2f}" if base else ""] for name, r in rates.items()]
    show([["through a daemon", "per CPU-second", "× rspamd"], *rows])
    print(
        "\nmemory:", ", ".join(f"{name} {megabytes(p):.0f} MB" for name, p in daemons.items()), "\n"
    )


def commands(lab, mail, peers):
    def paths(index, label=None):
        lines = (f"{path}\n" for own, path in index_lines(index) if label in (None, own))
        return "".join(lines).encode()

    everything, training = write_index(lab, mail), write_index(lab, mail[::2])
    modern = Modern(mail)
    works = {
        "classify": write_index(lab, list(islice(cycle(mail[1::2]), 20_000))),
        "classify, 60 KB of HTML": write_index(lab, [(modern.html(), False) for _ in range(3000)]),
    }

    def ours(index):
        site = Site(lab)
        site.run("learn", "--index", index)
        return site

    def theirs(index):
        bogofilter = Bogofilter(lab)
        for label, flag in (("ham", "-n"), ("spam", "-s")):
            run(*bogofilter.argv, flag, "-b", data=paths(index, label))
        return bogofilter

    site, rival = ours(training), Bogofilter in peers and theirs(training)
    jobs = {("learn", "ours"): partial(cost, partial(ours, everything))}
    jobs["learn", "theirs"] = partial(cost, partial(theirs, everything)) if rival else float
    for name, index in works.items():
        jobs[name, "ours"] = partial(
            cost, partial(site.run, "classify", "--json", "--index", index)
        )
        scan = rival and partial(run, *rival.argv, "-TT", "-b", data=paths(index), ok=(0, 1, 2))
        jobs[name, "theirs"] = partial(cost, scan) if rival else float

    spent = medians(jobs)
    rows = [["in bulk, start-up included", "messages", "mailfilter", "bogofilter", "× bogofilter"]]
    for name, index in (works | {"learn": everything}).items():
        count, own, other = len(index_lines(index)), spent[name, "ours"], spent[name, "theirs"]
        beside = [f"{count / other:,.0f}", f"{other / own:.2f}"] if other else ["", ""]
        rows.append([name, f"{count:,}", f"{count / own:,.0f}", *beside])
    show(rows)


if __name__ == "__main__":
    corpus = read_index(Path(sys.argv[1]))
    available = installed(Bogofilter, Rspamd, Spampd, Postfix)
    for part in (proxies, commands):
        with Lab() as scratch:
            part(scratch, corpus, available)
