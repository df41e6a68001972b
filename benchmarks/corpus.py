"""Mail for the benchmarks, and their tables."""

import base64
import quopri
import re
from random import Random

from mailfilter.sources.mail_files import read_message


def index_lines(index):
    pairs = (line.split(maxsplit=1) for line in index.read_text().splitlines() if line.strip())
    return [(label, index.absolute().parent / name) for label, name in pairs]


def read_index(index):
    """Each message, and whether it is spam."""
    return [(read_message(str(path)), label == "spam") for label, path in index_lines(index)]


def on_wire(raw):
    lines = re.sub(rb"\r?\n", b"\r\n", raw).removesuffix(b"\r\n")
    return (b"\r\n" + lines).replace(b"\r\n.", b"\r\n..")[2:] + b"\r\n.\r\n"


def show(rows):
    """A Markdown table."""
    for number, row in enumerate(rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
        if not number:
            print("|---" * len(row) + "|")


class Modern:
    """Messages of today's size, in the words of a corpus: 8 KB of header and styled HTML."""

    def __init__(self, mail):
        self.random = Random(0)
        self.words = re.findall(rb"\b[a-z]{2,12}\b", b" ".join(raw for raw, _ in mail[::20]))

    def text(self, count):
        return b" ".join(self.random.choices(self.words, k=count))

    def noise(self, size):
        return base64.encodebytes(self.random.randbytes(size))

    def head(self):
        names = b"DKIM-Signature ARC-Seal ARC-Message-Signature X-Antispam-Info".split() * 2
        signatures = [
            b"%b: v=1; b=%b\n" % (n, self.noise(650).replace(b"\n", b"\n ").strip()) for n in names
        ]
        hop = b"Received: from out.example.net ([192.0.2.%d]) by mx.example.com; 1 Jan 2027\n"
        hops = [hop % self.random.randrange(255) for _ in range(5)]
        return b"".join(hops + signatures) + (
            b"From: %b <news@example.net>\nTo: user@example.com\nSubject: %b\n"
            b"Message-ID: <%d@example.net>\nMIME-Version: 1.0\n"
            % (self.text(2), self.text(7), self.random.getrandbits(60))
        )

    def html(self, size=60_000):
        row = (
            b'<tr><td align="left" style="font-size:0px;padding:10px 25px;word-break:break-word">\n'
            b'  <div style="font-family:Helvetica,Arial,sans-serif;font-size:14px;color:#333333">'
            b'%b&nbsp;<a href="https://click.example.net/u/%b" style="color:#0066cc">%b</a></div>'
            b"</td></tr>\n"
        )
        rows = [
            row % (self.text(12), self.noise(45).strip(), self.text(2)) for _ in range(size // 420)
        ]
        css = b".column-%d { width: 100%%; max-width: 600px; background-color: #f4f4f4 }\n"
        style = b"".join(css % n for n in range(size // 900))
        page = b"<html><style>%b</style><table>%b</table></html>" % (style, b"".join(rows))
        return self.head() + (
            b"Content-Type: multipart/alternative; boundary=b\n\n--b\n\n%b\n--b\n"
            b"Content-Type: text/html; charset=utf-8\nContent-Transfer-Encoding: quoted-printable\n"
            b"\n%b\n--b--\n" % (quopri.encodestring(self.text(500)), quopri.encodestring(page))
        )

    def chinese(self):
        text = "".join(chr(0x4E00 + int(self.random.expovariate(1 / 500))) for _ in range(1500))
        return self.head() + (
            b"Content-Type: text/plain; charset=gb2312\nContent-Transfer-Encoding: base64\n\n"
            + base64.encodebytes(text.encode("gb18030"))
        )

    def attachment(self, size):
        return self.head() + (
            b"Content-Type: multipart/mixed; boundary=b\n\n--b\n\n%b\n--b\n"
            b"Content-Type: application/pdf; name=a.pdf\nContent-Transfer-Encoding: base64\n\n"
            b"%b--b--\n" % (self.text(200), self.noise(size * 3 // 4))
        )
