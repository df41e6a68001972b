"""From a decision for each recipient to the copies of a message that a front end can make."""

from collections.abc import Sequence
from typing import NamedTuple

from ..judging.decision import Decision, mildest

Treatment = tuple[Decision, str | None]  # and the subject tag


class Copy(NamedTuple):
    """How the message is treated for some of its recipients."""

    places: Sequence[int]
    decision: Decision
    subject_tag: str | None


def group(places: Sequence[int], treatments: Sequence[Treatment], apart: bool) -> list[Copy]:
    """One copy for all, or with `apart` one for each way of treating it."""
    groups: dict[Treatment, list[int]] = {}
    for at, treatment in zip(places, treatments, strict=True):
        groups.setdefault(treatment, []).append(at)
    copies = [Copy(some, *treatment) for treatment, some in groups.items()]
    if len(copies) == 1:
        return copies
    if not apart:
        return [_shared(copies)]
    held = [x for x in copies if x.decision.action == "quarantined"]
    if len(held) > 1:  # a message is held once, under its one id
        return [x for x in copies if x not in held] + [_shared(held)]
    return copies


def _shared(copies: Sequence[Copy]) -> Copy:
    tags = {copy.subject_tag for copy in copies}
    places = sorted(at for copy in copies for at in copy.places)
    return Copy(
        places, mildest([x.decision for x in copies]), tags.pop() if len(tags) == 1 else None
    )
