"""Plain counts per label and token, and the two textbook methods over them.

The sums that scoring needs are kept up to date on every change, so no call scans the table.
"""

from collections import Counter
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from .settings import Settings
from .tokens import SLOTS, Slots, Tokens

Floats = NDArray[np.float64]
Ints = NDArray[np.int32]


class Counts:
    def __init__(self, settings: Settings, alpha: float) -> None:
        self._settings = settings
        self._bernoulli = settings.method == "bernoulli"
        self._alpha = alpha
        self.tables: dict[str, Ints] = {}
        # Over the tokens that reach min_count: how many, their sum per label, and for
        # Bernoulli how many of them have each count.
        self._vocabulary = 0
        self._totals: Counter[str] = Counter()
        self._spectra: dict[str, Counter[int]] = {}
        self._top: Slots | None = np.zeros(0, np.uint32)

    def add(self, label: str, slots: Slots, amounts: Ints) -> None:
        """Change the counts of distinct slots."""
        if label not in self.tables:
            self.tables[label] = np.zeros(SLOTS, np.int32)
            self._spectra[label] = Counter({0: self._vocabulary})
        self._tally(slots, -1)
        self.tables[label][slots] += amounts
        self._tally(slots, +1)
        if self._settings.drop_top and self._top is not None:
            grew = not len(amounts) or amounts.min() >= 0
            self._top = self._most_frequent(np.union1d(self._top, slots)) if grew else None

    def known(self, slots: Slots) -> NDArray[np.bool_]:
        """Which of these are in the vocabulary."""
        return self._known(slots, self._rows(slots))

    def log_joint(self, tokens: Tokens, sizes: Mapping[str, int]) -> Floats:
        """log P(label, document), as documents by labels in the order of `sizes`."""
        lessons = np.array(list(sizes.values()), np.float64)
        present, absent = self.log_terms(tokens.slots, sizes)
        # A zero at the end gives documents without tokens a place to start.
        padded = np.concatenate((present, np.zeros((len(sizes), 1))), axis=1)
        starts, ends = tokens.bounds[:-1:2], tokens.bounds[2::2]
        sums = np.add.reduceat(padded, np.append(starts, ends[-1]), axis=1)[:, :-1]
        joint: Floats = (sums * (ends > starts)).T + absent + np.log(lessons / lessons.sum())
        return joint

    def log_terms(self, slots: Slots, sizes: Mapping[str, int]) -> tuple[Floats, Floats]:
        """What each token adds to each label, and what a document without tokens starts from."""
        rows = self._rows(slots, sizes)
        known = self._known(slots, rows)
        top = self._rows(self._top_slots(), sizes)
        alpha = self._alpha
        if not self._bernoulli:
            totals = np.array([self._totals[label] for label in sizes]) - top.sum(axis=1)
            whole = totals + alpha * max(self._vocabulary - top.shape[1], 1)
            return (np.log(rows + alpha) - np.log(whole)[:, None]) * known, np.zeros(len(sizes))
        absent = np.zeros(len(sizes))
        for at, (label, size) in enumerate(sizes.items()):
            spectrum = sorted((self._spectra[label] - Counter(top[at].tolist())).items())
            count, tokens = np.array(spectrum, np.float64).reshape(-1, 2).T
            absent[at] = tokens @ np.log((size - count + alpha) / (size + 2 * alpha))
        without = np.array(list(sizes.values()))[:, None] - rows
        return (np.log(rows + alpha) - np.log(without + alpha)) * known, absent

    def _rows(self, slots: Slots, labels: Mapping[str, object] | None = None) -> Ints:
        labels = self.tables if labels is None else labels
        rows = np.empty((len(labels), len(slots)), np.int32)
        places = slots.astype(np.intp)
        for row, label in zip(rows, labels, strict=True):
            row[:] = self.tables[label].take(places)
        return rows

    def _known(self, slots: Slots, rows: Ints) -> NDArray[np.bool_]:
        known: NDArray[np.bool_] = rows.sum(axis=0) >= self._settings.min_count
        return known & ~np.isin(slots, self._top_slots()) if self._settings.drop_top else known

    def _tally(self, slots: Slots, sign: int) -> None:
        rows = self._rows(slots)
        rows = rows.compress(rows.sum(axis=0) >= self._settings.min_count, axis=1)
        self._vocabulary += sign * rows.shape[1]
        for label, row in zip(self.tables, rows, strict=True):
            self._totals[label] += sign * int(row.sum())
            if self._bernoulli:
                counts, tokens = np.unique(row, return_counts=True)
                changes = dict(zip(counts.tolist(), (sign * tokens).tolist(), strict=True))
                self._spectra[label].update(changes)

    def _top_slots(self) -> Slots:
        if self._top is None:
            used = np.logical_or.reduce([table != 0 for table in self.tables.values()])
            self._top = self._most_frequent(np.flatnonzero(used).astype(np.uint32))
        return self._top

    def _most_frequent(self, slots: Slots) -> Slots:
        frequency = self._rows(slots).sum(axis=0)
        best = np.argsort(-frequency, kind="stable")[: self._settings.drop_top]
        top: Slots = slots[best[frequency[best] >= self._settings.min_count]]
        return top
