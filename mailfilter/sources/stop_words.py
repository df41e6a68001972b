"""The model's settings, with the stop words that the config names a file of."""

from pathlib import Path

from msgspec import structs

from ..bayes.settings import Settings
from ..config import Config
from .textfile import read_text


def model_settings(config: Config) -> Settings:
    file = config.model.stop_words
    words = read_text(Path(file)).replace(",", " ").lower().split() if file else []
    options = structs.asdict(config.model)
    options["stop_words"] = tuple(sorted(set(words)))
    return Settings(**options, spam_labels=tuple(config.spam_labels))
