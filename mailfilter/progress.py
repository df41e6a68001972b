"""Long work calls a Tick once per message, so that a command can show its progress."""

from collections.abc import Callable

Tick = Callable[[], object]


def silent() -> None:
    """The Tick of work that nobody watches."""
