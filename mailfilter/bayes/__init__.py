"""Count-based naive Bayes for any text. It knows nothing of mail and does no I/O."""

from .classifier import Classifier
from .model import Clue

__all__ = ["Classifier", "Clue"]
