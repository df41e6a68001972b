"""The lessons in the database, as the trainer sees them during one transaction.

Lessons are read and tokenized only when they are needed, and written back by `save`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct, msgpack

from ..bayes.lessons import Lesson
from ..bayes.model import Model
from ..errors import UserError
from ..mail.excerpt import Excerpt
from .database import Database, Row
from .state import mark

_ENTRY = "id, digest, label, source, time, prior"
_LESSON = """SELECT id, digest, label, weight, prior, streak, effects, spam, data
    FROM lessons JOIN excerpts USING (id)"""
_PAGE = 2000


class Entry(NamedTuple):
    """A lesson as people see it."""

    key: int
    digest: bytes
    label: str
    source: str
    time: float
    prior: float | None


class Replaced(Struct):
    """A lesson that gave way to another label, kept so that an undo can bring it back."""

    entry: Entry
    weight: int
    streak: int
    caused: dict[int, int]


class Arrival(NamedTuple):
    lesson: Lesson
    digest: bytes
    excerpt: Excerpt
    source: str
    time: float
    replaced: Replaced | None = None


def seed(digest: bytes) -> int:
    return int.from_bytes(digest[:8])


def entries(
    db: Database, source: str | None = None, since: float = 0, label: str | None = None
) -> list[Entry]:
    """Oldest first."""
    tests = {"time >= ?": since, "source = ?": source, "label = ?": label}
    tests = {test: value for test, value in tests.items() if value is not None}
    sql = f"SELECT {_ENTRY} FROM lessons WHERE {' AND '.join(tests)} ORDER BY id"
    return [Entry(*row) for row in db.query(sql, *tests.values())]


def find(db: Database, digests: Sequence[bytes]) -> dict[bytes, Entry]:
    rows = db.among(f"SELECT {_ENTRY} FROM lessons WHERE digest IN (?)", digests)
    return {row[1]: Entry(*row) for row in rows}


def numbered(db: Database, keys: Sequence[int]) -> list[Entry]:
    found = [Entry(*row) for row in db.among(f"SELECT {_ENTRY} FROM lessons WHERE id IN (?)", keys)]
    if missing := set(keys) - {entry.key for entry in found}:
        raise UserError(f"there is no lesson {min(missing)}; see `mailfilter lessons`")
    return found


def sources(db: Database) -> list[str]:
    return [name for (name,) in db.query("SELECT DISTINCT source FROM lessons ORDER BY 1 LIMIT 50")]


def replaced(db: Database, keys: Sequence[int]) -> dict[int, Replaced]:
    rows = db.among("SELECT id, replaced FROM lessons WHERE id IN (?)", keys)
    return {key: msgpack.decode(data, type=Replaced) for key, data in rows if data}


def oldest(db: Database, label: str, count: int) -> list[Entry]:
    sql = f"SELECT {_ENTRY} FROM lessons WHERE label = ? ORDER BY id LIMIT ?"
    return [Entry(*row) for row in db.query(sql, label, count)]


def texts(db: Database) -> Iterator[tuple[str, Excerpt]]:
    """Every lesson's label and excerpt."""
    for rows in _pages(db):
        yield from ((row[2], Excerpt.unpack(row[-1])) for row in rows)


def _pages(db: Database, test: str = "") -> Iterator[list[Row]]:
    sql = f"{_LESSON} WHERE id > ? {test} ORDER BY id LIMIT {_PAGE}"
    last = 0
    while rows := db.query(sql, last):
        yield rows
        last = rows[-1][0]


def excerpts(db: Database, keys: Sequence[int]) -> dict[int, Excerpt]:
    rows = db.among("SELECT id, data FROM excerpts WHERE id IN (?)", keys)
    return {key: Excerpt.unpack(data) for key, data in rows}


class StoredLedger:
    def __init__(self, db: Database, model: Model) -> None:
        self._db, self._model = db, model
        self._lessons: dict[int, Lesson] = {}
        self._stored: dict[int, tuple[object, ...]] = {}  # what the database holds of each
        self._added: tuple[list[Lesson], list[Lesson]] = [], []
        self._sizes = [model.lessons(False), model.lessons(True)]  # in the database
        self._keys: dict[bool, list[int]] = {}
        self._picks = 0
        self.changed = False  # whether a lesson has come or gone

    def get(self, key: int) -> Lesson | None:
        if key not in self._lessons:
            self.load([key])
        return self._lessons.get(key)

    def load(self, keys: Sequence[int]) -> list[Lesson]:
        missing = [key for key in keys if key not in self._lessons]
        self._keep(self._db.among(f"{_LESSON} WHERE id IN (?)", missing))
        return [self._lessons[key] for key in keys if key in self._lessons]

    def pick(self, spam: bool, place: int) -> Lesson:
        if place >= self._sizes[spam]:
            return self._added[spam][place - self._sizes[spam]]
        sql = "SELECT id FROM lessons WHERE spam = ? ORDER BY id"
        self._picks += 1
        if self._picks < 30:  # counting along the index beats reading it, but only a few times
            return self.load([self._db.value(f"{sql} LIMIT 1 OFFSET ?", int(spam), place)])[0]
        if spam not in self._keys:
            self._keys[spam] = [key for (key,) in self._db.query(sql, int(spam))]
        return self.load([self._keys[spam][place]])[0]

    def trail(self) -> list[tuple[str, int]]:
        last = "SELECT id FROM lessons WHERE streak <= 0 ORDER BY id DESC LIMIT 1"
        sql = f"SELECT label, streak FROM lessons WHERE id >= coalesce(({last}), 0) ORDER BY id"
        return self._db.query(sql)

    def newest(self) -> int:
        return self._db.value("SELECT max(id) FROM lessons") or 0

    def everything(self) -> list[Lesson]:
        for rows in _pages(self._db):
            self._keep([row for row in rows if row[0] not in self._lessons])
        return sorted(self._lessons.values(), key=lambda lesson: lesson.key)

    def marks(self) -> list[int]:
        rows = self._db.query("SELECT digest, label FROM lessons")
        return [mark(digest, self._model.is_spam(label)) for digest, label in rows]

    def scan(self, weighty_only: bool = False) -> Iterator[list[Lesson]]:
        """The lessons page by page, without holding on to them."""
        for rows in _pages(self._db, "AND weight > 0" if weighty_only else ""):
            yield self._read(rows)

    def add(self, lessons: Sequence[Lesson]) -> None:
        for lesson in lessons:
            self.changed = True
            self._lessons[lesson.key] = lesson
            self._added[self._model.is_spam(lesson.label)].append(lesson)

    def remove(self, lessons: Sequence[Lesson]) -> None:
        keys = [lesson.key for lesson in lessons]
        for table in ("lessons", "excerpts"):
            list(self._db.among(f"DELETE FROM {table} WHERE id IN (?)", keys))
        for lesson in lessons:
            del self._lessons[lesson.key], self._stored[lesson.key]
            self._sizes[self._model.is_spam(lesson.label)] -= 1
        self._keys, self.changed = {}, True

    def insert(self, arrivals: Sequence[Arrival]) -> None:
        """Write the added lessons."""
        rows = []
        for lesson, digest, _, source, time, old in arrivals:
            values = self._stored[lesson.key] = self._values(lesson)
            fixed = lesson.key, digest, lesson.label, source, time, lesson.streak
            rows.append((*fixed, old and msgpack.encode(old), *values))
            self._sizes[self._model.is_spam(lesson.label)] += 1
        columns = "id, digest, label, source, time, streak, replaced, spam, prior, weight, effects"
        self._db.many(f"INSERT INTO lessons ({columns}) VALUES (?,?,?,?,?,?,?,?,?,?,?)", rows)
        texts = ((arrival.lesson.key, arrival.excerpt.pack()) for arrival in arrivals)
        self._db.many("INSERT INTO excerpts VALUES (?, ?)", texts)
        self._added, self._keys = ([], []), {}

    def save(self) -> None:
        """Write what has changed in the other lessons."""
        rows = (
            (*values, key)
            for key, lesson in self._lessons.items()
            if (values := self._values(lesson)) != self._stored[key]
        )
        sql = "UPDATE lessons SET spam = ?, prior = ?, weight = ?, effects = ? WHERE id = ?"
        self._db.many(sql, rows)

    def _values(self, lesson: Lesson) -> tuple[object, ...]:
        effects = msgpack.encode((lesson.caused, lesson.priors))
        return int(self._model.is_spam(lesson.label)), lesson.prior, lesson.weight, effects

    def _keep(self, rows: list[Row]) -> None:
        for row, lesson in zip(rows, self._read(rows), strict=True):
            self._lessons[lesson.key] = lesson
            self._stored[lesson.key] = row[7], row[4], row[3], row[6]

    def _read(self, rows: list[Row]) -> list[Lesson]:
        tokens = self._model.tokenizer.each(Excerpt.unpack(row[-1]) for row in rows)
        return [
            Lesson(key, seed(digest), label, slots, weight, prior, streak, *msgpack.decode(effects))
            for (key, digest, label, weight, prior, streak, effects, *_), slots in zip(
                rows, tokens, strict=True
            )
        ]
