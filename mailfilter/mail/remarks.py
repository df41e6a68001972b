"""What a message's words do not show. Each remark is a word that joins its header's tokens."""

import re
from functools import lru_cache

from .addresses import names_another
from .body import Body
from .charsets import decode_words
from .links import hosts_in, misleads, registered_domain

MAX_DOMAINS = 10
FEW_WORDS = 20

_MARKS = re.compile(r"[\W_]")


def remarks(body: Body, text: str, disguised: bool, from_field: bytes) -> str:
    """One to a line."""
    hosts = [*body.hosts, *hosts_in(text)][: 3 * MAX_DOMAINS]
    found = list(dict.fromkeys(map(_link_remark, hosts)))[:MAX_DOMAINS]
    if body.hidden:
        found.append(f"hidden{4 ** (body.hidden.bit_length() // 2)}")
    if disguised:
        found.append("lookalikes")
    if body.images and len(text.split(None, FEW_WORDS)) < FEW_WORDS:
        found.append("imageonly")
    if body.named_links and any(misleads(*link) for link in body.named_links):
        found.append("misleadinglink")
    if names_another(decode_words(from_field).decode(errors="replace")):
        found.append("misleadingname")
    return "\n" + "\n".join(found) if found else ""


@lru_cache(maxsize=2000)
def _link_remark(host: str) -> str:
    """Without its dots, or the tokenizer would take a domain apart."""
    return f"link{_MARKS.sub('', registered_domain(host))[:60]}"
