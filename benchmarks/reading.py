"""The reader against Chromium's rendering, and its speed: python benchmarks/reading.py INDEX..."""

import sys
import time
from pathlib import Path
from unittest.mock import patch

from browser import chromium, words
from corpus import read_index, show

from mailfilter.mail.excerpt import take_excerpt
from mailfilter.mail.html import bounds, page


def pages(mail):
    """Each distinct HTML part, as the reader has decoded it."""
    with patch.object(bounds, "is_light", wraps=bounds.is_light) as asked:
        for raw, _ in mail:
            take_excerpt(raw)
    return list(dict.fromkeys(call.args[0] for call in asked.call_args_list))


def measure(index, shown):
    mail = read_index(index)
    started = time.perf_counter()
    for raw, _ in mail:
        take_excerpt(raw)
    each = (time.perf_counter() - started) / len(mail)
    pairs = [(shown(html), words(page.read_page(html, whole=True).text)) for html in pages(mail)]
    both = sum(len(theirs & ours) for theirs, ours in pairs)
    theirs, ours = (sum(map(len, side)) for side in zip(*pairs, strict=True))
    shares = f"{both / theirs:.2%}", f"{1 - both / ours:.2%}"
    return index.parent.name, f"{len(pairs):,}", *shares, f"{each * 1e6:.0f} µs"


if __name__ == "__main__":
    heading = "", "pages", "of its words, we read", "of ours, it hides", "reading a message"
    with chromium() as browser:
        show([heading, *(measure(Path(name), browser) for name in sys.argv[1:])])
