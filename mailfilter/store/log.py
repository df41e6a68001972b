"""Keeps a model in memory in step with the ledger.

Every change commits with a log entry: the difference in counts, and the stamp of the head that
it applies to. A reader whose stamp is not in the log, because the log was pruned or the database
was restored to another state, counts the lessons afresh. So it never mixes two histories.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import msgpack, structs

from ..bayes import tokens
from ..bayes.training import count
from ..config import Config
from ..errors import UserError
from . import files
from .connect import connect
from .database import Database
from .ledger import StoredLedger
from .state import Head, State, load_snapshot, save_snapshot

LOG_ENTRIES, LOG_BYTES = 5000, 32 * 2**20
# A command that starts cold replays at most about this much on top of the snapshot.
SNAPSHOT_ENTRIES, SNAPSHOT_BYTES = 32, 2**18
# Budgets are set from this many of the latest ham lessons, by their highest scores.
CALIBRATION_SPAN, CALIBRATION_TOP = 20_000, 1000


def read_head(db: Database) -> Head:
    data = db.value("SELECT data FROM head")
    return msgpack.decode(data, type=Head) if data else Head()


def write_head(db: Database, head: Head) -> None:
    db.query("DELETE FROM head")
    db.query("INSERT INTO head VALUES (1, ?, ?)", head.stamp, msgpack.encode(head))


class Log:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "ledger")
        self.snapshot = Path(config.state, "model.snapshot")
        # Holds the stamp of the last change made here. A worker that sees it change asks the
        # database before it scores again; otherwise mail never waits for the database.
        self.bell = Path(config.state, "bell")
        self._saved = -1  # the snapshot's position, as far as we know

    def moved(self, known: State) -> bool:
        return known.head.stamp != (self.db.value("SELECT stamp FROM head") or b"")

    def current(self, known: State | None = None) -> State:
        """The latest state: `known` itself, if nothing has changed."""
        with self.db.transaction(write=False):
            return self.catch_up(known)

    def catch_up(self, known: State | None) -> State:
        """The same, inside a transaction."""
        head = read_head(self.db)
        if known and known.head.stamp == head.stamp:
            return known
        if known and (steps := self._steps(known.head, head)) is not None:
            state = known.copy()
            state.advance(head, steps)
            return state
        cached = load_snapshot(self.snapshot) if head.stamp else None
        if cached and (steps := self._steps(cached.head, head)) is not None:
            self._saved = cached.head.position
            cached.advance(head, steps)
            if sum(map(len, steps)) > SNAPSHOT_BYTES or len(steps) > SNAPSHOT_ENTRIES:
                self.save(cached)
            return cached
        state = self._recount(head)
        self.save(state)
        return state

    def save(self, state: State) -> None:
        if state.head.stamp:
            save_snapshot(self.snapshot, state)
            self._saved = state.head.position

    @contextmanager
    def changing(self) -> Iterator["Turn"]:
        """Hold the write lock. What the turn commits is durable when the block ends."""
        with self.db.transaction(write=True):
            turn = Turn(self.db)
            yield turn
        if turn.state:
            if turn.large or turn.state.head.position - self._saved > SNAPSHOT_ENTRIES:
                self.save(turn.state)
            self.ring(turn.state.head.stamp)
            if turn.large:
                self.db.scrub()  # or the journal would stay as large as the import

    def ring(self, stamp: bytes) -> None:
        with suppress(OSError):  # workers also poll
            files.create(self.bell)
            descriptor = os.open(self.bell, os.O_WRONLY | os.O_NOFOLLOW)
            try:
                os.write(descriptor, stamp)
            finally:
                os.close(descriptor)

    def _steps(self, start: Head, head: Head) -> list[bytes] | None:
        """The log from one head to another, or None if it does not connect them."""
        if start.stamp == head.stamp:
            return []
        if head.tokenizer != tokens.VERSION:
            return None
        link = self.db.value("SELECT previous FROM log WHERE position = ?", start.position + 1)
        if link != start.stamp:
            return None
        sql = "SELECT data FROM log WHERE position > ? ORDER BY position"
        return [data for (data,) in self.db.query(sql, start.position)]

    def _recount(self, head: Head) -> State:
        """Sum the lessons, with their stored weights and our own tokenizer."""
        state = State(head)
        model = state.model
        model.resize(head.sizes)
        stored = StoredLedger(self.db, model)
        for lessons in stored.scan(weighty_only=not model.counts):
            count(model, lessons)
            for lesson in lessons:
                if model.weights and lesson.weight > 0:
                    spam = model.is_spam(lesson.label)
                    model.weights.add(lesson.weighed(spam), spam, lesson.weight)
        state.toggle(stored.marks())
        return state


class Turn:
    """One writer's hold on the ledger."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.state: State | None = None
        self.large = False
        self.head = read_head(db)
        if self.head.tokenizer > tokens.VERSION:
            raise UserError(
                "a newer mailfilter has refitted this store; upgrade this one before it teaches"
            )

    def commit(self, state: State, before: State | None) -> None:
        """Without `before`, the log starts anew and every reader reloads."""
        db = self._db
        recent = f"""FROM (SELECT prior FROM lessons WHERE spam = 0 AND prior IS NOT NULL
            ORDER BY id DESC LIMIT {CALIBRATION_SPAN}) AS latest"""
        highest = db.query(f"SELECT prior {recent} ORDER BY 1 DESC LIMIT {CALIBRATION_TOP}")
        state.head = structs.replace(
            state.head,
            position=self.head.position + 1,
            stamp=os.urandom(16),
            sizes=state.model.sizes,
            streak=state.model.streak,
            lost=state.model.lost,
            ham_scored=db.value(f"SELECT count(*) {recent}"),
            ham_highest=tuple(prior for (prior,) in highest),
        )
        write_head(db, state.head)
        self.state, self.large = state, True
        if before is None:
            db.query("DELETE FROM log")
            return
        data, position = state.difference(before), state.head.position
        self.large = len(data) > SNAPSHOT_BYTES
        if self.large or position % 100 == 0:
            self._prune(len(data))
        db.query("INSERT INTO log VALUES (?, ?, ?, ?)", position, self.head.stamp, len(data), data)

    def _prune(self, total: int) -> None:
        rows = self._db.query("SELECT position, size FROM log ORDER BY position DESC")
        for kept, (position, size) in enumerate(rows):
            total += size
            if total > LOG_BYTES or kept >= LOG_ENTRIES:
                self._db.query("DELETE FROM log WHERE position <= ?", position)
                return
