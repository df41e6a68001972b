"""Names of users, sources and folders, in a PostgreSQL database that lacks some of their letters.

Such a letter is stored as a character reference, like &#322;.
"""

import codecs
import html
import re

from psycopg.abc import Buffer
from psycopg.adapt import AdaptersMap
from psycopg.types.string import StrBinaryDumper, StrDumperUnknown, TextLoader

_REFERENCE = re.compile(r"&#\d{3,7};")


def escape_beyond(encoding: str, adapters: AdaptersMap) -> None:
    """Raises LookupError for an encoding that Python lacks."""
    codec = codecs.lookup(encoding.replace("WIN", "cp").replace("KOI8", "koi8_")).name

    def escaped(text: str) -> str:
        return text.encode(codec, "xmlcharrefreplace").decode(codec)

    def restored(match: re.Match[str]) -> str:
        letter = html.unescape(match[0])
        return letter if escaped(letter) == match[0] else match[0]

    class InArrays(StrBinaryDumper):
        def dump(self, text: str) -> Buffer | None:
            return super().dump(escaped(text))

    class Alone(StrDumperUnknown):
        def dump(self, text: str) -> Buffer | None:
            return super().dump(escaped(text))

    class Loader(TextLoader):
        def load(self, data: Buffer) -> str:
            return _REFERENCE.sub(restored, str(super().load(data)))

    adapters.register_dumper(str, InArrays)
    adapters.register_dumper(str, Alone)  # the last is the default
    adapters.register_loader("text", Loader)
