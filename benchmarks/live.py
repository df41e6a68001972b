"""A regime through the real daemon, store and commands, at 50 messages a second.

python benchmarks/live.py REGIME INDEX...
"""

import re
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import regimes
from corpus import on_wire, read_index, show
from ours import Session, Site, write_index
from peers import Lab

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from harness import Upstream

RATE = 50


class Daemon:
    threshold = regimes.Mailfilter.threshold

    def __init__(self, lab):
        self.lab, self.site, self.sent = lab, Site(lab), 0
        self.upstream = Upstream(keep=lambda data: re.search(rb"score=(\S+)", data)[1])
        lab.callback(self.upstream.stop)

    def train(self, mail):
        self.site.run("learn", "--index", write_index(self.lab, mail))
        self.session, self.started = Session(self.site.serve(self.upstream.port)[0]), time.time()

    def learn(self, raw, spam):
        self.site.run("learn", "spam" if spam else "ham", "-", data=raw)

    def deliver(self, raw):
        self.sent += 1
        time.sleep(max(0, self.started + self.sent / RATE - time.time()))
        self.session.send(on_wire(raw))
        return float(self.upstream.messages[-1])

    score = deliver


def run(regime, index):
    with Lab() as lab:
        return regimes.run(Daemon(lab), read_index(index), regime)


if __name__ == "__main__":
    name, indexes = sys.argv[1], [Path(path) for path in sys.argv[2:]]
    with ProcessPoolExecutor(len(indexes)) as pool:
        errors = list(pool.map(run, [name] * len(indexes), indexes))
    cells = [f"{ham:.2f} / {spam:.1f}" for ham, spam in [*errors, np.mean(errors, axis=0)]]
    heading = ["ham tagged % / spam missed %", *(x.parent.name for x in indexes), "mean", "cost"]
    show([heading, [name, *cells, f"{regimes.cost(errors):.1f}"]])
