"""Mail as a real site has it: a lopsided first training, and users who report a little.

The first 35% of a corpus is the first training, cut down to the newest messages. The rest arrives
in order, and reports come 30 messages late. A mail is a message and whether it is spam.
"""

from functools import cache
from random import Random
from statistics import geometric_mean

import numpy as np

from mailfilter.bayes.settings import Settings
from mailfilter.bayes.tokenizers import RichTokenizer
from mailfilter.config import Config
from mailfilter.evaluation.protocols import Sample, Trial
from mailfilter.mail.excerpt import take_excerpt

FIRST, LATE = 0.35, 30
# The share of tagged ham and of missed spam that users report.
NONE, LAZY, SPAM_ONLY, EVERYTHING = (0, 0), (0.5, 0.3), (0, 1), None
# The most ham and spam in the first training, the share of spam among that ham, and the reports.
REGIMES = {
    "all; every message labelled": (None, None, 0, EVERYTHING),
    "all; no reports": (None, None, 0, NONE),
    "all; lazy": (None, None, 0, LAZY),
    "100 spam; no reports": (None, 100, 0, NONE),
    "100 spam; lazy": (None, 100, 0, LAZY),
    "100 spam; every miss, and no ham": (None, 100, 0, SPAM_ONLY),
    "100 ham; lazy": (100, None, 0, LAZY),
    "50 and 50; lazy": (50, 50, 0, LAZY),
    "100 spam, and 2% among the ham; lazy": (None, 100, 0.02, LAZY),
}
_TOKENIZER = RichTokenizer(Settings())


@cache
def sample(raw):
    excerpt = take_excerpt(raw)
    return Sample("", "", excerpt.digest, next(_TOKENIZER.each([excerpt.document])))


class Mailfilter:
    """The daemon's reader, trainer and model, without its sockets and store."""

    program, threshold, unsure = "mailfilter", Config().tag_above, Config().unsure_above
    step = 100  # messages between two steps of self-learning, as at 50 messages a second

    def __init__(self, lab=None):
        self.trial, self.passed = Trial(Settings()), []

    def score(self, raw):
        return self.trial.test([sample(raw)])[0].score

    def learn(self, raw, spam):
        self.train([(raw, spam)])

    def train(self, mail):
        self.trial.learn([sample(raw)._replace(label="spam" if x else "ham") for raw, x in mail])

    def deliver(self, raw):
        score = self.score(raw)
        self.passed.append(sample(raw))
        if len(self.passed) == self.step:
            self.teach_itself()
        return score

    def teach_itself(self):
        if self.passed:
            self.trial.teach_itself(self.passed)
        self.passed = []


def first_training(mail, hams=None, spams=None, dirt=0, seed=0):
    """That training, and the mail that follows."""
    cut = int(len(mail) * FIRST)
    ham, spam = ([at for at in range(cut) if mail[at][1] == side] for side in (False, True))
    newest, older = spam[-(spams or cut) :], spam[: -(spams or cut)]
    ham = ham[-(hams or cut) :]
    ham += Random(seed).sample(older, min(len(older), round(dirt * len(ham))))
    return [(mail[at][0], at in newest) for at in sorted(ham + newest)], mail[cut:]


def arrive(peer, mail, reports, seed=0):
    """The percentages of ham tagged and of spam missed. Mail marked None is not counted."""
    random, due, wrong = Random(seed), {}, ([], [])
    for at, (raw, spam) in enumerate(mail):
        score = peer.score(raw) if reports is EVERYTHING else peer.deliver(raw)
        if spam is not None:
            wrong[spam].append((score > peer.threshold) != spam)
            if reports is EVERYTHING:
                due[at] = raw, spam
            elif random.random() < reports[spam] and wrong[spam][-1]:
                due[at + LATE] = raw, spam
        if at in due:
            peer.learn(*due.pop(at))
    return tuple(100 * float(np.mean(side)) for side in wrong)


def run(peer, mail, regime, seed=0):
    *first, reports = REGIMES[regime]
    training, rest = first_training(mail, *first, seed)
    peer.train(training)
    return arrive(peer, rest, reports, seed)


def cost(errors):
    """Of some corpora: 10 × ham tagged % + spam missed %."""
    return float(np.mean(errors, axis=0) @ [10, 1])


def overall(rows):
    return geometric_mean(map(cost, rows))
