"""A config and its store: what every operation starts from. For one thread at a time."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from ..bayes import version
from ..bayes.lessons import Lesson
from ..bayes.methods import new_model
from ..bayes.model import Model
from ..bayes.settings import Settings
from ..bayes.training import Trainer
from ..config import Config
from ..errors import StoreError
from ..judging.judge import Judge
from ..judging.policy import Policy
from ..progress import Progress
from ..sources.stop_words import model_settings
from ..store import files
from ..store.audit import Audit
from ..store.database import UPGRADE_TIMEOUT
from ..store.ledger import IN_MODEL, Entry, Ledger
from ..store.people import People
from ..store.quarantine import Quarantine
from ..store.recent import Recent
from ..store.records import Record
from ..store.replica import DAMAGED, Replica, read_revision
from ..store.state import Revision, load_snapshot
from ..store.tickets import Tickets
from ..store.totals import Totals

APPLY_SETTINGS = "a reload of the daemon or `mailfilter rebuild` applies them"


class Site:
    def __init__(
        self, config: Config, from_file: bool = False, progress: Progress | None = None
    ) -> None:
        self.config, self.progress = config, progress or Progress()
        self.policy = Policy(config)
        self._from_file = from_file

    @cached_property
    def settings(self) -> Settings | None:
        """Without a config file, the store keeps the model settings that it has."""
        return model_settings(self.config) if self._from_file else None

    @cached_property
    def replica(self) -> Replica:
        return Replica(self.config)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.replica.db, self.config.subject_tags)

    @cached_property
    def recent(self) -> Recent:
        return Recent(self.config)

    @cached_property
    def quarantine(self) -> Quarantine:
        return Quarantine(self.config)

    @cached_property
    def people(self) -> People:
        return People(self.config)

    @cached_property
    def tickets(self) -> Tickets:
        return Tickets(self.config)

    @property
    def totals(self) -> Totals:
        return Totals(self.people.db)

    @property
    def audit(self) -> Audit:
        return Audit(self.people.db)

    def user_of(self, recipient: str) -> str:
        return self.policy.senders.owners(recipient)[0]

    def names_of(self, user: str) -> tuple[str, ...]:
        """Those that are surely theirs. Dovecot's may lack the domain, and so fit several users."""
        name, _, domain = user.rpartition("@")
        return (user, name) if self.policy.senders.ours.names == {domain} else (user,)

    def places(self, record: Record, user: str) -> list[int]:
        """Of a user's deliveries in a record. The administrator, who has no name, has all."""
        return [at for at, x in enumerate(record.recipients) if user in ("", self.user_of(x))]

    @contextmanager
    def alone(self, job: str) -> Iterator[None]:
        """Wait until no other process on this machine does that job."""
        files.create(lock := Path(self.config.state, f"{job}.lock"))
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def model(self) -> Model:
        """The one that the daemon uses."""
        self.refresh()
        return self.replica.current().model

    def judge(self) -> Judge:
        return Judge(self.policy, self.model())

    def judge_as_configured(self) -> Judge:
        """By the config's settings. With the store out of reach, the last snapshot judges."""
        try:
            model = self.model()
            if reason := self.outdated():
                self.progress.note(f"{reason}: refitting for this command only; {APPLY_SETTINGS}")
                with self.replica.db.transaction(write=False):
                    model, _ = self.fit(self.settings or model.settings)
        except StoreError as error:
            if not (cached := load_snapshot(self.replica.snapshot)):
                raise
            self.progress.note(f"warning: {error}; using the last snapshot")
            model = cached.model
        return Judge(self.policy, model)

    def outdated(self) -> str:
        """Why the stored model is not what this version and config would make, if it is not."""
        return _outdated(read_revision(self.replica.db), self.settings)

    def refresh(self, to_config: bool = False) -> None:
        """Refit the stored model if an upgrade calls for it, or, with `to_config`, the config."""
        stored = read_revision(self.replica.db)
        settings = self.settings if to_config or stored.version == DAMAGED else None
        if reason := _outdated(stored, settings):
            self.progress.note(f"{reason}: refitting the model from the ledger")
            with self.replica.writing(wait=UPGRADE_TIMEOUT) as revision:
                if _outdated(revision, settings):  # or another process came first
                    self.replica.commit(self.fit(settings or revision.settings)[0], None)

    def fit(self, settings: Settings) -> tuple[Model, dict[Entry, Lesson]]:
        """A new model, from all the lessons. The store keeps the one that it has."""
        model, entries = new_model(settings), self.ledger.entries(statuses=IN_MODEL)
        lessons = self.ledger.lessons(model, entries)
        with self.progress.task("refitting", len(entries)) as tick:
            Trainer(model, self.ledger.reader(model), tick=tick).fit(lessons)
        return model, dict(zip(entries, lessons, strict=True))


def _outdated(revision: Revision, settings: Settings | None) -> str:
    if revision.version == DAMAGED:
        return "the stored model was damaged"
    if revision.version != version.current():
        return "" if version.is_newer(revision.version) else "mailfilter has been upgraded"
    return "" if settings in (None, revision.settings) else "the model settings have changed"
