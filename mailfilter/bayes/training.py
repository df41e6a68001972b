"""Changes to a model's lessons, whatever its method.

Undo is exact by one rule: when the lessons come to be just what they were before some earlier
change, every weight goes back to what it was then.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Protocol

import numpy as np
from msgspec import Struct

from ..progress import Tick, silent
from .lessons import ROW, Lesson, LessonTable, Read, Workspace, corrects
from .model import Model
from .tokens import Tokens

_PAGE = 2000  # lessons in memory at once, where they need not all be


class Step(Struct):
    """What a change replaced."""

    fingerprint: int
    notes: dict[str, float]
    rows: bytes


class UndoLog(Protocol):
    def push(self, step: Step) -> None: ...
    def rewind(self, fingerprint: int) -> list[Step]:
        """Remove and return the steps from the one with this fingerprint on, oldest first."""


class MemoryUndoLog:
    def __init__(self) -> None:
        self._steps: dict[int, Step] = {}

    def push(self, step: Step) -> None:
        self._steps[step.fingerprint] = step

    def rewind(self, fingerprint: int) -> list[Step]:
        steps = []
        while fingerprint in self._steps:
            steps.append(self._steps.popitem()[1])
        return steps[::-1]


class Trainer:
    def __init__(
        self, model: Model, read: Read, undo: UndoLog | None = None, tick: Tick = silent
    ) -> None:
        self.model, self._read, self._undo = model, read, undo
        self._tick = tick  # called for each lesson weighed, to show progress

    def change(self, added: Sequence[Lesson], removed: Sequence[Lesson] = ()) -> None:
        model, work = self.model, self._workspace()
        step = Step(model.fingerprint, dict(model.notes), b"")
        if removed:
            work.remove(removed)
            model.count(removed, -1, work)
            for lesson in removed:
                model.reweigh(copy(lesson), 0)
        if added:
            self._score(added)
            work.add(added)
            model.count(added, +1, work)
        earlier = self._undo.rewind(model.fingerprint) if self._undo else []
        if earlier or (removed and model.fingerprint == step.fingerprint):
            step.rows = work.close()
            self._go_back([*earlier, step])
            return
        model.study(work, added, removed, self._tick)
        step.rows = work.close()
        if self._undo:
            self._undo.push(step)

    def fit(self, lessons: Sequence[Lesson]) -> None:
        """Give an empty model all its lessons."""
        work = self._workspace()
        work.add(lessons)
        self.model.count(lessons, +1, work)
        self.model.refit(work, self._tick)
        work.close()

    def recount(self) -> None:
        """Give a model that has only its tables of lessons the counts that they add up to."""
        model = self.model
        for lessons in self._pages(model.tables, weighty_only=not model.keeps_counts):
            model.count_tokens(lessons, +1)
            for lesson in lessons:
                weight, lesson.weight = lesson.weight, 0
                model.reweigh(lesson, weight)

    def support(self) -> dict[int, float]:
        """By number, how far the other lessons agree with each. Below 0 they contradict it."""
        return {
            lesson.number: score if lesson.spam else -score
            for lessons in self._pages(self.model.lessons, weighty_only=False)
            for lesson, score in zip(lessons, self.model.scores_without(lessons), strict=True)
        }

    def _workspace(self) -> Workspace:
        return Workspace(self.model.tables, self._read)

    def _pages(self, tables: Sequence[LessonTable], weighty_only: bool) -> Iterator[list[Lesson]]:
        for number, table in enumerate(tables):
            places = np.flatnonzero(table.rows["weight"] >= weighty_only).tolist()
            for at in range(0, len(places), _PAGE):
                yield self._workspace().pick(number, places[at : at + _PAGE])

    def _score(self, lessons: Sequence[Lesson]) -> None:
        if not self.model.trained:
            return
        for at in range(0, len(lessons), 200):
            some = lessons[at : at + 200]
            scores = self.model.scores(Tokens.join([lesson.tokens for lesson in some]))
            for lesson, score in zip(some, scores, strict=True):
                lesson.score_before = score
                if lesson.correction is None:
                    lesson.correction = corrects(lesson.spam, score)

    def _go_back(self, steps: Sequence[Step]) -> None:
        """By digest, as a message that was taught anew has another number."""
        self.model.notes = steps[0].notes
        rows = np.frombuffer(b"".join(step.rows for step in steps), ROW)
        digests, oldest = np.unique(rows["digest"], return_index=True)
        work = self._workspace()
        for number, table in enumerate(self.model.tables):
            places = np.flatnonzero(np.isin(table.rows["digest"], digests))
            now = table.rows.take(places)
            then = rows.take(oldest.take(digests.searchsorted(now["digest"])))
            weights = then["weight"].copy()
            then["number"], then["weight"] = now["number"], now["weight"]
            table.rows[places] = then
            moved = weights != now["weight"]
            lessons = work.pick(number, places[moved].tolist())
            for lesson, weight in zip(lessons, weights[moved].tolist(), strict=True):
                self.model.reweigh(lesson, weight)
        work.close()
