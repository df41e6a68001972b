"""Reads how Postfix is wired to us, where it is installed, and finds what would go wrong."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..config import Config
from ..config.network import Endpoint
from .findings import Finding

_RESTRICTIONS = "client helo sender relay recipient data end_of_data".split()
_TABLE = re.compile(r"check_\w+_access[\s,]+(\w+):(\{[^{}]*\}|[^\s,]+)")
_QUEUE_ACTION = re.compile(r"(?:^|[\s=])(DISCARD|HOLD|REDIRECT|FILTER|BCC)\b", re.I)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Service(NamedTuple):
    name: str
    command: str
    chroot: bool
    settings: dict[str, str]  # main.cf's, and its own above them


def examine(config: Config) -> Iterator[Finding]:
    if not (services := _services()):
        return
    servers, found = [x for x in services if x.command == "smtpd"], []
    back = None
    if config.upstream and (port := config.upstream_endpoint.port):
        back = next((x for x in servers if x.name.rpartition(":")[2] == str(port)), None)
    for front in servers:
        if _names(front.settings["smtpd_proxy_filter"], config.listeners):
            found += [
                Finding("ok", f"{front.name} has us before its queue"),
                *_before_queue(config, front, back),
            ]
        if _names(front.settings["content_filter"], config.listeners):
            found += [
                Finding("ok", f"{front.name} has us after its queue"),
                *_after_queue(config, front, back, services),
            ]
        if _names(front.settings["smtpd_milters"], config.endpoints["milter"]):
            found += [Finding("ok", f"{front.name} has us as a milter"), *_milter(config, front)]
    if back and config.mode == "mx":
        found += _mx(config, back)
    if config.milter and not found:
        found.append(Finding("warning", "no smtpd_milters names us yet; see docs/deploy.md"))
    yield from dict.fromkeys(found)


def _before_queue(config: Config, front: Service, back: Service | None) -> Iterator[Finding]:
    recipe = "use the milter, or the lines of config/before-queue/master.cf"
    if back and _has_milters(back) and not back.settings["smtpd_authorized_xclient_hosts"]:
        yield Finding(
            "problem",
            f"its milters take every client for a local one, and sign forgeries; {recipe}",
        )
    rules = " ".join(front.settings[f"smtpd_{name}_restrictions"] for name in _RESTRICTIONS)
    classes = front.settings["smtpd_restriction_classes"].replace(",", " ").split()
    for kind, table in _TABLE.findall(
        " ".join([rules, *(front.settings.get(x, "") for x in classes)])
    ):
        text = table if kind in ("inline", "static") else None
        with suppress(OSError):
            text = text or re.sub(r"(?m)^\s*#.*", "", Path(table).read_text(errors="replace"))
        if action := _QUEUE_ACTION.search(text or ""):
            yield Finding(
                "problem", f"{action[1]} in {table} is ignored before the queue; use the milter"
            )
        elif text is None or kind.endswith(("sql", "ldap", "sqlite")):
            yield Finding(
                "warning",
                f"DISCARD, HOLD and REDIRECT in {table} would be ignored before the queue",
            )
    patience = front.settings["smtpd_proxy_timeout"]
    ours = config.limits.delivery_timeout
    if float(patience.rstrip("smhdw")) * _SECONDS.get(patience[-1], 1) <= ours:
        yield Finding(
            "problem",
            f"Postfix gives up on us after {patience}, and mail that takes longer arrives twice; "
            f"set smtpd_proxy_timeout={ours + 100:g}s",
        )


def _after_queue(
    config: Config, front: Service, back: Service | None, services: list[Service]
) -> Iterator[Finding]:
    recipe = "use the lines of config/after-queue/master.cf"
    if config.may_refuse:
        yield Finding("problem", "refused spam would bounce; set mode: after-queue")
    if back and _has_milters(back):
        yield Finding("problem", f"its milters run again behind us, and sign forgeries; {recipe}")
    name = front.settings["content_filter"].partition(":")[0]
    if any(x.name == name and x.settings["smtp_tls_wrappermode"] == "yes" for x in services):
        yield Finding("problem", f"smtp_tls_wrappermode keeps all mail from us; {recipe}")
    limit = int(front.settings["message_size_limit"]) or 2**63
    if limit > config.limits.message_size:
        yield Finding(
            "problem",
            "mail that it accepts may be too large for us, and bounce; "
            "raise limits.message_size above its message_size_limit",
        )
    elif back and 0 < int(back.settings["message_size_limit"]) < limit + 2000:
        yield Finding("problem", f"mail near its size limit is accepted and then bounced; {recipe}")


def _milter(config: Config, front: Service) -> Iterator[Finding]:
    settings = front.settings
    if settings["smtpd_proxy_filter"]:
        yield Finding(
            "problem", f"milters see no message on {front.name}, which has a proxy filter"
        )
    if settings["milter_default_action"] == "reject":
        yield Finding(
            "problem", "mail would bounce while we restart; set milter_default_action = tempfail"
        )
    if front.chroot and re.search(r"unix:/", settings["smtpd_milters"]):
        yield Finding(
            "problem", f"{front.name} runs in a chroot, and cannot reach our socket; use inet:"
        )


def _mx(config: Config, back: Service) -> Iterator[Finding]:
    six = any(":" in endpoint.host for endpoint in config.listeners)
    if six and not {"all", "ipv6"} & {*re.split(r"\W+", back.settings["inet_protocols"])}:
        yield Finding(
            "problem",
            "it cannot be told of IPv6 clients, so their mail is deferred; "
            "set inet_protocols = all, or listen on IPv4 only",
        )


def _has_milters(service: Service) -> bool:
    return (
        bool(service.settings["smtpd_milters"])
        and "no_milters" not in service.settings["receive_override_options"]
    )


def _names(setting: str, endpoints: list[Endpoint]) -> bool:
    """In a chroot, Postfix knows a socket by a shorter path."""
    places = [f":{x.port}" if x.port else f"/{os.path.basename(x.host)}" for x in endpoints]
    return any(re.search(rf"{re.escape(place)}(?![\w.])", setting) for place in places)


def _services() -> list[Service]:
    """Of the instance in $MAIL_CONFIG, or the default one."""
    if not (program := shutil.which("postconf", path=f"{os.environ.get('PATH', '')}:/usr/sbin")):
        return []

    def ask(option: str) -> list[list[str]]:
        done = subprocess.run(
            [program, option], capture_output=True, text=True, errors="replace", timeout=30
        )
        return [
            re.split(r" =\s?", line, maxsplit=1)
            for line in done.stdout.splitlines()
            if " =" in line
        ]

    if not (main := dict(ask("-x"))):  # it is not set up, and each question then takes a second
        return []
    fields, own = dict(ask("-F")), dict(ask("-xP"))
    services = []
    for key in [key.removesuffix("/command") for key in fields if key.endswith("/command")]:
        settings = main | {
            x.rpartition("/")[2]: text for x, text in own.items() if x.startswith(f"{key}/")
        }
        command = fields[f"{key}/command"].split()[0]
        services.append(
            Service(key.rpartition("/")[0], command, fields[f"{key}/chroot"] == "y", settings)
        )
    return services
