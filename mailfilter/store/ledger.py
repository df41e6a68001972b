"""The ledger's facts: messages, and every lesson that was given on each."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, NamedTuple

from ..bayes.lessons import Lesson, Read, corrects
from ..bayes.model import Model
from ..bayes.tokens import TokenSet
from ..errors import UserError
from ..mail.excerpt import BLANK, Excerpt
from ..mail.identity import likeness, neighbours
from .database import Database

# Of a message's lessons, one is in force or retired. The others were overruled, or repeat it.
# A self-taught lesson stands apart from those: it has no say in a message's label.
Status = Literal["in force", "retired", "dormant", "self-taught"]
IN_MODEL: tuple[Status, ...] = ("in force", "self-taught")

_PAGE = 2000


class Entry(NamedTuple):
    """A row of `lessons`."""

    number: int
    digest: int
    label: str
    source: str
    user: str  # whose mail it was, if that is known
    time: float
    score: float | None  # that the message had when it was taught
    status: Status
    retired_at: float | None = None
    origin: str = ""  # of a self-taught one: hashes of its sender and client


def message_row(digest: int, excerpt: Excerpt) -> tuple[int, bytes, bytes]:
    return digest, excerpt.pack(), excerpt.author.address.encode()


class Ledger:
    def __init__(self, db: Database, subject_tags: Sequence[str] = ()) -> None:
        self.db, self._subject_tags = db, subject_tags

    def entries(
        self,
        source: str | None = None,
        since: float = 0,
        label: str | None = None,
        statuses: Sequence[Status] = ("in force",),
    ) -> list[Entry]:
        """Oldest first."""
        tests = {"time >= ?": since, "source = ?": source, "label = ?": label}
        tests = {test: value for test, value in tests.items() if value is not None}
        sql = f"SELECT * FROM lessons WHERE {' AND '.join(tests)} AND status IN (?)"
        return list(map(Entry._make, sorted(self.db.among(sql, statuses, *tests.values()))))

    def self_taught(self) -> list[Entry]:
        return self.entries(statuses=["self-taught"])

    def select(self, test: str, *values: object) -> list[Entry]:
        return list(map(Entry._make, self.db.query(f"SELECT * FROM lessons WHERE {test}", *values)))

    def existing(self, numbers: Sequence[int]) -> list[Entry]:
        return list(
            map(Entry._make, self.db.among("SELECT * FROM lessons WHERE id IN (?)", numbers))
        )

    def numbered(self, numbers: Sequence[int]) -> list[Entry]:
        found = {entry.number: entry for entry in self.existing(numbers)}
        if missing := set(numbers) - found.keys():
            raise UserError(f"there is no lesson {min(missing)}; see `mailfilter lessons`")
        return [found[number] for number in numbers]

    def on_messages(self, digests: Sequence[int]) -> list[Entry]:
        rows = self.db.among("SELECT * FROM lessons WHERE message IN (?)", list(set(digests)))
        return list(map(Entry._make, sorted(rows)))

    def histories(self, digests: Sequence[int]) -> dict[int, list[Entry]]:
        """People's lessons on each of these messages that has any, oldest first."""
        found: dict[int, list[Entry]] = {}
        for entry in self.on_messages(digests):
            if entry.status != "self-taught":
                found.setdefault(entry.digest, []).append(entry)
        return found

    def teachers(self, author: str, spam_labels: Sequence[str]) -> set[str]:
        """The users, or "" for the site, by whom mail from this address is ham and never spam."""
        sql = """SELECT DISTINCT owner, label FROM messages JOIN lessons ON message = digest
            WHERE author = ? AND status = 'in force'"""
        rows = self.db.query(sql, author.encode())
        return {user for user, _ in rows} - {user for user, label in rows if label in spam_labels}

    def forgotten(self, digests: Sequence[int]) -> set[int]:
        rows = self.db.among("SELECT message FROM forgotten WHERE message IN (?)", digests)
        return {digest for (digest,) in rows}

    def known(self, excerpts: Sequence[Excerpt]) -> list[bool]:
        """Whether each message has a lesson of any kind."""
        digests = self.digests(excerpts)
        found = {entry.digest for entry in self.on_messages(digests)}
        return [digest in found for digest in digests]

    def digests(self, excerpts: Sequence[Excerpt]) -> list[int]:
        """Under which each message is in the ledger, or would be."""
        if not self.db.query("SELECT 1 FROM messages WHERE digest < 0 LIMIT 1"):
            return [excerpt.digest for excerpt in excerpts]
        # Format 1 left a recipient's own subject tag in the excerpt.
        names = [[x.digest, *map(x.old_digest, ["", *self._subject_tags])] for x in excerpts]
        sql = "SELECT digest FROM messages WHERE digest IN (?)"
        known = {digest for (digest,) in self.db.among(sql, list(chain.from_iterable(names)))}
        return [
            next((x for x in some if x in known), None) or self._read_otherwise(excerpt, some[1:])
            for excerpt, some in zip(excerpts, names, strict=True)
        ]

    def _read_otherwise(self, excerpt: Excerpt, old_digests: Sequence[int]) -> int:
        """The lesson of format 1 that is another reading of this message, or its own digest."""
        sql = "SELECT digest, excerpt FROM messages WHERE digest BETWEEN ? AND ? LIMIT 2000"
        ranges = {*map(neighbours, old_digests)} if excerpt.header else ()
        rows = [row for ends in ranges for row in self.db.query(sql, *ends)]
        alike = [(likeness(Excerpt.unpack(data).text, excerpt.text), x) for x, data in rows]
        best, digest = max(alike, default=(0, 0))
        return digest if best else excerpt.digest

    def excerpts(self, digests: Sequence[int]) -> dict[int, Excerpt]:
        rows = self.db.among("SELECT digest, excerpt FROM messages WHERE digest IN (?)", digests)
        return {digest: Excerpt.unpack(data) for digest, data in rows}

    def fitted_scores(self, numbers: Sequence[int]) -> dict[int, float | None]:
        """What each lesson scored just before the learner came to it."""
        return dict(self.db.among("SELECT lesson, score FROM weights WHERE lesson IN (?)", numbers))

    def sources(self) -> list[str]:
        rows = self.db.query("SELECT DISTINCT source FROM lessons ORDER BY 1 LIMIT 50")
        return [name for (name,) in rows]

    def tally(self) -> list[tuple[str, str, int, float]]:
        """Of the lessons in the model: each source and label, how many, and the latest time."""
        return self.db.query(
            """SELECT source, label, count(*), max(time) FROM lessons
            WHERE status IN ('in force', 'self-taught') GROUP BY source, label ORDER BY 1, 2"""
        )

    def newest(self, source: str, below: int, limit: int) -> list[Entry]:
        """Of a source's lessons in the model; or, without one, of all that people gave."""
        test = "source = ? AND status IN ('in force', 'self-taught')" if source else "status = ?"
        return self.select(
            f"{test} AND id < ? ORDER BY id DESC LIMIT ?", source or "in force", below, limit
        )

    def of_users(self, users: Sequence[str]) -> list[Entry]:
        return list(
            map(Entry._make, self.db.among("SELECT * FROM lessons WHERE owner IN (?)", users))
        )

    def messages(self) -> Iterator[tuple[int, Excerpt]]:
        for rows in self.db.pages("messages", _PAGE):
            yield from ((digest, Excerpt.unpack(data)) for digest, data, _ in rows)

    def cursor(self, name: str) -> str | None:
        """How far a remote mailbox has been learned."""
        value: str | None = self.db.value("SELECT value FROM cursors WHERE name = ?", name)
        return value

    def texts(self) -> Iterator[tuple[str, Excerpt]]:
        """The label and excerpt of every lesson in force."""
        entries = self.entries()
        for at in range(0, len(entries), _PAGE):
            page = entries[at : at + _PAGE]
            excerpts = self.excerpts([entry.digest for entry in page])
            yield from ((x.label, excerpts[x.digest]) for x in page if x.digest in excerpts)

    def lessons(
        self, model: Model, entries: Sequence[Entry], ready: Mapping[int, TokenSet] = {}
    ) -> list[Lesson]:
        """As the model needs them. `ready` has the tokens of some, by digest."""
        tokens = {x.digest: ready[x.digest] for x in entries if x.digest in ready}
        missing = [entry.digest for entry in entries if entry.digest not in tokens]
        for at in range(0, len(missing), _PAGE):
            excerpts = self.excerpts(page := missing[at : at + _PAGE])
            documents = (excerpts.get(digest, BLANK).document for digest in page)
            tokens.update(zip(page, model.tokenizer.each(documents), strict=True))
        lessons = []
        for x in entries:
            own = x.status == "self-taught"
            lessons.append(
                lesson := model.lesson(x.number, x.digest, x.label, tokens[x.digest], own)
            )
            lesson.correction = corrects(lesson.spam, x.score)
        return lessons

    def reader(self, model: Model, ready: Mapping[int, TokenSet] = {}) -> Read:
        return lambda numbers: self.lessons(model, self.numbered(numbers), ready)
