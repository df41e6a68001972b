"""The measures of the TREC spam track, and the usual ones for any labels."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
from msgspec import Struct

from ..bayes.counts import Floats
from .protocols import Result


class LabelMetrics(Struct):
    messages: int
    precision: float | None
    recall: float | None


class Ranking(Struct):
    """How well the scores part ham from spam."""

    one_minus_roca_percent: float  # the share of ham-spam pairs in the wrong order
    spam_missed_percent: dict[str, float]  # by the percentage of ham lost
    precision: float | None  # of spam, at score 0
    recall: float
    threshold: float
    false_positives: int  # at the threshold
    missed_spam: int


class Metrics(Struct):
    messages: int
    errors: int
    accuracy: float
    labels: dict[str, LabelMetrics]
    confusion: dict[str, dict[str, int]]  # by true label, then by guess
    ranking: Ranking | None  # None without both ham and spam


def measure(results: Sequence[Result], spam_labels: Collection[str], threshold: float) -> Metrics:
    pairs = Counter((result.label, result.guess) for result in results)
    names = sorted({label for pair in pairs for label in pair})
    confusion = {label: {guess: pairs[label, guess] for guess in names} for label in names}
    labels = {}
    for label in names:
        right, actual = pairs[label, label], sum(confusion[label].values())
        guessed = sum(row[label] for row in confusion.values())
        labels[label] = LabelMetrics(actual, _share(right, guessed), _share(right, actual))
    errors = sum(count for (label, guess), count in pairs.items() if label != guess)
    ham, spam = sides(results, spam_labels)
    ranking = rank(ham, spam, threshold) if len(ham) and len(spam) else None
    return Metrics(len(results), errors, 1 - errors / len(results), labels, confusion, ranking)


def sides(results: Sequence[Result], spam_labels: Collection[str]) -> tuple[Floats, Floats]:
    """The sorted scores of the ham and of the spam."""
    scores = np.array([result.score for result in results])
    spam = np.array([result.label in spam_labels for result in results], np.bool_)
    return np.sort(scores[~spam]), np.sort(scores[spam])


def rank(ham: Floats, spam: Floats, threshold: float) -> Ranking:
    """Takes sorted scores. A message counts as spam when its score is above the cut."""
    below = ham.searchsorted(spam, "left") + ham.searchsorted(spam, "right")  # a tie counts half
    area = below.sum() / (2 * len(ham) * len(spam))
    cuts = {"0.1": ham[-1 - len(ham) // 1000], "1": ham[-1 - len(ham) // 100]}
    caught = int((spam > 0).sum())
    return Ranking(
        one_minus_roca_percent=float(100 * (1 - area)),
        spam_missed_percent={lost: float(100 * (spam <= cut).mean()) for lost, cut in cuts.items()},
        precision=_share(caught, caught + int((ham > 0).sum())),
        recall=caught / len(spam),
        threshold=threshold,
        false_positives=int((ham > threshold).sum()),
        missed_spam=int((spam <= threshold).sum()),
    )


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
