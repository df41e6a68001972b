"""The console's pages over a long history: python benchmarks/console.py INDEX [COUNT [STORE]]."""

import json
import re
import subprocess
import sys
import tempfile
import time
from http.cookiejar import CookieJar
from itertools import cycle
from pathlib import Path
from statistics import median
from urllib.request import HTTPCookieProcessor, build_opener

from corpus import show
from peers import HOST, free_port
from rules import read

from mailfilter import config
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.service import access, teaching
from mailfilter.service.site import Site
from mailfilter.store.ids import first_id, new_id
from mailfilter.store.records import Delivery, Record, pack

USERS, WHOLE = 1000, 5000  # only so many of the newest keep their text: no list reads it
PAGES = {
    "overview": "/",
    "recent mail": "/messages",
    "search for a common word": "/messages?subject=free",
    "search for an exact sender": "/messages?from=<nobody@example.org>",
    "search for a subject that is nowhere": "/messages?subject=no+such+words",
    "search for a sender that is nowhere": "/messages?from=nobody-at-all",
    "search for a verdict that is nowhere": "/messages?verdict=unscored",
    "a message": "/messages/{id}",
    "review, starting": "/review?anew=1",
    "lessons": "/lessons",
    "suspect lessons": "/lessons?suspect=1",
    "thresholds": "/thresholds?tag_above=0.5",
}


def fill(site, mail, count):
    excerpts = [take_excerpt(raw) for raw, _ in mail]
    labelled = [("spam" if spam else "ham", x) for x, (_, spam) in zip(excerpts, mail, strict=True)]
    teaching.learn(site, labelled[::2], "import")
    judged = cycle(zip(excerpts, site.judge().judge_files(excerpts), strict=True))
    start, rows = time.time() - 6 * 86400, []
    for at, (excerpt, decision) in zip(range(count), judged, strict=False):
        message_id = first_id(start + at * 5 * 86400 / count) + new_id()[12:]
        deliveries = [Delivery(f"user{at % USERS}@example.com", decision, decision.action, 250)]
        texts = excerpt.from_field, excerpt.subject
        record = Record(message_id, "192.0.2.1", excerpt.author.address, deliveries, 5000, *texts)
        rows.append(pack(record, excerpt.pack() if at >= count - WHOLE else b""))
        if len(rows) == 20_000 or at == count - 1:
            site.recent.add(rows)
            rows = []
    if site.config.store:  # as the server would have, had the mail taken days to come
        site.recent.db.query("ANALYZE")
    return message_id


def timed(site, user, path):
    browser = build_opener(HTTPCookieProcessor(CookieJar()))
    browser.open(access.link(site, user), b"").read()
    times = []
    for _ in range(5):
        started = time.perf_counter()
        browser.open(access.console_url(site.config) + path).read()
        times.append(time.perf_counter() - started)
    return f"{1000 * median(times):.0f}"


def main(folder, index, count="1000000", store=None):
    settings = {"spamd": f"{HOST}:0", "web": f"{HOST}:{free_port()}", "state": "state"}
    settings |= {"store": store, "limits": {"recent_size": 2**40}}
    (file := folder / "config.yaml").write_text(json.dumps(settings))
    last = fill(site := Site(config.load(file)), read(Path(index)), int(count))
    command = [sys.executable, "-m", "mailfilter", "--config", file, "serve"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            if not re.match("listening", line := daemon.stderr.readline()):
                sys.exit(line)
            rows = [[name, timed(site, "", path.format(id=last))] for name, path in PAGES.items()]
            own = timed(site, "user7@example.com", "/messages?subject=no+such+words")
            show([["page", "ms"], *rows, ["a user's search", own]])
        finally:
            daemon.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
