"""Evaluate on labelled mail, and show what the live model has learned."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import NamedTuple

from msgspec import Struct

from ..bayes.methods import new_model
from ..bayes.settings import Settings
from ..bayes.tokens import TokenSet
from ..errors import UserError
from ..evaluation import protocols
from ..evaluation.metrics import Metrics, measure
from ..evaluation.protocols import Result, Sample
from ..evaluation.words import Vocabulary
from ..judging.judge import Judge
from ..sources.labelled import Item
from ..sources.stop_words import model_settings
from ..wording import plural
from .site import Site

CLOUD_WORDS = 60
LEAST_HELD_OUT = 20  # messages of each side
MAX_LABELS = 100  # each takes 8 MB; more is most likely the wrong column


class Plan(Struct, kw_only=True):
    """Online, unless one of the first three is given."""

    holdout: float | None = None
    folds: int | None = None
    train: int | None = None
    repeats: int | None = None
    shuffle: bool = False
    seed: int = 0
    report: str | None = None  # a file for an HTML page
    name: str = ""  # of the mail, for that page


class Evaluation(NamedTuple):
    protocol: str
    messages: int
    results: list[Result]
    metrics: Metrics


class HeldOut(NamedTuple):
    ham: int
    tagged: int
    spam: int
    missed: int


def evaluate(site: Site, items: Iterable[Item], plan: Plan) -> Evaluation:
    """Apart from the live model."""
    settings = model_settings(site.config)
    if plan.report:
        from ..evaluation.report import write_report  # before the work, as it may be missing

        items = list(items)  # only a report needs the texts
    samples = protocols.prepare(items, settings)
    labels = {sample.label for sample in samples}
    if not 2 <= len(labels) <= MAX_LABELS:
        found = f"only {min(labels)} messages" if len(labels) == 1 else len(labels)
        raise UserError(f"evaluate needs 2 to {MAX_LABELS} labels, and found {found}")
    random = Random(plan.seed)
    if plan.shuffle:
        random.shuffle(samples)
    protocol, results = _run(site, plan, samples, settings, random)

    blank = Judge(site.policy, new_model(settings))
    if plan.report:
        vocabulary = Vocabulary(blank.model, lambda: [(x.label, x.excerpt) for x in items])
        online = results
        if protocol != "online":
            online = protocols.online(random.sample(samples, len(samples)), settings)
        title = f"{plan.name}: {settings.method}, {protocol}"
        words = vocabulary.telling(CLOUD_WORDS)
        write_report(Path(plan.report), title, blank, results, words, online)
    metrics = measure(results, settings.spam_labels, blank.thresholds().tag)
    return Evaluation(protocol, len(samples), results, metrics)


def hold_out_newest(
    site: Site, items: Iterable[Item], ready: Mapping[int, TokenSet]
) -> HeldOut | None:
    """Of ham and spam, oldest first: learn four fifths of each, and judge the rest."""
    settings, sides = site.model().settings, {"ham": {}, "spam": dict[int, Sample]()}
    for sample in protocols.prepare(items, settings, ready):
        sides[sample.label].setdefault(sample.digest, sample)  # a copy would give its answer away
    ham, spam = (list(side.values()) for side in sides.values())
    if min(len(ham), len(spam)) < LEAST_HELD_OUT:
        return None
    trial, tag = protocols.Trial(settings), site.judge().thresholds().tag
    trial.learn([x for side in (ham, spam) for x in side[: -(len(side) // 5)]])
    ham_tagged, spam_tagged = (
        [result.score > tag for result in trial.test(side[-(len(side) // 5) :])]
        for side in (ham, spam)
    )
    return HeldOut(len(ham_tagged), sum(ham_tagged), len(spam_tagged), spam_tagged.count(False))


def vocabulary(site: Site) -> Vocabulary:
    if not (model := site.model()).sizes:
        raise UserError("nothing has been learned yet")
    return Vocabulary(model, site.ledger.texts)


def report(site: Site, path: Path) -> None:
    from ..evaluation.report import write_report

    words, judge = vocabulary(site).telling(CLOUD_WORDS), site.judge()
    model, side = judge.model, ("ham", "spam")
    # A batch is learned in the order of its digests.
    entries = sorted(site.ledger.entries(), key=lambda entry: (entry.time, entry.digest))
    scores = site.ledger.fitted_scores([entry.number for entry in entries])
    results = [
        Result("", side[model.is_spam(entry.label)], score, side[score > 0])
        for entry in entries
        if (score := scores.get(entry.number)) is not None
    ]
    title = f"{plural(len(entries), 'lesson')}, each scored before it was learned"
    write_report(path, title, judge, results, words, results)


def _run(
    site: Site, plan: Plan, samples: Sequence[Sample], settings: Settings, random: Random
) -> tuple[str, list[Result]]:
    size = len(samples)
    splits: Sequence[Sequence[int]]
    if plan.holdout:
        splits = protocols.holdouts(size, plan.holdout, plan.repeats or 1, random)
        name = f"{plural(len(splits), 'random split')} with {plan.holdout:.0%} held out"
    elif plan.folds:
        name, splits = f"{plan.folds}-fold", protocols.folds(size, plan.folds, random)
    elif plan.train:
        name, splits = f"trained on the first {plan.train:,}", [range(plan.train, size)]
    else:
        with site.progress.task("evaluating", size) as tick:
            return "online", protocols.online(samples, settings, tick)
    results = (r for tested in splits for r in protocols.split(samples, settings, tested))
    return name, list(site.progress.track(results, "evaluating", sum(map(len, splits))))
