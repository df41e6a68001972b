"""From the charsets that mail is written in to UTF-8. What cannot be decoded becomes U+FFFD."""

import binascii
import codecs
import re
from encodings import aliases, normalize_encoding
from functools import lru_cache
from itertools import groupby

from webencodings.labels import LABELS

from .transfer import from_base64

_SEVEN_BIT = {b"", b"us-ascii", b"utf-8", b"iso-8859-1", b"windows-1252", b"iso-8859-15"}
# Senders name a charset and write its larger successor. These are the names that the WHATWG and
# Python give, and some that neither knows.
_MEANT = {
    "cp932": "shift_jis shiftjis cp943 ms932",
    "cp949": "euc_kr ks_c_5601 uhc",
    "gb18030": "gbk gb2312 euc_cn ms936 x_euc_cn",
    "big5hkscs": "big5",
    "cp874": "windows_874 ms874",
    "cp1252": "latin_1 ansi x_user_defined",
    "euc_jis_2004": "euc_jp cp51932 eucjp_ms eucjp_win",
    "iso2022_jp_ext": "iso_2022_jp iso2022_jp iso_2022_jp_ms cp50220 cp50221 cp50222",
    "iso2022_cn": "iso_2022_cn iso_2022_cn_ext csiso2022cn",
    "iso8859_8": "iso_8859_8_i",
    "mac_cyrillic": "x_mac_cyrillic",
    "mac_latin2": "x_mac_ce x_mac_centraleurope",
    "utf_8": "ascii",
}
_CODECS = {name: codec for codec, names in _MEANT.items() for name in names.split()}
_MARKS = {
    codecs.BOM_UTF8: "utf_8",
    codecs.BOM_UTF16_LE: "utf_16le",
    codecs.BOM_UTF16_BE: "utf_16be",
}

_CODE_PAGE = re.compile(r"^(?:x-)?(?:win(?:dows)?|cp)[-_]?(?=\d+$)")
_SHIFTED = re.compile(rb"\x1b\$[)*+].|\x0e((?:[!-~]|\x1b\$[)*+].)*)|\x0f")
_HIGH = bytes(x | 0x80 for x in range(256))
_WORD = re.compile(
    rb"=\?([\w:.-]{1,40})(?:\*[\w-]{1,20})?\?([bq])\?"
    rb"([^?\n]*+(?:\?(?!=)[^?\n]*+){0,5})\?=(?:[ \t]+(?==\?))?",
    re.I,
)


def to_utf8(data: bytes, charset: bytes = b"") -> bytes:
    """A byte-order mark overrules the charset, and an unknown charset is UTF-8."""
    if data.isascii() and charset.lower() in _SEVEN_BIT:
        return data
    codec = _codec(charset[:40])
    for mark, marked in _MARKS.items():
        if data.startswith(mark):
            data, codec = data[len(mark) :], marked
            break
    if codec == "iso2022_jp_ext":  # Windows also shifts to half-width kana
        data = data.replace(b"\x0e", b"\x1b(I").replace(b"\x0f", b"\x1b(B")
    if codec == "iso2022_cn":  # RFC 1922, which Python lacks: GB 2312 between shifts, in 7 bits
        data, codec = _SHIFTED.sub(_unshifted, data), "gb18030"
    return data.decode(codec, "replace").encode(errors="replace")


def is_unnamed(charset: bytes) -> bool:
    """Whether a label says nothing, as do us-ascii and unknown-8bit."""
    label = charset[:40].lower()
    return label == b"us-ascii" or (_codec(label) == "utf_8" and b"utf" not in label)


def decode_words(value: bytes) -> bytes:
    """Header text with its RFC 2047 encoded words as UTF-8."""
    if value.find(b"=?") < 0:
        return value
    found = _WORD.split(value)
    pieces = [(b"", found[0])]
    for charset, kind, text, after in zip(*(found[at::4] for at in range(1, 5)), strict=True):
        data = from_base64(text) if kind in b"bB" else binascii.a2b_qp(text, header=True)
        pieces.append((charset.lower(), data))
        if after:
            pieces.append((b"", after))
    # Words in a row are decoded as one: against §5, senders cut them in the middle of a character.
    runs = [(x, b"".join(data for _, data in run)) for x, run in groupby(pieces, lambda x: x[0])]
    return b"".join(to_utf8(data, x).replace(b"\n", b" ") if x else data for x, data in runs)


@lru_cache(maxsize=200)
def _codec(label: bytes) -> str:
    """By the WHATWG's labels, and by Python's for the charsets that the web has banned."""
    own = _CODE_PAGE.sub("cp", label.decode("ascii", "ignore").lower())
    web = LABELS.get(own, "replacement")
    name = normalize_encoding(own if web == "replacement" else web)
    name = aliases.aliases.get(name, name)
    known = name in aliases.aliases.values() or web != "replacement"
    if name in _CODECS or name in _MEANT:
        return _CODECS.get(name, name)
    try:
        b" ".decode(name if known else "", "replace")  # refuses codecs such as zlib too
    except LookupError:
        return "utf_8"
    return name


def _unshifted(match: re.Match[bytes]) -> bytes:
    return _SHIFTED.sub(b"", match[1] or b"").translate(_HIGH)
