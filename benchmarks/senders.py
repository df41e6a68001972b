"""What knowing the senders gains and costs: python benchmarks/senders.py INDEX

A corpus has no Sent folder, so one is made up: its owner is taken to have written to each author of
ham in the first training. Nothing is looked up, so each author counts as authenticated, which is
the worst case for spam that forges one. Reports are the lazy user's own.
"""

import sys
import time
import tracemalloc
from pathlib import Path
from random import Random

from corpus import read_index, show
from regimes import LAZY, Mailfilter, first_training

from mailfilter import config as configuration
from mailfilter.judging.contacts import Contacts, Fact
from mailfilter.judging.judge import Facts, Judge
from mailfilter.judging.policy import Policy
from mailfilter.mail.authentication import Authentication
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service.reporting import taste

USER = "user@example.com"
POLICY = Policy(configuration.load(None, domains=["example.com"]))


def trained(lessons):
    peer = Mailfilter()
    peer.train(lessons)
    return peer.trial.model


def gain(mail, spams, signals):
    training, rest = first_training(mail, spams=spams)
    authors = [take_excerpt(raw).author.address for raw, spam in training if not spam]
    contacts = Contacts(Fact("written", x, USER) for x in authors if x and signals)
    judge, random, verdicts = Judge(POLICY, trained(training), contacts), Random(0), ([], [])
    for raw, spam in rest:
        excerpt = take_excerpt(raw)
        (case,) = judge.cases([Facts(excerpt, "", [USER])])
        verdicts[spam].append(verdict := case.decide(Authentication("pass"))[0].verdict)
        if signals and (verdict == "spam") != spam and random.random() < LAZY[spam]:
            contacts.add(taste(USER, excerpt, spam))
    ham, spam = verdicts
    return ham.count("spam"), ham.count("unsure"), len(spam) - spam.count("spam")


def junked_inbox(mail):
    """The share of later ham that is tagged after 300 are reported as spam, one by one."""
    from tempfile import TemporaryDirectory

    from mailfilter.service import reporting, teaching
    from mailfilter.service.site import Site

    training, rest = first_training(mail)
    ham = [take_excerpt(raw) for raw, spam in rest if not spam]
    for name in ("nobody", "the administrator", "a user"):
        with TemporaryDirectory() as state:
            site = Site(configuration.load(None, state=state))
            lessons = [("spam" if spam else "ham", take_excerpt(raw)) for raw, spam in training]
            teaching.learn(site, lessons, "first")
            for excerpt in ham[:300] if name != "nobody" else ():
                if name == "a user":
                    reporting.report(site, USER, [("spam", excerpt)], "user")
                else:
                    teaching.learn(site, [("spam", excerpt)], "administrator")
            tagged = sum(x.verdict == "spam" for x in site.judge().judge_files(ham[300:]))
            yield name, f"{tagged} of {len(ham) - 300:,}"


def scale(mail):
    model = trained(first_training(mail)[0])
    facts = [Facts(take_excerpt(raw), "", ["user0@example.com"]) for raw, _ in mail[::2]]
    for count in (10, 1_000_000):
        tracemalloc.start()
        pairs = ((f"a{n}@firm{n // 3}.com", f"user{n // 1000}@example.com") for n in range(count))
        judge = Judge(POLICY, model, Contacts(Fact("written", *pair) for pair in pairs))
        memory = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        times = []
        for _ in range(5):
            started = time.perf_counter()
            for each in facts:
                next(judge.judge([each]))
            times.append((time.perf_counter() - started) / len(facts))
        yield f"{count:,}", f"{min(times) * 1e6:.0f} µs", f"{memory / 1e6:.0f} MB"


if __name__ == "__main__":
    corpus = read_index(Path(sys.argv[1]))
    rows = [
        (f"{spams or 'all'} spam", "yes" if signals else "no", *gain(corpus, spams, signals))
        for spams in (None, 100)
        for signals in (False, True)
    ]
    show([("training", "signals", "ham tagged", "ham unsure", "spam missed"), *rows])
    print()
    show([("300 ham are taught as spam by", "other ham tagged"), *junked_inbox(corpus)])
    print()
    show([("correspondents", "judging a message", "memory"), *scale(corpus)])
