"""Repair, back up and restore a store."""

from pathlib import Path

from ..bayes.model import Model
from ..bayes.training import Trainer
from ..store import backup as backups
from ..store import mending
from ..store.ledger import IN_MODEL
from ..store.replica import read_revision
from .site import Site


def rebuild(site: Site, unasked: bool = False) -> Model:
    """The lock is taken only at the end, to add what others have changed meanwhile."""
    replica, ledger = site.replica, site.ledger
    for line in mending.mend(site.config, "half" if unasked else "most"):
        site.progress.note(line)
    with replica.db.transaction(write=False):
        model, fitted = site.fit(site.settings or read_revision(replica.db).settings)
    with replica.writing():
        standing = set(ledger.entries(statuses=IN_MODEL))
        added = ledger.lessons(model, sorted(standing - fitted.keys()))
        removed = [lesson for entry, lesson in fitted.items() if entry not in standing]
        Trainer(model, ledger.reader(model)).change(added, removed)
        replica.commit(model, None)
    return model


def backup(site: Site, path: Path) -> int:
    """Returns the number of lessons, as does `restore`."""
    return backups.backup(site.config, path, site.progress.note)


def restore(site: Site, path: Path, replace: bool) -> int:
    lessons = backups.restore(site.config, path, replace, site.progress.note)
    site.refresh()  # a backup from an earlier version: running workers would not refit it
    site.people.have_reloaded()
    return lessons
