"""Templates. Whatever they print is escaped."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..judging.signals import MEANINGS
from ..safe import printable
from ..wording import plural

_OUTCOMES = {"quarantined": "held", "rejected": "refused", "refused": "refused by the mail server"}

_templates = Environment(
    loader=PackageLoader("mailfilter.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "clock": lambda seconds: f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}",
    "grouped": "{:,}".format,
    "meaning": MEANINGS.get,
    "outcome": lambda name: _OUTCOMES.get(name, name),
    "plain": printable,
    "plural": plural,
    "score": "{:+.2f}".format,
    "sentence": lambda text: text[:1].upper() + text[1:].removesuffix(".") + ".",
}


def render(template: str, values: Mapping[str, Any]) -> str:
    return _templates.get_template(f"{template}.html").render(values)
