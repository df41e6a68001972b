"""Keeps a model in memory in step with the store.

Every change commits with an entry in `changes`: the difference that it makes, and the id of the
revision that it applies to. A reader whose revision is not there, because the entries were pruned
or the database was restored to another state, counts the lessons afresh. So it never mixes two
histories.
"""

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import isnan, nan
from pathlib import Path

import numpy as np
from msgspec import json

from ..bayes import version
from ..bayes.lessons import ROW, Rows, table_of
from ..bayes.methods import new_model
from ..bayes.model import Model
from ..bayes.settings import Settings
from ..bayes.training import Trainer
from ..config import Config
from ..errors import GARBLED, UserError
from . import files
from .connect import connect
from .database import Database, Row
from .ledger import Ledger
from .sealing import seal, unseal
from .state import Difference, Revision, State, load_snapshot, save_snapshot
from .undo import prune

# A command that starts cold replays at most about this much on top of the snapshot.
SNAPSHOT_ENTRIES, SNAPSHOT_BYTES = 32, 2**18


DAMAGED = -1  # in place of the version that fitted the model, so that it is refitted


def read_revision(db: Database) -> Revision:
    sql = "SELECT position, revision, version, settings, notes FROM model"
    for position, name, fitted_by, settings, notes in db.query(sql):
        known = Settings()
        try:
            known = json.decode(settings, type=Settings)
            json.decode(notes, type=dict[str, float])
        except GARBLED:
            fitted_by = DAMAGED
        return Revision(position, name, fitted_by if version.is_real(fitted_by) else DAMAGED, known)
    return Revision(version=version.current())


def write_revision(
    db: Database, new: Revision, notes: Mapping[str, float] = {}, fingerprint: int = 0
) -> None:
    db.query("DELETE FROM model")
    encoded = json.encode(new.settings), json.encode(notes)
    db.insert("model", [(new.position, new.id, new.version, *encoded, fingerprint)])


class Replica:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "ledger")
        self.snapshot = Path(config.state, "model.snapshot")
        # Changes with each revision that is made on this machine. A worker that sees that
        # asks the database before it scores again; otherwise mail never waits for the database.
        self.announcement = files.announcement(config.state)
        self._state: State | None = None
        self._committed: tuple[State, bool] | None = None  # and whether the change was large
        self._saved = -1  # the snapshot's position, as far as we know

    def moved(self, known: State) -> bool:
        return known.revision.id != (self.db.value("SELECT revision FROM model") or b"")

    def current(self) -> State:
        with self.db.transaction(write=False):
            return self.catch_up()

    def catch_up(self) -> State:
        """The same, inside a transaction."""
        self._state = self._reach(read_revision(self.db))
        return self._state

    @contextmanager
    def writing(self, wait: float | None = None, announce: bool = True) -> Iterator[Revision]:
        """Hold the write lock. What is committed within is durable when the block ends.

        Without `announce`, workers learn of it by polling, and no message waits for that.
        """
        self._committed = None
        with self.db.transaction(write=True, wait=wait):
            revision = read_revision(self.db)
            if version.is_newer(revision.version):
                raise UserError(
                    "a newer mailfilter has refitted this store; upgrade this one before it teaches"
                )
            yield revision
        self._publish(announce)

    def commit(self, model: Model, before: Model | None) -> None:
        """Without `before`, the changes start anew and every reader reloads."""
        db, old = self.db, read_revision(self.db)
        new = Revision(old.position + 1, os.urandom(16), version.current(), model.settings)
        difference, large = Difference.between(before, model), True
        if before:
            data = seal(difference)
            large = len(data) > SNAPSHOT_BYTES
            if large or new.position % 100 == 0:
                prune(db, "changes")
            db.insert("changes", [(new.position, old.id, len(data), data)])
        for table in () if before else ("weights", "changes", "undo"):
            db.query(f"DELETE FROM {table}")
        write_revision(db, new, model.notes, model.fingerprint)
        for gone, rows in difference.rows():
            db.among("DELETE FROM weights WHERE lesson IN (?)", gone.tolist())
            columns = (rows[name].tolist() for name in ("number", "weight", "score_before"))
            packed = rows.view(f"V{ROW.itemsize}").tolist()
            values = zip(*columns, packed, strict=True)
            db.insert("weights", [(n, w, None if isnan(s) else s, x) for n, w, s, x in values])
        self._committed = State(new, model), large

    def save(self, state: State) -> None:
        if state.revision.id:
            save_snapshot(self.snapshot, state)
            self._saved = state.revision.position

    def is_unsaved(self, state: State) -> bool:
        return bool(state.revision.id) and state.revision.position != self._saved

    def announce(self) -> None:
        files.announce(self.announcement)

    def _publish(self, announce: bool) -> None:
        if self._committed:
            (state, large), self._committed = self._committed, None
            self._state = state
            if not announce:
                return
            if large or self._saved < 0 or state.revision.position - self._saved > SNAPSHOT_ENTRIES:
                self.save(state)
            self.announce()
            if large:
                self.db.scrub()  # or the write-ahead log would stay as large as the import

    def _reach(self, revision: Revision) -> State:
        known = self._state
        if known and known.revision.id == revision.id:
            return known
        with suppress(*GARBLED):  # a damaged change; the lessons can still be counted
            if known and (steps := self._steps(known.revision, revision)) is not None:
                return State(revision, _advanced(known.model.copy(), steps))
            cached = load_snapshot(self.snapshot) if revision.id else None
            if cached and (steps := self._steps(cached.revision, revision)) is not None:
                self._saved = cached.revision.position
                state = State(revision, _advanced(cached.model, steps))
                if sum(map(len, steps)) > SNAPSHOT_BYTES or len(steps) > SNAPSHOT_ENTRIES:
                    self.save(state)
                return state
        self.save(state := State(revision, self._recount(revision)))
        return state

    def _steps(self, start: Revision, end: Revision) -> list[bytes] | None:
        """The changes from one revision to another, or None if they do not connect them."""
        if start.id == end.id:
            return []
        if not start.id or end.version != version.current():
            return None
        link = self.db.value("SELECT previous FROM changes WHERE position = ?", start.position + 1)
        if link != start.id:
            return None
        sql = "SELECT data FROM changes WHERE position > ? ORDER BY position"
        return [data for (data,) in self.db.query(sql, start.position)]

    def _recount(self, revision: Revision) -> Model:
        """Sum the lessons, with their stored weights and our own tokenizer."""
        model = new_model(revision.settings)
        for notes, fingerprint in self.db.query("SELECT notes, fingerprint FROM model"):
            if revision.version != DAMAGED:
                model.notes, model.fingerprint = json.decode(notes), fingerprint
        stored: list[list[Row]] = [[] for _ in model.tables]
        sizes: Counter[str] = Counter()
        for label, status, *row in self.db.query(
            """SELECT label, status, id, message, weight, weights.score, data
            FROM weights JOIN lessons ON id = lesson ORDER BY lesson"""
        ):
            sizes[label] += status == "in force"
            stored[table_of(model.is_spam(label), status == "self-taught")].append(tuple(row))
        model.resize(sizes)
        for table, own in zip(model.tables, stored, strict=True):
            table.add(_rows(own, revision.version == version.current()))
        Trainer(model, Ledger(self.db).reader(model)).recount()
        return model


def weights_agree(db: Database) -> bool:
    """Each is stored twice: in its column, and in its row's data."""
    return read_revision(db).version != version.current() or all(
        len(data) == ROW.itemsize and np.frombuffer(data, ROW)["weight"][0] == weight
        for rows in db.pages("weights", 2000)
        for _, weight, _, data in rows
    )


def _rows(stored: list[Row], ours: bool) -> Rows:
    """From `data`, unless another version wrote that or it disagrees with the other columns."""
    rows = np.zeros(len(stored), ROW)
    for at, name in enumerate(("number", "digest", "weight", "score_before")):
        rows[name] = [nan if row[at] is None else row[at] for row in stored]
    data = b"".join(row[-1] for row in stored)
    if ours and len(data) == rows.nbytes:
        whole = np.frombuffer(data, ROW)
        if all((whole[name] == rows[name]).all() for name in ("number", "weight")):
            return whole
        # A bad byte mostly raises a weight, and one that is far too high would swamp the others.
        placed = (whole["number"] == rows["number"]) & (whole["weight"] >= 0)
        wild = placed & ((rows["weight"] > whole["weight"]) | (rows["weight"] < 0))
        rows["weight"][wild] = whole["weight"][wild]
    return rows


def _advanced(model: Model, steps: list[bytes]) -> Model:
    for data in steps:
        unseal(data, Difference).apply(model)
    return model
