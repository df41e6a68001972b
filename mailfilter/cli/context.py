"""What most commands start from: the config, the store and the messages that were named."""

import os
import pwd
from argparse import Namespace
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from .. import config as configuration
from ..errors import StoreError, UserError
from ..judging.judge import Judge
from ..judging.policy import Policy
from ..learner import Learner
from ..mail.excerpt import Excerpt, take_excerpt
from ..safe import valid
from ..sources.labelled import Item, Reader
from ..sources.stop_words import model_settings
from ..store.recent import Recent
from ..store.records import Record, clean_id, is_id
from ..store.state import load_snapshot
from .output import note, plural, progress

APPLY_SETTINGS = "a reload of the daemon or `mailfilter rebuild` applies them"
ONE_SIDED = "only spam has been taught lately, so it counts for less; teach some recent ham too"


class Context:
    def __init__(self, args: Namespace, **flags: object) -> None:
        self.args = args
        self.file = configuration.find_file(args.config)
        self.config = configuration.load(self.file, state=args.state, **flags)
        self.records: dict[str, Record] = {}  # of the messages that were named by id
        self.skipped: dict[str, list[str]] = {}  # names, by the reason
        columns = (getattr(args, f"{column}_column", None) for column in ("label", "text"))
        self.reader = Reader(self.skip, self.config.subject_tags, *columns)

    def open_learner(self) -> Learner:
        """Without a config file, the store keeps its own model settings."""
        config = self.config
        return Learner(config, model_settings(config) if self.file else None)

    @cached_property
    def learner(self) -> Learner:
        """For `learn`: the live model is first refitted to the config."""
        return self._refreshed(self.open_learner())

    @cached_property
    def live(self) -> Learner:
        """For the other commands: the live model keeps its settings."""
        return self._refreshed(Learner(self.config))

    def _refreshed(self, learner: Learner) -> Learner:
        if reason := learner.outdated():
            note(f"{reason}: refitting the model from the ledger")
            with progress("refitting") as tick:
                learner.refresh(tick)
        return learner

    def live_judge(self) -> Judge:
        """By the model that the daemon uses."""
        return Judge(Policy(self.config), self.live.replica.current().model)

    def judge(self) -> Judge:
        """By the config's settings. With the store out of reach, the last snapshot judges."""
        learner = self.open_learner()
        try:
            model = self.live.replica.current().model
            if reason := learner.outdated():
                note(f"{reason}: refitting for this command only; {APPLY_SETTINGS}")
                with progress("refitting") as tick:
                    model = learner.preview(tick)
        except StoreError as error:
            if not (cached := load_snapshot(learner.replica.snapshot)):
                raise
            note(f"warning: {error}; using the last snapshot")
            model = cached.model
        return Judge(Policy(self.config), model)

    def items(self, label: str = "") -> Iterator[Item]:
        """The messages named by --index, as sources, and by id."""
        if index := getattr(self.args, "index", None):
            yield from self.reader.labelled(Path(index))
        ids = [name for name in self.args.sources if is_id(name) and not os.path.exists(name)]
        for source in self.args.sources:
            if source not in ids:
                yield from self.reader.source(source, label)
        for name in [*ids, *getattr(self.args, "id", ())]:
            record, excerpt = self.seen(name)
            self.records[record.id] = record
            yield Item(record.id, label, excerpt)

    def seen(self, pasted: str) -> tuple[Record, Excerpt]:
        """The message with this id, from recent mail or from the quarantine."""
        from ..store.quarantine import Quarantine

        message_id = clean_id(pasted)
        if found := Recent(self.config).get(message_id):
            return found
        if not (held := Quarantine(self.config).get(message_id)):
            days = self.config.limits.recent_days
            kept = f"it is kept for {days:g} days" if days else "limits.recent_days is 0"
            raise UserError(
                f"{message_id} is not in the recent mail of {self.config.state}; {kept}"
            )
        return held.record, take_excerpt(held.message, self.reader.subject_tags, delivered=False)

    def source(self) -> str:
        """Who is teaching."""
        if name := getattr(self.args, "source", None) or valid(os.environ.get("SUDO_USER", "")):
            return name
        try:
            return pwd.getpwuid(os.getuid()).pw_name
        except KeyError:
            return str(os.getuid())

    def skip(self, name: str, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(name)

    def tell_skipped(self) -> None:
        for reason, names in self.skipped.items():
            shown = ", ".join(names[:3]) + ", ..." * (len(names) > 3)
            note(f"skipped {plural(len(names), 'file')} ({reason}): {shown}")
