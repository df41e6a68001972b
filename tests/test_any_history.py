"""Whatever is done to a ledger, the model follows from the lessons that stand."""

from random import Random

import mail
import numpy as np
import pytest

from mailfilter import config as configuration
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service import self_learning, teaching, upkeep
from mailfilter.service.site import Site

LIMIT = 400
PROBES = {
    label: [take_excerpt(x) for x in mail.messages(label, 200, 9000, own=10)]
    for label in ("ham", "spam")
}


def probe(judge):
    return [[x.score for x in judge.judge_files(some)] for some in PROBES.values()]


def errors(judge):
    ham, spam = np.array(probe(judge))
    return int((ham > 0.25).sum() + (spam <= 0.25).sum())


class Machine:
    """Beside the store, it keeps each message's lessons in plain lists."""

    def __init__(self, site, seed):
        self.folder, self.random = site.folder, Random(seed)
        self.site = Site(configuration.load(site.config), from_file=True)
        self.excerpts, self.lessons, self.steps, self.saved = {}, {}, 0, None

    def size(self):
        return self.random.choice([1, 1, 3, 15, 60, 150])

    def new(self, label, count):
        raws = (
            mail.message(label, self.random.randrange(10**4, 10**9), own=10) for _ in range(count)
        )
        return [take_excerpt(raw) for raw in raws]

    def teach(self, labelled):
        self.steps += 1
        teaching.learn(self.site, labelled, str(self.steps))
        for label, excerpt in labelled:
            self.excerpts[excerpt.digest] = excerpt
            self.lessons.setdefault(excerpt.digest, []).append((str(self.steps), label))

    def undo(self, source):
        teaching.forget(self.site, teaching.Selection(source=source))
        left = {x: [y for y in some if y[0] != source] for x, some in self.lessons.items()}
        self.lessons = {digest: some for digest, some in left.items() if some}

    def learn(self):
        label = self.random.choice(["ham", "spam"])
        self.teach([(label, excerpt) for excerpt in self.new(label, self.size())])

    def relabel(self):
        chosen = self.random.sample(sorted(self.lessons), min(3, len(self.lessons)))
        other = {"ham": "spam", "spam": "ham"}
        self.teach([(other[self.lessons[x][-1][1]], self.excerpts[x]) for x in chosen])

    def forget_a_source(self):
        self.undo(str(self.random.randint(1, self.steps)))

    def forget_the_oldest(self):
        label = self.random.choice(["ham", "spam"])
        oldest = self.site.ledger.entries(label=label)[: self.size() // 2 + 1]
        teaching.forget(self.site, teaching.Selection(numbers=[x.number for x in oldest]))
        for entry in oldest:
            del self.lessons[entry.digest]

    def blunder_and_undo(self):
        before = probe(self.site.judge())
        self.teach([("spam", excerpt) for excerpt in self.new("ham", self.size())])
        self.undo(str(self.steps))
        assert probe(self.site.judge()) == before

    def mail_passes(self):
        passed = enumerate(self.new("ham", 40) + self.new("spam", 40))
        self_learning.step(self.site, [self_learning.Candidate(x, "", f"{n}@a") for n, x in passed])

    def back_up(self):
        upkeep.backup(self.site, self.folder / "backup")
        self.saved = {digest: list(some) for digest, some in self.lessons.items()}

    def restore(self):
        if self.saved:
            upkeep.restore(self.site, self.folder / "backup", replace=True)
            self.lessons = {digest: list(some) for digest, some in self.saved.items()}

    def check(self):
        standing = self.site.ledger.entries(statuses=["in force", "retired"])
        assert {x.digest: x.label for x in standing} == {
            x: y[-1][1] for x, y in self.lessons.items()
        }
        judge = self.site.judge()
        assert sum(judge.model.sizes.values()) == min(LIMIT, len(self.lessons))
        if min(map(len, judge.model.lessons)) >= 30:
            fresh = type(judge)(judge.policy, self.site.fit(judge.model.settings)[0])
            assert errors(judge) <= 1.5 * errors(fresh) + 8  # of 400


@pytest.mark.parametrize("seed", range(3))
def test_after_any_changes_the_model_is_as_good_as_a_rebuild(any_site, seed):
    any_site.configure(limits={"lessons": LIMIT}, self_learning=True)
    machine = Machine(any_site, seed)
    for label in ("ham", "spam"):
        machine.teach([(label, excerpt) for excerpt in machine.new(label, 150)])
    moves = [machine.learn] * 4 + [machine.forget_a_source, machine.forget_the_oldest] * 2
    moves += machine.relabel, machine.blunder_and_undo, machine.mail_passes
    moves += machine.back_up, machine.restore
    for move in machine.random.sample(moves * 2, len(moves) * 2):
        move()
        machine.check()
    scores = probe(machine.site.judge())
    machine.site.replica.snapshot.unlink(missing_ok=True)
    assert probe(Site(machine.site.config).judge()) == scores
