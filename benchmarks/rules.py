"""What each of the learner's rules is worth: python benchmarks/rules.py INDEX... [--only NAME]

Each row switches one rule off, and measures:
  cost, worst   over the regimes of regimes.py, and in the worst of them
  online        1-ROCA% with every message labelled, as a geometric mean
  mistakes      the same when only what was wrong or unsure is learned
  3% wrong      the online figure with 3% wrong labels, times that without
  campaigns     the share of a new campaign that two reports catch
  strange       the share of marketing in a language that no ham had that is tagged
  crafted       the cost after 400 messages that are crafted to poison it, times that without
  forgotten     the cost after the older half of the first ham is forgotten, times a rebuild's
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from itertools import chain
from pathlib import Path
from statistics import geometric_mean
from unittest.mock import patch

import numpy as np
import regimes
import trials
from corpus import read_index, show

from mailfilter.bayes.calibration import Calibration

OFF = 10**6
RULES = {
    "none": {},
    "the margin": {"weighing.needed": lambda *_: (1024, 1), "weighing.TOLERANCE": -OFF},
    "the cap": {"weighing.MAX_WEIGHT": 1024 * 50},
    "rehearsal": {"weighing.REHEARSALS": 0},
    "doubt": {"weighing.DOUBT": (-OFF - 1, -OFF)},
    "witnesses": {"weighing.AGREEMENT": OFF},
    "weighing afresh": {"weighing.REFIT_SHARE": OFF, "weighing.LEAST_BATCH": OFF},
    "calibration": {"weighing.calibrate": lambda *_: Calibration()},
    "its limit": {"calibration.BLIND_SHIFT": OFF},
    "its few corrections": {"calibration.CORRECTIONS": OFF, "calibration.USUAL": (-2, -1)},
    "strange text": {"calibration.FAMILIAR": (-2, -1)},
    "self-learning": {"self_taught.SURE": OFF},
    "its conflict guard": {"self_taught.CONFLICT": dict.fromkeys((False, True), (OFF + 1, OFF))},
    "its withdrawal": {"self_taught.RESEMBLANCE": OFF, "self_taught.CONTESTED": OFF},
}
read = cache(read_index)


def under(changes, trial, index, *arguments):
    with ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(patch(f"mailfilter.bayes.{name}", value))
        return trial(regimes.Mailfilter(), read(index), *arguments)


def job(rule, *arguments):
    return under(RULES[rule], *arguments)


def measure(pool, rule, indexes):
    def each(trial, *arguments):
        jobs = [pool.submit(job, rule, trial, index, *arguments) for index in indexes]
        return [one.result() for one in jobs]

    rows = [each(regimes.run, regime) for regime in regimes.REGIMES]
    clean, noisy = (np.array(each(trials.online, wrong)) for wrong in (0, 0.03))
    attacks = [regimes.cost(each(trials.crafted, side)) for side in (None, False, True)]
    campaigns = np.array([each(trials.campaigns, spams) for spams in (None, 100)])
    forgotten, rebuilt = np.array(each(trials.forgotten)).swapaxes(0, 1)
    return [
        f"{regimes.overall(rows):.1f}",
        f"{max(map(regimes.cost, rows)):.0f}",
        f"{geometric_mean(clean):.3f}",
        f"{geometric_mean(each(trials.mistakes)):.3f}",
        f"{geometric_mean(noisy / clean):.1f}",
        f"{campaigns[..., 1].mean():.1%}",
        f"{np.mean(each(trials.strange)):.0%}",
        f"{max(attacks[1:]) / attacks[0]:.2f}",
        f"{regimes.cost(forgotten) / regimes.cost(rebuilt):.2f}",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("indexes", type=Path, nargs="+")
    parser.add_argument("--only", choices=RULES, action="append")
    args = parser.parse_args()
    heading = (
        "cost",
        "worst",
        "online",
        "mistakes",
        "3% wrong",
        "campaigns",
        "strange",
        "crafted",
        "forgotten",
    )
    with ProcessPoolExecutor() as workers:
        results = ([rule, *measure(workers, rule, args.indexes)] for rule in args.only or RULES)
        show(chain([["switched off", *heading]], results))
