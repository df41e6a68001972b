"""What review, `lessons --suspect` and budgets achieve: python benchmarks/loop.py INDEX..."""

import json
import sys
from pathlib import Path
from random import Random

from corpus import read_index, show
from ours import Site, write_index
from peers import Lab

from mailfilter.bayes.pool import Pool
from mailfilter.bayes.settings import Settings
from mailfilter.evaluation.metrics import measure
from mailfilter.evaluation.protocols import Trial, prepare
from mailfilter.judging.budgets import HamScores
from mailfilter.sources.labelled import Reader


def review(samples):
    """A quarter is held out. How many answers match the errors of labelling all the rest?"""
    mixed = Random(0).sample(samples, len(samples))
    tested, waiting = mixed[: len(mixed) // 4], mixed[len(mixed) // 4 :]

    def errors(trial):
        return measure(trial.test(tested), ["spam"], 0).errors

    full, trial = Trial(Settings()), Trial(Settings())
    full.learn(waiting)
    pool, goal, enough, at_tenth = Pool([s.tokens for s in waiting]), errors(full), 0, None
    for answers in range(1, len(waiting) + 1):
        trial.learn([waiting[pool.take(trial.model)[0]]])
        if answers == len(waiting) // 10:
            at_tenth = errors(trial)
        if not enough and answers % 10 == 0 and errors(trial) <= goal:
            enough = answers
        if enough and at_tenth is not None:
            break
    return {
        "review: errors after labelling all / a tenth": f"{goal} / {at_tenth}",
        "review: answers that first match labelling all": f"{enough / len(waiting):.0%}"
        if enough
        else "all",
    }


def suspects(index):
    mail = list(dict(read_index(index)).items())
    flipped = set(Random(0).sample(range(len(mail)), round(0.03 * len(mail))))
    # The sender makes each message a lesson of its own, so that lesson numbers follow the index.
    noisy = [
        (b"From: <%d@example.org>\n%b" % (n, raw), spam != (n in flipped))
        for n, (raw, spam) in enumerate(mail)
    ]
    with Lab() as lab:
        site = Site(lab)
        site.run("learn", "--index", write_index(lab, noisy))
        lines = site.run("lessons", "--suspect", "--json", "--limit", len(mail) // 20).splitlines()
    found = flipped & {json.loads(line)["lesson"] - 1 for line in lines}
    return {"suspect: flipped labels in the top 5%": f"{len(found) / len(flipped):.0%}"}


def budgets(samples, order):
    """Each ham is judged by the threshold that the ham before it gave."""
    trial, earlier = Trial(Settings()), []
    judged, over = {200: 0, 2000: 0}, {200: 0, 2000: 0}
    for sample in samples:
        if trial.model.trained and sample.label == "ham":
            score = trial.test([sample])[0].score
            for one_in in judged:
                if (threshold := HamScores(len(earlier), earlier).threshold(one_in)) is not None:
                    judged[one_in] += 1
                    over[one_in] += score > threshold
            earlier = sorted([*earlier, score], reverse=True)
        trial.learn([sample])
    return {
        f"ham over a budget of 1 in {n:,}, {order}": f"{over[n]} of {judged[n]:,}" for n in judged
    }


if __name__ == "__main__":
    indexes, table = [Path(name) for name in sys.argv[1:]], {}
    for path in indexes:
        corpus = prepare(Reader(print).labelled(path), Settings())
        results = review(corpus) | suspects(path) | budgets(corpus, "in order")
        results |= budgets(Random(0).sample(corpus, len(corpus)), "shuffled")
        for name, value in results.items():
            table.setdefault(name, [name]).append(value)
    show([["", *(path.parent.name for path in indexes)], *table.values()])
