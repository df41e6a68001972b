"""Accuracy beside the peers on any index.

python benchmarks/accuracy.py INDEX... [--regime NAME | --online | --feedback] [--peer PROGRAM]
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
import regimes
import trials
from corpus import read_index, show
from peers import Bogofilter, Crm114, Lab, Rspamd, installed
from regimes import Mailfilter

from mailfilter.evaluation.metrics import rank
from mailfilter.mail.excerpt import take_excerpt

PADDING = 200  # words
# A frame for the text, the padding and its two halves, and whether the padding is running prose.
PADDINGS = {
    "hidden padding": [
        "Content-Type: text/html\n\n<style>.k {{display: none}}</style>{0} <p class=k>{1}</p>"
    ],
    "padding after": ["\n{0}\n{1}"],
    "padding before": ["\n{1}\n{0}"],
    "padding around": ["\n{2}\n{0}\n{3}"],
    "prose before": ["\n{1}\n{0}", True],
}


def ranking(peer, mail, scores):
    spam, scores = np.array([spam for _, spam in mail]), np.array(scores)
    return rank(np.sort(scores[~spam]), np.sort(scores[spam]), peer.threshold)


def roca(peer, mail, scores):
    return f"{ranking(peer, mail, scores).one_minus_roca_percent:.3f}"


def errors(peer, mail, scores):
    result = ranking(peer, mail, scores)
    return f"{result.false_positives} / {result.missed_spam}"


def stream(peer, mail, report=lambda at, score: at):
    """Score each message; `report` says which one, if any, is then learned."""
    scores = []
    for at, (raw, _) in enumerate(mail):
        scores.append(peer.score(raw))
        if (reported := report(at, scores[-1])) is not None:
            peer.learn(*mail[reported])
    return scores


def online(peer, mail):
    scores = stream(peer, mail)
    return roca(peer, mail, scores), errors(peer, mail, scores)


def shuffled(peer, mail):
    return online(peer, Random(0).sample(mail, len(mail)))[:1]


def mistakes_only(peer, mail):
    return [f"{trials.mistakes(peer, mail):.3f}"]


def wrong_labels(peer, mail):
    return [f"{trials.online(peer, mail, 0.03):.3f}"]


def late_labels(peer, mail):
    return [roca(peer, mail, stream(peer, mail, lambda at, _: at - 200 if at >= 200 else None))]


def first_lessons(peer, mail):
    mail = Random(0).sample(mail, len(mail))
    tested, results = mail[-1000:], []
    for start, end in ((0, 20), (20, 50), (50, 200)):
        for lesson in mail[start:end]:
            peer.learn(*lesson)
        results.append(roca(peer, tested, [peer.score(raw) for raw, _ in tested]))
    return results


def padded(peer, mail):
    """The second half's spam gets words from the first half's ham."""
    half, random = len(mail) // 2, Random(0)
    ham = " ".join(take_excerpt(raw).text for raw, spam in mail[:half] if not spam)
    words, running = re.findall(r"\b[a-z]{3,}\b", ham), ham.split()
    for lesson in mail[:half]:
        peer.learn(*lesson)

    def pad(raw, frame, prose=False):
        head = raw.replace(b"\r", b"").partition(b"\n\n")[0]
        head = re.sub(rb"(?im)^content-(type|transfer-encoding):.*\n?([ \t].*\n?)*", b"", head)
        text = take_excerpt(raw).text.partition("\n")[2].replace("<", " ")
        start = random.randrange(len(running) - PADDING)
        some = running[start : start + PADDING] if prose else random.choices(words, k=PADDING)
        body = frame.format(text, *map(" ".join, (some, some[::2], some[1::2])))
        return head.rstrip() + b"\n" + body.encode()

    sets = [[(pad(r, *x) if s else r, s) for r, s in mail[half:]] for x in PADDINGS.values()]
    unseen = [roca(peer, some, [peer.score(raw) for raw, _ in some]) for some in sets]
    return *unseen, roca(peer, sets[1], stream(peer, sets[1]))


ONLINE = {
    online: ["online", "online: ham tagged / spam missed"],
    shuffled: ["online, shuffled"],
}
FEEDBACK = {
    mistakes_only: ["only mistakes and unsure reported"],
    wrong_labels: ["3% of labels wrong"],
    late_labels: ["labels 200 messages late"],
    first_lessons: ["after 20 lessons", "after 50 lessons", "after 200 lessons"],
    padded: [*PADDINGS, "padding after, reported"],
}


def attempt(trial, kind, index, *arguments):
    with Lab() as lab:
        return trial(kind(lab), read_index(index), *arguments)


def real_sites(pool, kinds, indexes, names):
    corpora = [index.parent.name for index in indexes]
    yield ["ham tagged % / spam missed %", "filter", *corpora, "mean", "cost"]
    jobs = {
        (name, kind): [pool.submit(attempt, regimes.run, kind, index, name) for index in indexes]
        for name in names
        for kind in kinds
    }
    rows = {kind: [] for kind in kinds}
    for (name, kind), some in jobs.items():
        rows[kind].append(errors := [job.result() for job in some])
        cells = [f"{ham:.2f} / {spam:.1f}" for ham, spam in [*errors, np.mean(errors, axis=0)]]
        yield [name * (kind is kinds[0]), kind.program, *cells, f"{regimes.cost(errors):.1f}"]
    for kind in kinds:
        blank = [""] * (len(indexes) + 1)
        yield ["geometric mean", kind.program, *blank, f"{regimes.overall(rows[kind]):.1f}"]


def ranked(pool, kinds, indexes, chosen):
    yield ["1-ROCA%", "filter", *(index.parent.name for index in indexes)]
    jobs = {
        (trial, kind): [pool.submit(attempt, trial, kind, index) for index in indexes]
        for trial in chosen
        for kind in kinds
    }
    for trial, names in chosen.items():
        for at, name in enumerate(names):
            for kind in kinds:
                cells = [job.result()[at] for job in jobs[trial, kind]]
                yield [name * (kind is kinds[0]), kind.program, *cells]


def main():
    peers = {kind.program: kind for kind in (Bogofilter, Crm114, Rspamd)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", type=Path, nargs="+")
    parser.add_argument("--regime", choices=regimes.REGIMES, action="append", help="only this one")
    parser.add_argument("--online", action="store_true", help="every message is labelled")
    parser.add_argument("--feedback", action="store_true", help="wrong, late and few labels")
    parser.add_argument("--peer", choices=[*peers, "none"], action="append", help="they are slow")
    args = parser.parse_args()
    kinds = [Mailfilter, *installed(*(peers[x] for x in args.peer or peers if x in peers))]
    with ProcessPoolExecutor() as pool:
        if args.online or args.feedback:
            show(ranked(pool, kinds, args.indexes, ONLINE if args.online else FEEDBACK))
        else:
            show(real_sites(pool, kinds, args.indexes, args.regime or regimes.REGIMES))


if __name__ == "__main__":
    main()
