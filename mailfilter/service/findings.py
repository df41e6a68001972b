"""What a check of the site has found."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "problem"]
    text: str  # with the way to put it right
