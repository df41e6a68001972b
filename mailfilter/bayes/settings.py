"""Everything that decides which counts a set of lessons gives."""

from typing import Literal

from msgspec import Struct


class Settings(Struct, frozen=True, kw_only=True):
    method: Literal["weighted", "multinomial", "bernoulli"] = "weighted"
    count: Literal["set", "bag"] = "set"
    alpha: float = 1.0
    stop_words: tuple[str, ...] = ()
    drop_top: int = 0
    min_count: int = 1
    min_length: int = 1
    spam_labels: tuple[str, ...] = ("phishing", "spam")

    def __post_init__(self) -> None:
        if self.method not in ("weighted", "multinomial", "bernoulli"):
            raise ValueError("method must be weighted, multinomial or bernoulli")
        if self.count not in ("set", "bag"):
            raise ValueError("count must be set or bag")
        if self.count == "bag" and self.method != "multinomial":
            raise ValueError("count bag needs the method multinomial")
        if not 0 <= self.alpha < 1e6:
            raise ValueError("alpha must be from 0 to a million")
        if self.method == "weighted" and self.alpha < 0.01:
            raise ValueError("the method weighted needs an alpha of 0.01 or more")
        if self.drop_top < 0 or self.min_count < 1 or self.min_length < 1:
            raise ValueError("drop_top must be 0 or more, min_count and min_length 1 or more")

    @property
    def prunes(self) -> bool:
        """Whether a token's frequency decides if it counts."""
        return self.drop_top > 0 or self.min_count > 1
