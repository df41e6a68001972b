"""What a model knows of its lessons.

It keeps a few numbers for each, in four tables: ham, spam, and the self-taught of both.
Their labels and tokens stay with whoever keeps the texts, and are read when a change needs them.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import nan

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from .tokens import HEADER, Mask, Slots, TokenSet, text_size
from .weights import Shares

ROW = np.dtype(
    [
        ("number", "<i8"),
        ("digest", "<i8"),
        ("weight", "<i8"),
        ("score_before", "<f4"),
        ("trust", "<i2"),
        ("correction", "<i2"),
    ]
)
Fields = tuple[int, int, int, float, int, bool]
Rows = NDArray[np.void]
Numbers = NDArray[np.int64]

# The other lessons contradict a doubted one. A confirmed one has a second that resembles it.
DOUBTED, PLAIN, CONFIRMED = -1, 0, 1


def corrects(spam: bool, score: float | None) -> bool:
    """Whether a lesson is one that people give because of the score that its message got."""
    return score is not None and (score if spam else -score) <= 0.25


def table_of(spam: bool, self_taught: bool) -> int:
    return spam + 2 * self_taught


class Lesson(Struct, eq=False):
    number: int  # rises with each lesson, and is never used again
    digest: int  # from the content: fixes the order of a refit and the picks of a rehearsal
    label: str
    spam: bool
    tokens: TokenSet
    self_taught: bool = False  # from the model's own verdict, and not from a person
    correction: bool | None = None  # whether the model had it wrong, or was unsure; None: ask it
    weight: int = 0
    score_before: float = nan  # before it was learned, if the model was trained
    trust: int = PLAIN
    shares: Shares | None = None

    @property
    def table(self) -> int:
        return table_of(self.spam, self.self_taught)

    def row(self) -> Fields:
        return (
            self.number,
            self.digest,
            self.weight,
            self.score_before,
            self.trust,
            bool(self.correction),
        )


Read = Callable[[list[int]], Iterable[Lesson]]  # the lessons with these numbers, in that order


class LessonTable:
    """Ordered by number."""

    def __init__(self, rows: Rows | None = None) -> None:
        self.rows = self._room = np.zeros(0, ROW) if rows is None else rows

    def __len__(self) -> int:
        return len(self.rows)

    def copy(self) -> "LessonTable":
        return LessonTable(_raw(self.rows).copy().view(ROW))

    def places(self, numbers: Numbers | Sequence[int]) -> NDArray[np.intp]:
        return self.rows["number"].searchsorted(numbers)

    def add(self, new: Rows) -> None:
        start, end = len(self.rows), len(self.rows) + len(new)
        if end > len(self._room):  # with room to spare, so that one at a time takes linear time
            self._room = np.empty(end + start // 4, ROW)
            _raw(self._room)[:start] = _raw(self.rows)
        self.rows = self._room[:end]
        _raw(self.rows)[start:] = _raw(new)
        tail = self.rows["number"][max(0, start - 1) :]
        if (tail[1:] < tail[:-1]).any():  # an old lesson has come back
            self.rows = self._room = self.rows.take(self.rows["number"].argsort(kind="stable"))

    def remove(self, numbers: Numbers | Sequence[int]) -> None:
        if len(numbers):
            self.rows = self._room = np.delete(_raw(self.rows), self.places(numbers)).view(ROW)

    def replace(self, gone: Numbers, new: Rows) -> None:
        """Apply what `change_since` gave."""
        changed = _among(new["number"], gone)
        _raw(self.rows)[self.places(new["number"][changed])] = _raw(new)[changed]
        self.remove(gone[~_among(gone, new["number"])])
        self.add(_raw(new)[~changed].view(ROW))

    def change_since(self, earlier: "LessonTable") -> tuple[Numbers, Rows]:
        """The numbers of the rows that went or changed, and the rows that came or changed."""
        if not len(earlier):
            return np.zeros(0, np.int64), self.rows
        places = earlier.places(self.rows["number"]).clip(max=len(earlier) - 1)
        same = _raw(earlier.rows).take(places) == _raw(self.rows)
        gone = np.ones(len(earlier), np.bool_)
        gone[places[same]] = False
        return earlier.rows["number"][gone], self.rows[~same]


def _among(numbers: Numbers, ordered: Numbers) -> Mask:
    found: Mask = ordered.searchsorted(numbers, "right") > ordered.searchsorted(numbers)
    return found


def _raw(rows: Rows) -> Rows:
    """Without their fields, rows are copied several times quicker, and NaN equals NaN."""
    return rows.view(_RAW)


_RAW = np.dtype(f"V{ROW.itemsize}")


class Workspace:
    """The lessons that one change touches, as objects. Remove first, then add, then pick."""

    def __init__(self, tables: Sequence[LessonTable], read: Read) -> None:
        self.tables, self._read = tables, read
        self._open: list[dict[int, Lesson]] = [{} for _ in tables]  # by table and place
        self._added: set[int] = set()
        self._removed: list[Rows] = []

    def remove(self, lessons: Sequence[Lesson]) -> None:
        """Take their rows out of the tables, and give each lesson what its row held."""
        for at in sorted({lesson.table for lesson in lessons}):
            table, own = self.tables[at], [x for x in lessons if x.table == at]
            numbers = [lesson.number for lesson in own]
            self._removed.append(table.rows.take(table.places(numbers)))
            _fill(own, self._removed[-1].tolist())
            table.remove(numbers)

    def add(self, lessons: Sequence[Lesson]) -> None:
        for at in sorted({lesson.table for lesson in lessons}):
            table, own = self.tables[at], [x for x in lessons if x.table == at]
            numbers = [lesson.number for lesson in own]
            table.add(np.array([lesson.row() for lesson in own], ROW))
            self._open[at].update(zip(table.places(numbers).tolist(), own, strict=True))
            self._added.update(numbers)

    def pick(self, table: int, places: Sequence[int]) -> list[Lesson]:
        known = self._open[table]
        if missing := sorted({place for place in places if place not in known}):
            rows = self.tables[table].rows.take(missing).tolist()
            lessons = list(self._read([row[0] for row in rows]))
            _fill(lessons, rows)
            known.update(zip(missing, lessons, strict=True))
        return [known[place] for place in places]

    def everything(self) -> list[Lesson]:
        """That people have taught, in the order of their numbers."""
        return self._whole([0, 1])

    def self_taught(self, sides: Sequence[bool] = (False, True)) -> list[Lesson]:
        return self._whole([table_of(spam, True) for spam in sides])

    def _whole(self, tables: Sequence[int]) -> list[Lesson]:
        lessons = [x for at in tables for x in self.pick(at, range(len(self.tables[at])))]
        return sorted(lessons, key=lambda lesson: lesson.number)

    def close(self) -> bytes:
        """Write the lessons back. Returns the rows that went or changed, as they were."""
        before = [rows.tobytes() for rows in self._removed]
        for table, known in zip(self.tables, self._open, strict=True):
            if known:
                places, rows = np.array(list(known)), _raw(table.rows)
                old, new = rows.take(places), _raw(np.array([x.row() for x in known.values()], ROW))
                rows[places] = new
                changed = (old != new) & [x.number not in self._added for x in known.values()]
                before.append(old[changed].tobytes())
        return b"".join(before)


def _fill(lessons: Sequence[Lesson], rows: Sequence[Fields]) -> None:
    for lesson, row in zip(lessons, rows, strict=True):
        _, _, lesson.weight, lesson.score_before, lesson.trust, lesson.correction = row


def resembling(
    candidates: Sequence[Lesson], others: Sequence[Lesson], least: float
) -> list[Lesson]:
    """The candidates that are like one of the others: the cosine between their texts' tokens is
    over `least`. Reworded copies have about 0.6, and unrelated mail 0.2."""
    if not candidates:
        return []
    texts = list(map(_text, candidates))
    slots, sizes = np.concatenate(texts).astype(np.intp), np.array(list(map(len, texts)))
    starts = list(accumulate(sizes[:-1].tolist(), initial=0))
    alike, held = np.zeros(len(texts), np.bool_), np.zeros(HEADER, np.uint8)
    for text in map(_text, others):
        held[text] = 1
        shared = np.add.reduceat(held.take(slots), starts, dtype=np.int32)
        alike |= shared > least * np.sqrt(sizes * len(text))
        held[text] = 0
    return [candidates[at] for at in np.flatnonzero(alike).tolist()]


def _text(lesson: Lesson) -> Slots:
    return lesson.tokens.slots[: text_size(lesson.tokens.slots)]
