"""One version for all the code that turns lessons into counts. A store refits when it differs."""

from zlib import crc32

from . import calibration, padding, self_taught, spans, tokenizers, tokens, weighing, weights

# Raise this with any change to the reader, the tokenizers or the learner that gives lessons other
# counts. A changed constant is noticed by itself.
NUMBER = 4

_MODULES = calibration, padding, self_taught, spans, tokenizers, tokens, weighing, weights


def current() -> int:
    constants = [
        (name, value)
        for module in _MODULES
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, int | float | tuple | dict)
    ]
    return NUMBER << 32 | crc32(repr(sorted(constants, key=lambda pair: pair[0])).encode())


def is_newer(version: int) -> bool:
    return version >> 32 > NUMBER


def is_real(version: int) -> bool:
    """Or a damaged one would pass for a newer one, and keep us from refitting."""
    return 0 <= version >> 32 < NUMBER + 50
