"""Checks of a site, each with the way to put it right."""

import asyncio
import pwd
import socket
import stat
import time
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from ..config import Config
from ..errors import UserError
from ..judging.judge import Judge
from ..judging.policy import concerns
from ..mail.envelope import own_client
from ..relay.replies import UpstreamError
from ..relay.upstream import Upstream
from ..store import damage, losses, mending
from ..store.files import state_folder
from . import postfix, report_queue, serving
from .findings import Finding
from .site import Site

EXPIRY_WARNING_DAYS = 14
ONE_SIDED = 30  # spam lessons since the last ham


def examine(site: Site, thorough: bool = True) -> Iterator[tuple[str, Finding]]:
    """Being `thorough` means reading the whole store."""
    config = site.config
    checks = {
        "config": _config(config),
        "permissions": _permissions(config),
        "store": _store(config) if thorough else iter(()),
        "upstream": _upstream(config),
        "postfix": postfix.examine(config),
        "daemon": _daemon(site),
        "certificate": _certificate(config),
        "training": _training(site),
    }
    for name, check in checks.items():
        try:
            yield from ((name, finding) for finding in check)
        except UserError as error:
            yield name, Finding("problem", str(error))


def _config(config: Config) -> Iterator[Finding]:
    serving.check_exposure(config, config.listeners)
    for protocol, endpoints in config.endpoints.items():
        name = f"mode {config.mode}" if protocol == "smtp" else protocol
        yield from (Finding("ok", f"{name} on {endpoint}") for endpoint in endpoints)
    if config.watch:
        yield Finding("warning", "it only watches; see `mailfilter compare`, then remove `watch`")
    if config.reject_above is not None and not config.may_refuse:
        yield Finding("warning", f"mode {config.mode} never refuses spam; remove reject_above")
    yield from (Finding("warning", concern) for concern in concerns(config))
    if config.mode == "mx" and not config.tls_certificate:
        yield Finding("warning", "mail arrives unencrypted; set tls_certificate and tls_key")


def _permissions(config: Config) -> Iterator[Finding]:
    folder = state_folder(config.state)
    own, findings = folder.stat(), []
    for path in sorted(folder.iterdir()):
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            continue
        if status.st_mode & 0o006:
            findings.append(Finding("problem", f"others can use {path}; run: chmod o= {path}"))
        shared = status.st_gid == own.st_gid and status.st_mode & 0o060 == 0o060
        if status.st_uid != own.st_uid and not shared:
            fix = f"chown --reference={folder} {path}"
            findings.append(Finding("problem", f"the service cannot use {path}; run: {fix}"))
    if own.st_mode & 0o002:
        findings.append(Finding("problem", f"anyone can write to {folder}; run: chmod o= {folder}"))
    users = {user.pw_uid: user.pw_name for user in pwd.getpwall()}
    yield from findings or [
        Finding("ok", f"{folder} belongs to {users.get(own.st_uid, own.st_uid)}")
    ]


def _store(config: Config) -> Iterator[Finding]:
    found = [Finding("problem", text) for text in damage.examine(config)]
    yield from found or [Finding("ok", "it is sound")]
    for path in mending.kept_files(config):
        yield Finding(
            "warning",
            f"{path} is left from a repair; restore a backup if you miss anything, then delete it",
        )


def _upstream(config: Config) -> Iterator[Finding]:
    if not config.upstream:
        if config.listeners:
            yield Finding("warning", "none is set, so mail goes to a Maildir; set `upstream`")
        return
    try:
        extensions = asyncio.run(_greet(config))
    except UpstreamError as error:
        raise UserError(
            f"{config.upstream}: {error}; check that it runs, and the `upstream` setting"
        ) from None
    yield Finding("ok", f"{config.upstream} offers {' '.join(extensions) or 'no extensions'}")
    if "8BITMIME" not in extensions:
        yield Finding("warning", "it lacks 8BITMIME, so senders may recode mail; enable it there")
    risk = "it takes every client for a local one, so a DKIM milter there would sign forgeries"
    if config.mode == "before-queue" and not (config.pass_client or "XCLIENT" in extensions):
        yield Finding("problem", f"{risk}; use the lines of config/before-queue/master.cf")
    if config.mode == "proxy" and config.domains and not config.pass_client:
        yield Finding("warning", f"{risk}; set pass_client")
    if config.mode == "after-queue" and "XFORWARD" not in extensions:
        fix = "set smtpd_authorized_xforward_hosts"
        yield Finding("warning", f"it lacks XFORWARD, so its log will not name clients; {fix}")


async def _greet(config: Config) -> dict[str, str]:
    patience = min(config.limits.upstream_timeout, 10)
    limits = structs.replace(config.limits, upstream_timeout=patience)
    upstream = Upstream(structs.replace(config, limits=limits))
    sweeper = asyncio.create_task(upstream.keep_sweeping())
    try:
        link = await upstream.take(own_client(config.hostname))
        link.close()
        return link.extensions
    finally:
        sweeper.cancel()


def _daemon(site: Site) -> Iterator[Finding]:
    start = "start it: systemctl enable --now mailfilter"
    endpoints = [x for some in site.config.endpoints.values() for x in some if x.port != 0]
    for endpoint in endpoints:
        try:
            # The kernel connects us even to a frozen daemon; only a live one greets or hangs up.
            with endpoint.connect(5) as sock:
                sock.shutdown(socket.SHUT_WR)
                sock.recv(1000)
        except TimeoutError:
            raise UserError(f"it is silent on {endpoint}; see its log, or restart it") from None
        except OSError as error:
            raise UserError(f"nothing answers on {endpoint} ({error.strerror}); {start}") from None
    if not (endpoints or site.recent.nodes()):
        raise UserError(f"it is not running; {start}")
    yield Finding("ok", "it is running")
    if count := len(report_queue.waiting(report_queue.folder_of(site.config))):
        yield Finding("warning", f"{count:,} of users' reports wait to be learned; see its log")


def _certificate(config: Config) -> Iterator[Finding]:
    if not serving.tls_context(config):
        yield Finding("ok", "none is set, so STARTTLS is not offered")
        return
    from cryptography.x509 import load_pem_x509_certificate

    pem = Path(config.tls_certificate or "").read_bytes()
    expiry = load_pem_x509_certificate(pem).not_valid_after_utc
    days, date = (expiry.timestamp() - time.time()) / 86400, f"{expiry:%Y-%m-%d %H:%M} UTC"
    fix = "renew it, then run: systemctl reload mailfilter"
    if days < 0:
        yield Finding("problem", f"it expired on {date}; {fix}")
    elif days < EXPIRY_WARNING_DAYS:
        yield Finding("warning", f"it expires on {date}; {fix}")
    else:
        yield Finding("ok", f"valid until {date}")


def _training(site: Site) -> Iterator[Finding]:
    if reason := site.outdated():
        yield Finding("warning", f"{reason}; run: mailfilter rebuild")
    model = site.replica.current().model
    yield from (Finding("problem", loss) for loss in losses.noticed(site.config.state).values())
    for side, missing in model.needs.items():
        if missing:
            fix = f"run: mailfilter import FOLDER, or mailfilter learn {side} MAILBOX"
            yield Finding("warning", f"{missing} more {side} needed; {fix}")
        else:
            yield Finding("ok", f"{len(model.lessons[side == 'spam']):,} {side} lessons")
    ham, spam = (table.rows["number"] for table in model.lessons)
    if len(ham) and (spam > ham[-1]).sum() > ONE_SIDED and not site.config.learns_by_itself:
        risk = "only spam was taught lately, so new ham may come to look like it"
        yield Finding("warning", f"{risk}; teach recent ham, or turn self_learning on")
    judge = Judge(site.policy, model)
    for action, budget in judge.budgets().items():
        if budget.more_ham:
            yield Finding(
                "warning", f"the budget of {action}_above needs {budget.more_ham:,} more ham"
            )
