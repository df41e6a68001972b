"""Label the recent mail that teaches the most."""

from itertools import islice
from typing import NamedTuple

from ..bayes.pool import Pool
from ..judging.taught import Taught
from ..mail.excerpt import Excerpt
from ..store.records import Query, Record
from . import history, teaching
from .site import Site

CANDIDATES = 5000  # the newest; each answer rescores them all


class Question(NamedTuple):
    record: Record
    excerpt: Excerpt
    score: float


class Review:
    """`question` is None once there is nothing left to ask."""

    def __init__(self, site: Site, since: float, source: str) -> None:
        self._site, self._source, self._model = site, source, site.model()
        recent = islice(site.recent.messages(Query(since=since)), CANDIDATES)
        distinct = list({excerpt.digest: (record, excerpt) for record, excerpt in recent}.values())
        taught = Taught(self._model)
        self._messages = [
            pair for pair in distinct if taught.side(pair[1]) is None and not pair[1].empty
        ]
        self.answered: list[int] = []
        self.question: Question | None = None
        if self._messages:
            documents = (excerpt.document for _, excerpt in self._messages)
            first = [history.disputed(record) for record, _ in self._messages]
            self._pool = Pool(list(self._model.tokenizer.each(documents)), first)
            self.skip()

    def answer(self, label: str) -> None:
        lesson = label, self._messages[self._place][1]
        self._model = teaching.learn(self._site, [lesson], self._source).after
        self.answered.append(self._place)
        self.skip()

    def skip(self) -> None:
        self.question = None
        if chosen := self._pool.take(self._model):
            self._ask(*chosen)

    def undo(self) -> None:
        """Take the last answer back, and ask its question again."""
        self._pool.put_back(self._place)
        place = self.answered.pop()
        selection = teaching.Selection([self._messages[place][1]])
        self._model = teaching.forget(self._site, selection).after
        self._ask(place, self._pool.scores(self._model)[place])

    def _ask(self, place: int, score: float) -> None:
        self._place, self.question = place, Question(*self._messages[place], score)
