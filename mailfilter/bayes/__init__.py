"""Count-based naive Bayes for any text. It knows nothing of mail and does no I/O."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .classifier import Classifier
    from .model import Clue

__all__ = ["Classifier", "Clue"]


def __getattr__(name: str) -> object:
    # The config needs `settings`, and the supervisor must get the config without numpy.
    if name in __all__:
        return getattr(import_module(".classifier", __name__), name)
    raise AttributeError(name)
