"""From a command's arguments to what the service takes."""

import os
import pwd
from argparse import Namespace
from pathlib import Path

from .. import config as configuration
from ..safe import valid
from ..service.messages import Login, Messages, Names, Skipped
from ..service.site import Site
from .output import Terminal, note


def config_file(args: Namespace) -> Path | None:
    return configuration.find_file(args.config)


def open_site(args: Namespace, **flags: object) -> Site:
    file = config_file(args)
    return Site(configuration.load(file, state=args.state, **flags), bool(file), Terminal())


def named(site: Site, args: Namespace, login: Login | None = None) -> Messages:
    given = {key: x for key, x in vars(args).items() if key in Names.__struct_fields__}
    return Messages(site, Names(**given), login)


def teacher(args: Namespace) -> str:
    """The source of the lessons that this command gives."""
    if name := getattr(args, "source", None) or valid(os.environ.get("SUDO_USER", "")):
        return name
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return str(os.getuid())


def tell_skipped(skipped: Skipped) -> None:
    for reason, count in skipped.counts.items():
        shown = ", ".join(skipped.examples[reason]) + (", ..." if count > 3 else "")
        note(f"skipped {count:,} ({reason}): {shown}")
