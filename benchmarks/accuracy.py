"""Accuracy beside the peers on any index: online, and with feedback as it really arrives.

python benchmarks/accuracy.py INDEX... [--feedback] [--alone]
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from random import Random

import numpy as np
from corpus import read_index, show
from peers import Bogofilter, Crm114, Lab, Rspamd, installed

from mailfilter.bayes.settings import Settings
from mailfilter.config import Config
from mailfilter.evaluation.metrics import rank
from mailfilter.evaluation.protocols import Sample, Trial
from mailfilter.mail.excerpt import take_excerpt

PADDING = 200  # words


class Mailfilter:
    program, threshold, unsure = "mailfilter", Config().tag_above, Config().unsure_above

    def __init__(self, lab):
        self.trial = Trial(Settings())

    def score(self, raw):
        return self.trial.test([self._sample(raw, False)])[0].score

    def learn(self, raw, spam):
        self.trial.learn([self._sample(raw, spam)])

    def _sample(self, raw, spam):
        excerpt = take_excerpt(raw)
        tokens = next(self.trial.model.tokenizer.each([excerpt.document]))
        return Sample("", "spam" if spam else "ham", excerpt.digest, tokens)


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
    def report(at, score):
        return at if (score <= peer.threshold if mail[at][1] else score > peer.unsure) else None

    return [roca(peer, mail, stream(peer, mail, report))]


def wrong_labels(peer, mail):
    random = Random(0)
    noisy = [(raw, spam != (random.random() < 0.03)) for raw, spam in mail]
    return [roca(peer, mail, stream(peer, noisy))]


def late_labels(peer, mail):
    return [roca(peer, mail, stream(peer, mail, lambda at, _: at - 200 if at >= 200 else None))]


def spam_only(peer, mail):
    half = len(mail) // 2
    rest = mail[half:]
    for lesson in mail[:half]:
        peer.learn(*lesson)
    silent = errors(peer, rest, [peer.score(raw) for raw, _ in rest])
    return silent, errors(peer, rest, stream(peer, rest, lambda at, _: at if rest[at][1] else None))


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
    words = re.findall(r"\b[a-z]{3,}\b", ham)
    for lesson in mail[:half]:
        peer.learn(*lesson)

    def pad(raw, frame):
        head = raw.replace(b"\r", b"").partition(b"\n\n")[0]
        head = re.sub(rb"(?im)^content-(type|transfer-encoding):.*\n?([ \t].*\n?)*", b"", head)
        text = take_excerpt(raw).text.partition("\n")[2].replace("<", " ")
        body = frame.format(text, " ".join(random.choices(words, k=PADDING)))
        return head.rstrip() + b"\n" + body.encode()

    frames = 'Content-Type: text/html\n\n{} <p style="display:none">{}</p>', "\n{}\n{}"
    hidden, visible = ([(pad(r, f) if s else r, s) for r, s in mail[half:]] for f in frames)
    unseen = [roca(peer, m, [peer.score(raw) for raw, _ in m]) for m in (hidden, visible)]
    return *unseen, roca(peer, visible, stream(peer, visible))


ONLINE = {
    online: ["online", "online: ham tagged / spam missed"],
    shuffled: ["online, shuffled"],
}
FEEDBACK = {
    mistakes_only: ["only mistakes and unsure reported"],
    wrong_labels: ["3% of labels wrong"],
    late_labels: ["labels 200 messages late"],
    spam_only: ["no feedback: ham tagged / spam missed", "only spam reported: the same"],
    first_lessons: ["after 20 lessons", "after 50 lessons", "after 200 lessons"],
    padded: ["hidden padding", "visible padding", "visible padding, reported"],
}


def trial(regime, kind, index):
    with Lab() as lab:
        return regime(kind(lab), read_index(index))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("indexes", type=Path, nargs="+")
    parser.add_argument("--feedback", action="store_true", help="imperfect feedback, not online")
    parser.add_argument("--alone", action="store_true", help="without the peers, which are slow")
    args = parser.parse_args()
    regimes = FEEDBACK if args.feedback else ONLINE
    peers = [] if args.alone else [Bogofilter, Crm114, *[Rspamd] * (not args.feedback)]
    kinds = [Mailfilter, *installed(*peers)]
    rows = [["1-ROCA%", "filter", *(index.parent.name for index in args.indexes)]]
    with ProcessPoolExecutor() as pool:
        jobs = {
            (regime, kind): [pool.submit(trial, regime, kind, index) for index in args.indexes]
            for regime in regimes
            for kind in kinds
        }
        for regime, names in regimes.items():
            for at, name in enumerate(names):
                for kind in kinds:
                    cells = [job.result()[at] for job in jobs[regime, kind]]
                    rows.append([name if kind is Mailfilter else "", kind.program, *cells])
    show(rows)


if __name__ == "__main__":
    main()
