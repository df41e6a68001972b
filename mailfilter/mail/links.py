"""Where links lead."""

import re
from functools import cache, lru_cache
from typing import Any

from .addresses import as_unicode, normal

_TARGET = re.compile(r"\s*(?:(?:[a-z]{2,9}:)?[/\\]{2}|mailto:)(?:[^/\\?#]*@)?([^/\\?#:\s]*)", re.I)
_WRITTEN = re.compile(r"://(?:[^\s/@]{0,100}@)?([\w.-]{3,253})")
_SHOWN_HOST = re.compile(
    r"\s*(?:https?://|(?=www\.)|(?=\S+\.(?:com|net|org|gov)\b))([\w.-]+\.[a-z]{2,})(?:[/:?]\S*)?\s*",
    re.I,
)


def hosts_in(text: str) -> list[str]:
    return [name.lower() for name in _WRITTEN.findall(text)] if "://" in text else []


def host(link: str) -> str:
    match = _TARGET.match(link)
    return match[1].lower()[-253:] if match else ""


@lru_cache(maxsize=2000)
def registered_domain(name: str) -> str:
    """Such as example.co.uk, for www.example.co.uk."""
    if "xn--" in name:
        return normal(_suffixes().privatesuffix(as_unicode(name)) or name)
    return _suffixes().privatesuffix(name) or name


def misleads(text: str, link: str) -> bool:
    """Whether a link's text names one site, and it leads to another."""
    shown = _SHOWN_HOST.fullmatch(text)
    if not (shown and (real := host(link))) or shown[1].lower() == real:
        return False
    return registered_domain(shown[1].lower()) != registered_domain(real)


@cache
def _suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList

    return PublicSuffixList(accept_encoded_idn=False)  # encoding the list takes 40 ms
