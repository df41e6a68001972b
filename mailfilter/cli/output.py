"""What commands print. Everything passes through `printable`, so mail cannot drive a terminal."""

import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from unicodedata import east_asian_width

import msgspec

from ..progress import Progress, Tick, silent
from ..safe import printable

_JSON = msgspec.json.Encoder()


def say(line: str = "") -> None:
    print(printable(line))


def note(line: str) -> None:
    sys.stdout.flush()
    print(printable(line), file=sys.stderr)


def emit(*values: object) -> None:
    """One line of JSON for each."""
    lines = _JSON.encode_lines(values).decode()
    if not lines.replace("\n", "").isprintable():
        from json import dumps

        lines = "".join(c if c.isprintable() or c == "\n" else dumps(c)[1:-1] for c in lines)
    sys.stdout.flush()
    sys.stdout.buffer.write(lines.encode())  # JSON is UTF-8 in every locale


def table(rows: Iterable[Sequence[object]], align: str) -> None:
    """`align` has < or > for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        pads = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        sides = zip(row, pads, align, strict=True)
        print("  ".join(c + pad if side == "<" else pad + c for c, pad, side in sides).rstrip())


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def clock(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def counted(counts: Mapping[str, int], joiner: str = ", ") -> str:
    """Such as "2 ham, 1 spam", without the zeros."""
    return joiner.join(f"{count:,} {name}" for name, count in counts.items() if count)


def more(needs: Mapping[str, int]) -> str:
    return counted({f"more {side}": count for side, count in needs.items()}, " and ")


class Terminal(Progress):
    def note(self, line: str) -> None:
        note(line)

    @contextmanager
    def task(self, what: str, total: int | None = None) -> Iterator[Tick]:
        """A bar shows on a terminal, after half a second."""
        if not sys.stderr.isatty():
            yield silent
            return
        bar, done, due = None, 0, time.monotonic() + 0.5

        def tick() -> None:
            nonlocal bar, done
            done += 1
            if bar is not None:
                bar.update()
            elif time.monotonic() > due:
                from tqdm import tqdm

                bar = tqdm(desc=what, total=total, initial=done, unit=" messages", leave=False)

        try:
            yield tick
        finally:
            if bar is not None:
                bar.close()


def _width(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(c) in "WF") for c in text)
