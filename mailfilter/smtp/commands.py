"""The arguments of SMTP commands. Well-formed ones are relayed as written."""

import re

from msgspec import structs

from ..config.network import plain_ip
from ..mail.addresses import Domains, normal
from ..mail.envelope import Client, helo_name
from ..relay.replies import SmtpError

# RFC 5321 §4.1.2, with the liberties that real senders take: a space, or no angle brackets.
_WORDS = r"""(?:"(?:[^"\\]|\\.)*"|[^<>"])*"""
_PATH = re.compile(
    rf"(FROM|TO): *(?:<({_WORDS})(?:<({_WORDS})> *)?>|([^ <>]+))"
    r"((?: ++(?>AUTH=<[^<>]*+>|[^ <>=]++(?:=[^ ]*+)?))*)",
    re.I,
)
_ROUTE = re.compile(r'^@[^:"]*:')
_CONTROL = re.compile(r"[\0-\x1f\x7f]")
_XTEXT = re.compile(r"\+([0-9A-F]{2})")
_UNKNOWN = ("[UNAVAILABLE]", "[TEMPUNAVAIL]")


def read_xforward(known: Client, argument: str) -> Client:
    """The client with the attributes of an XFORWARD command."""
    client = known if known.forwarded else Client(server=known.server, forwarded=True)
    for attribute in argument.split() or [""]:
        name, equals, value = attribute.partition("=")
        value = _XTEXT.sub(lambda match: chr(int(match[1], 16)), value)
        value = "" if value.upper() in _UNKNOWN else value
        try:
            match name.upper() if equals else "":
                case "ADDR":
                    address = re.sub("(?i)^ipv6:", "", value)
                    client = structs.replace(client, address=value and plain_ip(address))
                case "PORT":
                    client = structs.replace(client, port=int(value or 0) & 0xFFFF)
                case "NAME" | "HELO":
                    client = structs.replace(client, **{name.lower(): helo_name(value)})
                case "PROTO":
                    client = structs.replace(
                        client, protocol=re.sub(r"[^A-Za-z0-9]", "", value)[:20] or "SMTP"
                    )
                    client = structs.replace(
                        client, logged_in=value.upper().endswith(("PA", "PSA"))
                    )
                case "IDENT" | "SOURCE":
                    pass
                case _:
                    raise ValueError
        except ValueError:
            raise SmtpError("501 5.5.4 Bad XFORWARD attribute") from None
    return client


def read_path(command: str, argument: str | None) -> tuple[str, str, bytes]:
    """Of MAIL FROM or RCPT TO: the address, the parameters, and the line for the upstream.

    Postfix also takes <<a@b>>, <Ann <a@b>>, a source route and a final dot. Those go up in their
    plain form, so that the upstream cannot read another address in them than we have checked.
    """
    verb, keyword = command.split()
    match = _PATH.fullmatch(argument) if argument and not _CONTROL.search(argument) else None
    if not match or match[1].upper() != keyword:
        raise SmtpError(f"501 5.5.4 Syntax: {keyword}:<address>")
    written = match[2] or match[4] or ""
    address = written if match[3] is None else match[3]
    if address[:1] == "@" or address[-1:] == ".":
        address = _ROUTE.sub("", address).removesuffix(".")
    plain = address == written and match[3] is None
    line = f"{verb} {argument}" if plain else f"{command}:<{address}>{match[5]}"
    if not address.isascii():
        address = address.encode(errors="surrogateescape").decode(errors="replace")
    return address, match[5], line.encode(errors="surrogateescape")


def check_recipient(recipient: str, domains: Domains) -> None:
    """Behind a proxy every client looks local to the mail server, which would then relay for it."""
    if not domains.names or recipient.lower() == "postmaster":  # RFC 5321 §4.5.1
        return
    local, _, domain = recipient.rpartition("@")
    ours = normal(recipient) in domains and not re.search(r"[^\w.-]", domain)
    # Postfix routes u%outside@ours, outside!u@ours and "u@outside"@ours outside.
    if not (local and ours) or re.search(r"[%!@]", local):
        raise SmtpError("554 5.7.1 Relay access denied")
