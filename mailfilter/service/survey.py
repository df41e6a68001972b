"""Chooses the mail that `import` takes: the newest of each kind, over all folders."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, field

from ..progress import Progress
from ..sources.folders import Folder, Listed
from ..sources.roles import Role, Roles

USES: dict[Role, str] = {"inbox": "ham", "archive": "ham", "junk": "spam", "sent": "sent"}


class Choice(NamedTuple):
    time: float
    key: str
    use: str  # ham, spam or sent
    seen: bool


class Surveyed(Struct):
    folder: Folder
    role: Role
    found: Counter[Role] = field(default_factory=Counter)  # several, in a Takeout file
    deleted: int = 0
    taken: dict[str, Choice] = {}

    @property
    def uses(self) -> dict[str, int]:
        return dict(sorted(Counter(choice.use for choice in self.taken.values()).items()))


def survey(
    folders: Iterable[Folder], roles: Roles, limit: int, progress: Progress
) -> list[Surveyed]:
    """Memory grows with the limit and the number of folders, but not with the mail."""
    surveyed: list[Surveyed] = []
    newest: dict[str, list[tuple[Choice, int]]] = {use: [] for use in USES.values()}
    with progress.task("looking") as tick:
        for folder in folders:
            surveyed.append(
                own := Surveyed(folder, roles.of_folder(folder.path, folder.special, folder.name))
            )
            for listed in folder.listing() if own.role in (*USES, "unknown") else ():
                tick()
                if use := USES.get(_count(own, listed, roles)):
                    heap, choice = newest[use], Choice(*listed[:2], use, listed.marks.seen)
                    push = heapq.heappush if len(heap) < limit else heapq.heappushpop
                    push(heap, (choice, len(surveyed) - 1))
    for heap in newest.values():
        for choice, place in heap:
            surveyed[place].taken[choice.key] = choice
    return surveyed


def _count(own: Surveyed, listed: Listed, roles: Roles) -> Role:
    if listed.marks.deleted:
        own.deleted += 1
        return "trash"
    role = "unknown" if listed.marks.labels is None else roles.of_labels(listed.marks.labels)
    if role == "unknown" or (role in ("inbox", "archive") and own.role != "unknown"):
        role = own.role
    own.found[role] += 1
    return role
