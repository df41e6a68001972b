"""Undo the transfer encodings, as forgivingly as mail readers do."""

import binascii
import re

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
_NOT_BASE64 = bytes(range(256)).translate(None, _BASE64)
_CONTROLS = bytes(range(32)).translate(None, b"\t\n\f\r\x0e\x0f\x1b")
_BREAK = re.compile(rb"=+|\n\r?\n")
_PADDED_BREAK = re.compile(rb"=[ \t]++(?=\r?\n)")
_UU_LINE = re.compile(rb"^[!-M][ -`]{2,}", re.M)
_FROM_UU = bytes(_BASE64[(code - 32) % 64] for code in range(256))
UUENCODED = re.compile(
    rb"^begin [0-7]{3,4} (.{1,200})\n"
    rb"((?:M[ -`]{60}\n)*(?:[!-L](?:[ -`]{4})+\n)?(?:[ `]\n)?)(?:\s*+end\b)?",
    re.M,
)


def decode(data: bytes, encoding: bytes) -> bytes:
    if encoding == b"base64":
        return from_base64(data)
    if encoding == b"quoted-printable":
        return from_quoted_printable(data)
    if encoding in (b"x-uuencode", b"uuencode", b"x-uue", b"uue"):
        return from_uuencode(data)
    return data


def from_base64(data: bytes) -> bytes:
    """Strays are skipped (RFC 2045 §6.8). Some senders pad every line, and some none."""
    blocks = (
        [block for block in _BREAK.split(data, 5000) if block.strip()] if _broken(data) else [data]
    )
    pieces = [_whole(block.translate(None, _NOT_BASE64)) for block in blocks]
    # Mailing lists add their footer in plain text, which decodes to noise.
    while len(pieces) > 1 and blocks.pop().translate(None, _BASE64 + b"\r\n"):
        if len(pieces[-1]) > 1000 or not is_binary(pieces[-1]):
            break
        pieces.pop()
    return b"".join(pieces)


def from_quoted_printable(data: bytes) -> bytes:
    return binascii.a2b_qp(_PADDED_BREAK.sub(b"=", data))  # RFC 2045 §6.7, rule 3


def from_uuencode(data: bytes) -> bytes:
    """Each line starts with its length, and the rest is base64 in other letters."""
    lines = _UU_LINE.findall(data)
    return b"".join(_whole(x[1:].ljust(60).translate(_FROM_UU))[: x[0] - 32] for x in lines)


def is_binary(data: bytes) -> bool:
    """A tenth of random bytes are control characters that no text has."""
    return len(data.translate(None, _CONTROLS)) < len(data) * 0.97


def _broken(data: bytes) -> bool:
    end = max(0, len(data) - 8)
    return any(data.find(mark, 0, end) >= 0 for mark in (b"=", b"\n\n", b"\n\r\n"))


def _whole(letters: bytes) -> bytes:
    return binascii.a2b_base64(letters[: len(letters) - (len(letters) % 4 == 1)] + b"==")
