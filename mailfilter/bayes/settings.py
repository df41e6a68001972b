"""Everything that decides which counts a set of lessons gives."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Method = Literal["weighted", "multinomial", "bernoulli"]


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each is a key under `model` in the config, a flag of `evaluate` and a Classifier keyword."""

    method: Annotated[Method, Meta(description="how lessons are counted")] = "weighted"
    count: Annotated[Literal["set", "bag"], Meta(description="count a word once or each time")] = (
        "set"
    )
    alpha: Annotated[float, Meta(ge=0, le=1e6, description="smoothing: 1 is Laplace")] = 1.0
    drop_top: Annotated[int, Meta(ge=0, description="ignore the N most frequent tokens")] = 0
    min_count: Annotated[int, Meta(ge=1, description="ignore tokens seen fewer than N times")] = 1
    min_length: Annotated[int, Meta(ge=1, description="ignore words shorter than N")] = 1

    def __post_init__(self) -> None:
        if self.count == "bag" and self.method != "multinomial":
            raise ValueError("count bag needs the method multinomial")
        if self.method == "weighted" and self.alpha < 0.01:
            raise ValueError("the method weighted needs an alpha of 0.01 or more")

    @property
    def prunes(self) -> bool:
        """Whether a token's frequency decides if it counts."""
        return self.drop_top > 0 or self.min_count > 1


class Settings(Options, frozen=True, kw_only=True):
    stop_words: tuple[str, ...] = ()
    spam_labels: tuple[str, ...] = ("phishing", "spam")
