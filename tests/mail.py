"""Made-up mail, the same on every run."""

from random import Random

from mailfilter.mail.excerpt import GTUBE

_SYLLABLES = [c + v for c in "bdfgklmnprstvz" for v in "aeiou"]
_POOL = list(dict.fromkeys("".join(Random(n).choices(_SYLLABLES, k=3)) for n in range(1000)))
_COMMON, _OWN = _POOL[:300], {"ham": _POOL[300:450], "spam": _POOL[450:600]}
_OWN |= {"newsletter": _POOL[600:750], "phishing": _POOL[750:900]}


def text(label, number, own=20, stray=3):
    """Common words, words of its label, and a few of any label."""
    random = Random(f"{label}{number}")
    words = random.choices(_COMMON, k=40) + random.choices(_OWN[label], k=own)
    words += random.choices(_POOL, k=stray)
    return " ".join(random.sample(words, len(words)))


def message(label, number, body=None, **options):
    body = text(label, number, **options) if body is None else body
    name = Random(f"name{label}{number}").getrandbits(48)
    return (
        f"From: <sender{number % 7}@example.org>\r\nTo: b@example.com\r\n"
        f"Subject: {' '.join(body.split()[:3])}\r\nMessage-ID: <{name}@example.org>\r\n"
        f"\r\n{body}\r\n"
    ).encode()


def messages(label, count, start=0, **options):
    return [message(label, number, **options) for number in range(start, start + count)]


def mbox(path, some):
    path.write_bytes(b"".join(b"From - Mon Jan  4 09:00:00 2027\n%b\n" % m for m in some))
    return path


def index(folder, labelled):
    folder.mkdir(exist_ok=True)
    for number, (_, raw) in enumerate(labelled):
        (folder / str(number)).write_bytes(raw)
    path = folder / "index"
    path.write_text("".join(f"{label} {n}\n" for n, (label, _) in enumerate(labelled)))
    return path


def mixed(count, start=0, labels=("ham", "spam"), **options):
    """So many of each label, taking turns."""
    return [(x, message(x, n, **options)) for n in range(start, start + count) for x in labels]


HAM, SPAM = message("ham", 9000), message("spam", 9000)
SURE_SPAM = message("ham", 9001, GTUBE)
