"""Messages per CPU-second beside the peers, in one run: python benchmarks/speed.py INDEX...

`make bench` runs this on Debian 13. Every filter is trained on every other message. It is then
timed on the whole corpus over and over, shuffled, and with a new Message-ID each time. Each rate is
the median of three rounds, in which the filters take turns.
"""

import sys
from functools import partial
from itertools import count, cycle, islice
from pathlib import Path
from random import Random
from statistics import median

from corpus import Modern, index_lines, read_index, show
from ours import Site, check, cost, in_parallel, rate, send_all, write_index, write_maildir
from peers import (
    HOST,
    Bogofilter,
    Lab,
    Postfix,
    Rspamd,
    Spamd,
    free_port,
    installed,
    megabytes,
    run,
    start_sink,
)

CLIENTS, MESSAGES, IN_BULK = 8, 2500, 15_000
_numbers = count()


def medians(jobs):
    rounds = [{name: job() for name, job in jobs.items()} for _ in range(3)]
    return {name: median(results[name] for results in rounds) for name in jobs}


def stream(mail):
    shuffled = Random(0).sample([raw for raw, _ in mail], len(mail))
    for number, raw in zip(_numbers, cycle(shuffled)):
        newline = b"\r\n" if raw.partition(b"\n")[0].endswith(b"\r") else b"\n"
        yield b"Message-ID: <%d@example.org>%b%b" % (number, newline, raw)


def daemons(lab, mail):
    training, site, milter, spamd = mail[::2], Site(lab), free_port(), free_port()
    site.run("learn", "--index", write_index(lab, training))
    port, pids = site.serve(start_sink(lab), milter=f"{HOST}:{milter}", spamd=f"{HOST}:{spamd}")
    rspamd, assassin = Rspamd(lab), Spamd(lab, training[::4])
    rspamd.train(training)

    def job(pids, work, *how, share=1):
        own = stream(mail)  # so each job has the same messages in a round

        def timed():
            messages = list(islice(own, MESSAGES))[::share]
            return rate(pids, len(messages), partial(work, messages, *how))

        return timed

    smtp, scan = partial(send_all, port), partial(in_parallel, rspamd.score)
    ours, theirs = (partial(send_all, Postfix(lab, x).port) for x in (milter, rspamd.milter))
    rates = medians(
        {
            "proxy, 8 sessions": job(pids, smtp, CLIENTS),
            "proxy, 1 session": job(pids, smtp, 1),
            "proxy, a connection per message": job(pids, smtp, CLIENTS, False),
            "milter behind Postfix": job(pids, ours, CLIENTS),
            "spamd protocol": job(pids, partial(in_parallel, partial(check, spamd)), CLIENTS),
            "8 clients": job(rspamd.pids, scan, CLIENTS),
            "1 client": job(rspamd.pids, scan, 1),
            "milter": job(rspamd.pids, theirs, CLIENTS),
            "SpamAssassin": job(
                assassin.pids, partial(in_parallel, partial(check, assassin.port)), 2, share=40
            ),
        }
    )
    rivals = ["8 clients", "1 client", "8 clients", "milter", "8 clients"]
    rows = [
        [name, f"{own:,.0f}", f"{rates[rival]:,.0f}", f"{own / rates[rival]:.2f}"]
        for (name, own), rival in zip(rates.items(), rivals, strict=False)
    ]
    show([["per CPU-second", "mailfilter", "rspamd", "× rspamd"], *rows])
    print(f"\nSpamAssassin's spamd: {rates['SpamAssassin']:.0f} per CPU-second")
    for name, own in (("mailfilter", pids), ("rspamd and Redis", rspamd.pids)):
        print(f"{name}: RSS {megabytes(own):.0f} MB, PSS {megabytes(own, 'Pss'):.0f} MB")
    print(f"of mailfilter's RSS, the sandbox: {megabytes(pids, command=b'mail.sandbox'):.0f} MB\n")


def commands(lab, mail):
    def paths(index, label=None):
        lines = (f"{path}\n" for own, path in index_lines(index) if label in (None, own))
        return "".join(lines).encode()

    def ours(*argv):
        site = Site(lab)
        site.run(*argv)
        return site

    def theirs(index):
        bogofilter = Bogofilter(lab)
        for label, flag in (("ham", "-n"), ("spam", "-s")):
            run(*bogofilter.argv, flag, "-b", data=paths(index, label))
        return bogofilter

    everything, training = write_index(lab, mail), write_index(lab, mail[::2])
    site, rival, modern = ours("learn", "--index", training), theirs(training), Modern(mail)
    works = {}
    for name, messages in {
        "classify": list(islice(stream(mail), IN_BULK)),
        "classify, 60 KB of HTML": [modern.html() for _ in range(IN_BULK // 10)],
    }.items():
        index = write_index(lab, [(raw, False) for raw in messages])
        scan = partial(run, *rival.argv, "-TT", "-b", data=paths(index), ok=(0, 1, 2))
        works[name] = len(messages), partial(site.run, "classify", "--json", "--index", index), scan
    for argv in (["learn", "--index", everything], ["import", write_maildir(lab, mail)]):
        works[argv[0]] = len(mail), partial(ours, *argv), partial(theirs, everything)

    spent = medians({(x, at): partial(cost, works[x][at]) for x in works for at in (1, 2)})
    rows = [["in bulk, start-up included", "messages", "mailfilter", "bogofilter", "× bogofilter"]]
    for name, (size, *_) in works.items():
        own, other = (size / spent[name, at] for at in (1, 2))
        rows.append([name, f"{size:,}", f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.2f}"])
    show(rows)


if __name__ == "__main__":
    if len(installed(*(peers := (Bogofilter, Rspamd, Spamd, Postfix)))) < len(peers):
        sys.exit("`make bench` installs them all")
    print(run("rspamd", "--version").decode())
    for name in sys.argv[1:]:
        print(f"\n{Path(name).parent.name}\n")
        corpus = read_index(Path(name))
        for part in (daemons, commands):
            with Lab() as scratch:
                part(scratch, corpus)
