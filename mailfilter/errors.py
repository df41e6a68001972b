"""Failures that are told to the user in a sentence, and not as a traceback."""

# What decoding a stored row raises if it has a bad byte. msgspec's own errors are ValueErrors.
GARBLED = ValueError, TypeError


class UserError(Exception):
    """Its text names the cause and, where there is one, the fix."""


class NotFoundError(UserError):
    """It is not there, or it is someone else's: the text does not say which."""


class StoreError(UserError):
    """The store cannot be used right now: locked, full or out of reach."""


class DamageError(StoreError):
    """A file of the store cannot be read in full."""


def missing_extra(name: str) -> UserError:
    return UserError(
        f"this needs the `{name}` extra: in mailfilter's checkout, run "
        f"pip install '.[{name}]', or make install EXTRAS=[{name}]"
    )


def suggestion(word: str, choices: list[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word.lower(), choices, 1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(choices)}."
