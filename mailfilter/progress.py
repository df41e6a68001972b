"""How long work keeps its user informed. A front end subclasses Progress to show it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")
Tick = Callable[[], object]  # called once per message


def silent() -> None:
    """The Tick of work that nobody watches."""


class Progress:
    def note(self, line: str) -> None:
        """Something that the user should know, beside the result."""

    @contextmanager
    def task(self, what: str, total: int | None = None) -> Iterator[Tick]:
        yield silent

    def track(self, items: Iterable[T], what: str, total: int | None = None) -> Iterator[T]:
        with self.task(what, total) as tick:
            for item in items:
                yield item
                tick()
