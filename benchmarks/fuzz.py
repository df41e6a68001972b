"""Fuzz our own parsers: python benchmarks/fuzz.py TARGET CORPUS_FOLDER -max_total_time=600

Needs atheris. An input that raises, or takes over a second or 1 GB, is saved in the working folder.
"""

import sys
import tempfile
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["mailfilter"]):
    from mailfilter.errors import UserError
    from mailfilter.mail.excerpt import Excerpt, take_excerpt
    from mailfilter.mail.html import bounds, page
    from mailfilter.mail.sandbox import Sandbox
    from mailfilter.sources import folders, roles

_file = tempfile.NamedTemporaryFile()  # noqa: SIM115


def message(data):
    """MIME, parameters, charsets, transfer encodings, invitations, links and look-alikes."""
    excerpt = take_excerpt(data, sandbox=Sandbox(0))
    assert Excerpt.unpack(excerpt.pack()) == excerpt and len(excerpt.pack()) < 40_000


def html(data):
    """CSS, selectors and the cascade."""
    if bounds.is_light(data):
        page.read_page(data)


def mailbox(data):
    """Mboxes, compression, marks, dates and folder names."""
    _file.truncate(0)
    _file.seek(0)
    _file.write(data)
    _file.flush()
    roles.Roles().of_folder([roles.decoded(data[:50].decode(errors="replace"))])
    with suppress(UserError):
        for folder in folders.find_folders(_file.name, lambda *_: None):
            for listed in folder.listing():
                roles.Roles().of_labels(listed.marks.labels or ())


if __name__ == "__main__":
    target = {x.__name__: x for x in (message, html, mailbox)}[sys.argv[1]]
    atheris.Setup([sys.argv[0], "-timeout=1", "-rss_limit_mb=1000", *sys.argv[2:]], target)
    atheris.Fuzz()
