"""The one place that chooses a method."""

from .model import Model
from .settings import Settings
from .textbook import TextbookModel
from .weighted import WeightedModel


def new_model(settings: Settings) -> Model:
    return WeightedModel(settings) if settings.method == "weighted" else TextbookModel(settings)
