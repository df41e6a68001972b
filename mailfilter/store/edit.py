"""One change to the ledger's facts, within a writing transaction.

The newest lesson on a message that still stands gives its label. Where several in a row agree,
the first of them is the one in force, so teaching a message again changes nothing.
"""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from ..judging.self_learning import SOURCE
from ..mail.excerpt import Excerpt
from .ledger import IN_MODEL, Entry, Ledger, Status, message_row

MAX_REPEATS = 10  # lessons in a row that agree; more would only fill the store
RETIRED_DAYS = 30  # how long a retired lesson can still come back

Labelled = tuple[str, Excerpt]


class SelfLesson(NamedTuple):
    excerpt: Excerpt
    label: str
    score: float
    origin: str


class Edit:
    def __init__(self, ledger: Ledger, sizes: Mapping[str, int]) -> None:
        self._ledger, self._db = ledger, ledger.db
        self._sizes, self._now = Counter(sizes), time.time()
        # The lessons that are in the model now and were not, and the other way round, by number.
        self.came: dict[int, Entry] = {}
        self.went: dict[int, Entry] = {}
        self.relabelled = self.retired = 0
        self._deleted: set[int] = set()  # messages that have lost a lesson

    def sift(self, messages: Sequence[Labelled], source: str, user: str) -> dict[int, Labelled]:
        """Clear the way for new lessons, and return those that would change a label, by digest.

        Of several copies of one message, the last counts.
        """
        digests = self._ledger.digests([excerpt for _, excerpt in messages])
        wanted = dict(zip(digests, messages, strict=True))
        overruled, repeated, revived, stale = [], [], [], []
        for digest, history in self._ledger.histories(digests).items():
            current, run = leading(history), _agreeing(history)
            if current.label != wanted[digest][0]:
                overruled.append(current)
            elif current.status == "retired":  # it comes back with the new lesson, as the newest
                revived.append(current)
                stale += [x for x in run if (x.source, x.user) == (source, user)]
            else:
                del wanted[digest]
                if len(run) < MAX_REPEATS and all(
                    (x.source, x.user) != (source, user) for x in run
                ):
                    repeated.append(
                        Entry(0, digest, current.label, source, user, self._now, None, "dormant")
                    )
        self._set(overruled + revived, "dormant")
        self._delete(stale)
        self._insert(repeated)
        self.relabelled += len(overruled)
        # Copies differ in their header. Weights are added and taken away by the one that is kept.
        kept = self._ledger.excerpts(list(wanted))
        return {x: (label, kept.get(x, excerpt)) for x, (label, excerpt) in wanted.items()}

    def teach(
        self, sifted: Mapping[int, Labelled], scores: Sequence[float | None], source: str, user: str
    ) -> None:
        self._db.among("DELETE FROM forgotten WHERE message IN (?)", list(sifted))
        self._db.insert("messages", [message_row(digest, x) for digest, (_, x) in sifted.items()])
        self._insert(
            [
                Entry(0, digest, label, source, user, self._now, score, "in force")
                for (digest, (label, _)), score in zip(sifted.items(), scores, strict=True)
            ]
        )

    def teach_itself(self, lessons: Sequence[SelfLesson]) -> None:
        self._db.insert("messages", [message_row(x.excerpt.digest, x.excerpt) for x in lessons])
        self._insert(
            [
                Entry(0, x.digest, label, SOURCE, "", self._now, score, "self-taught", origin=name)
                for x, label, score, name in lessons
            ]
        )

    def forget(self, entries: Sequence[Entry]) -> None:
        """A lesson that one of them had overruled comes back."""
        self._delete(entries)
        left = self._ledger.histories(
            [x.digest for x in entries if x.status in ("in force", "retired")]
        )
        self._set([_agreeing(history)[-1] for history in left.values()], "in force")

    def keep_out(self, digests: Sequence[int]) -> None:
        """So that the next import does not teach these again."""
        self._db.insert("forgotten", [(digest,) for digest in digests])

    def keep_to(self, limit: int) -> None:
        """Retire the lessons past the limit, or bring retired ones back while there is room."""
        sizes, leaving = Counter(self._sizes), Counter[str]()
        for _ in range(sizes.total() - limit):
            label = max(sizes, key=sizes.__getitem__)  # taking from the largest starves none
            sizes[label] -= 1
            leaving[label] += 1
        for label, number in leaving.items():
            oldest = "status = 'in force' AND label = ? ORDER BY id LIMIT ?"
            self._set(self._ledger.select(oldest, label, number), "retired")
        self.retired += leaving.total()
        if (room := limit - sizes.total()) > 0:
            latest = "status = 'retired' ORDER BY retired_at DESC, id DESC LIMIT ?"
            self._set(self._ledger.select(latest, room), "in force")

    def move_cursors(self, cursors: Mapping[str, str]) -> None:
        sql = """INSERT INTO cursors VALUES (?, ?)
            ON CONFLICT (name) DO UPDATE SET value = excluded.value"""
        self._db.many(sql, cursors.items())

    def finish(self) -> None:
        """Erase what is no longer needed. Call it once the model has read the lessons that went."""
        expired = self._ledger.select(
            "status = 'retired' AND retired_at < ?", self._now - RETIRED_DAYS * 86400
        )
        histories = self._ledger.histories([entry.digest for entry in expired])
        self._delete([entry for history in histories.values() for entry in history])
        unused = self._deleted - {x.digest for x in self._ledger.on_messages(list(self._deleted))}
        self._db.among("DELETE FROM messages WHERE digest IN (?)", list(unused))

    def _insert(self, unnumbered: Sequence[Entry]) -> None:
        if not unnumbered:
            return
        first = self._db.value("SELECT next FROM numbering") or 1
        self._db.query("DELETE FROM numbering")
        self._db.insert("numbering", [(first + len(unnumbered),)])
        entries = [Entry(number, *entry[1:]) for number, entry in enumerate(unnumbered, first)]
        self._db.insert("lessons", entries)
        self._enter(entries)

    def _set(self, entries: Sequence[Entry], status: Status) -> None:
        sql = "UPDATE lessons SET status = ?, retired_at = ? WHERE id IN (?)"
        when = self._now if status == "retired" else None
        self._db.among(sql, [entry.number for entry in entries], status, when)
        self._leave(entries)
        self._enter(entry._replace(status=status) for entry in entries)

    def _delete(self, entries: Sequence[Entry]) -> None:
        self._db.among("DELETE FROM lessons WHERE id IN (?)", [entry.number for entry in entries])
        self._deleted.update(entry.digest for entry in entries)
        self._leave(entries)

    def _enter(self, entries: Iterable[Entry]) -> None:
        self._note(entries, +1, self.came, self.went)

    def _leave(self, entries: Iterable[Entry]) -> None:
        self._note(entries, -1, self.went, self.came)

    def _note(
        self, entries: Iterable[Entry], sign: int, to: dict[int, Entry], undone: dict[int, Entry]
    ) -> None:
        for entry in entries:
            if entry.status == "in force":
                self._sizes[entry.label] += sign
            if entry.status in IN_MODEL and not undone.pop(entry.number, None):
                to[entry.number] = entry


def leading(history: Sequence[Entry]) -> Entry:
    """The lesson that is in force, or was until it retired."""
    return next(entry for entry in history if entry.status != "dormant")


def _agreeing(history: Sequence[Entry]) -> list[Entry]:
    """The last lessons that have one label, newest first."""
    return list(takewhile(lambda entry: entry.label == history[-1].label, reversed(history)))
