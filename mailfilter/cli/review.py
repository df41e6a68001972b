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

from ..errors import UserError
from ..mail.excerpt import Excerpt
from ..service.review import Review
from ..store.records import Record
from ..wording import plural
from .context import open_site, teacher
from .output import clip, clock, say


def review(args: Namespace) -> None:
    if not sys.stdin.isatty():
        raise UserError("review needs a terminal; in a script use `recent --json` and `learn --id`")
    session = Review(open_site(args), args.since or 0, teacher(args))
    if not session.question:
        say("nothing to review: there is no recent mail that has not been taught")
        return
    with suppress(KeyboardInterrupt), _single_keys():
        while session.question:
            _show(*session.question)
            match _ask(can_undo=bool(session.answered)):
                case "quit":
                    break
                case "undo":
                    session.undo()
                case "next":
                    session.skip()
                case label:
                    session.answer(label)
    say()
    say(f"learned {plural(len(session.answered), 'message')}")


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
            return keys[key]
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
