"""review: one key for each of the messages that the model is least sure of."""

import os
import shutil
import sys
import termios
import textwrap
import tty
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from ..errors import UserError
from ..judging.taught import Taught
from ..learner import Selection
from ..mail.excerpt import Excerpt
from ..review import Pool
from ..store.recent import Recent
from ..store.records import Query, Record
from .context import Context
from .output import clip, clock, plural, say

CANDIDATES = 5000  # the newest; each answer rescores them all
_LABELS = {"h": "ham", "s": "spam"}


def review(args: Namespace) -> None:
    if not sys.stdin.isatty():
        raise UserError("review needs a terminal; in a script use `recent --json` and `learn --id`")
    context = Context(args)
    learner = context.live
    model = learner.replica.current().model
    recent = islice(Recent(context.config).messages(Query(since=args.since or 0)), CANDIDATES)
    distinct = {excerpt.digest: (record, excerpt) for record, excerpt in recent}
    taught = Taught(model).sides([excerpt for _, excerpt in distinct.values()])
    messages = [pair for pair, side in zip(distinct.values(), taught, strict=True) if side is None]
    if not messages:
        say("nothing to review: there is no recent mail that has not been taught")
        return

    pool = Pool(list(model.tokenizer.each(excerpt.document for _, excerpt in messages)))
    answered: list[int] = []
    chosen = pool.take(model)
    with suppress(KeyboardInterrupt), _single_keys():
        while chosen:
            place, score = chosen
            _show(*messages[place], score)
            key = _ask(can_undo=bool(answered))
            if key == "q":
                break
            if key == "u":
                pool.put_back(place)
                place = answered.pop()
                model = learner.forget(Selection([messages[place][1]])).after
                chosen = place, pool.scores(model)[place]
                continue
            if key in _LABELS:
                model = learner.learn([(_LABELS[key], messages[place][1])], context.source()).after
                answered.append(place)
            chosen = pool.take(model)
    say()
    say(f"learned {plural(len(answered), 'message')}")


def _show(record: Record, excerpt: Excerpt, score: float) -> None:
    width = min(100, shutil.get_terminal_size().columns)
    say()
    say(f"{record.id}  {clock(record.time)}  score {score:+.2f}  ({record.main.outcome})")
    say(clip(f"From:    {excerpt.from_field or record.sender}", width))
    say(clip(f"To:      {', '.join(record.recipients)}", width))
    say(clip(f"Subject: {excerpt.subject}", width))
    text = " ".join(excerpt.text.partition("\n")[2].split())
    for line in textwrap.wrap(text, width - 2, max_lines=8):
        say(f"  {line}")


def _ask(can_undo: bool) -> str:
    keys = {"h": "ham", "s": "spam", "n": "next", "u": "undo", "q": "quit"}
    if not can_undo:
        del keys["u"]
    print("  ".join(f"[{key}]{word[1:]}" for key, word in keys.items()), end=": ", flush=True)
    while True:
        typed = os.read(sys.stdin.fileno(), 1).decode("latin-1").lower()
        key = {"": "q", "\x04": "q", " ": "n"}.get(typed, typed)
        if key in keys:
            print(keys[key])
            return key
        if key == "\x1b":  # an arrow or Home key: its letters are no answers
            termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def _single_keys() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    try:
        tty.setcbreak(sys.stdin, termios.TCSANOW)
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
