"""rebuild, backup and restore."""

from argparse import Namespace
from pathlib import Path

from ..service import upkeep
from ..wording import plural
from .context import open_site
from .output import say


def rebuild(args: Namespace) -> None:
    model = upkeep.rebuild(open_site(args))
    say(f"refitted {plural(sum(model.sizes.values()), 'lesson')}")


def backup(args: Namespace) -> None:
    lessons = upkeep.backup(open_site(args), Path(args.file))
    say(f"saved {plural(lessons, 'lesson')} and the rest of the store to {args.file}")


def restore(args: Namespace) -> None:
    lessons = upkeep.restore(open_site(args), Path(args.file), args.yes)
    say(f"restored {plural(lessons, 'lesson')}, and added the backup's mail and sender lists")
