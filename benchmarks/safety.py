"""Reports, strange mail and self-learning under stress: python benchmarks/safety.py INDEX..."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import regimes
import trials
from corpus import show
from rules import RULES, read, under


def long_stream(peer, mail, others, reports):
    """The rest of one corpus and then all the others, which are other sites'."""
    training, rest = regimes.first_training(mail, spams=100)
    peer.train(training)
    return regimes.arrive(
        peer,
        [*rest, *(x for index in others if read(index) is not mail for x in read(index))],
        reports,
    )


def rows(pool, indexes):
    def each(trial, *arguments, off="none"):
        jobs = [pool.submit(under, RULES[off], trial, index, *arguments) for index in indexes]
        return np.array([job.result() for job in jobs])

    def costs(errors):
        return errors @ [10, 1]

    yield ["", *(index.parent.name for index in indexes)]
    shares = np.concatenate([each(trials.campaigns, spams) for spams in (None, 100)], axis=1)
    for at, name in enumerate(["the campaign", "unrelated ham", "password resets"]):
        pairs = 100 * shares.mean(axis=1)[:, 2 * at : 2 * at + 2]
        yield [f"two reports: % of {name} tagged", *(f"{a:.1f} → {b:.1f}" for a, b in pairs)]
    yield [
        "two reports: % of the worst campaign",
        *(f"{100 * x:.0f}" for x in shares[..., 1].min(axis=1)),
    ]
    yield [
        "% of German / Russian marketing tagged",
        *(f"{100 * a:.0f} / {100 * b:.0f}" for a, b in each(trials.strange)),
    ]
    for name, spams in (("all", None), ("100 spam", 100)):
        calm, *attacks = (costs(each(trials.crafted, side, spams)) for side in (None, False, True))
        cells = (f"{a:.1f} → {b:.1f} / {c:.1f}" for a, b, c in zip(calm, *attacks, strict=True))
        yield [f"{name}: cost after 400 crafted as ham / as spam", *cells]
    for name, *trial in (
        ("a new relay", trials.new_relay),
        ("the same, after a night of only spam", trials.new_relay, 200),
        ("the other corpora follow, no reports", long_stream, indexes, regimes.NONE),
        ("the same, lazy", long_stream, indexes, regimes.LAZY),
    ):
        without, with_it = (costs(each(*trial, off=off)) for off in ("self-learning", "none"))
        cells = (f"{a:.0f} / {b:.0f}" for a, b in zip(without, with_it, strict=True))
        yield [f"{name}: cost without / with self-learning", *cells]


if __name__ == "__main__":
    with ProcessPoolExecutor() as workers:
        show(rows(workers, [Path(name) for name in sys.argv[1:]]))
