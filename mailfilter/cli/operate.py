"""serve, doctor, backup and restore. The supervisor must not import numpy, so nothing here does
until it is needed."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from .. import config as configuration
from ..errors import UserError
from ..wording import plural
from .output import emit, say, table

_TRIAL = """\
No upstream is set, so mail is delivered to the Maildir {maildir}
Next:
  train it        {command} learn ham MAILBOX; {command} learn spam MAILBOX
  send it mail    to {address}, with any SMTP client
  see the result  {command} recent
  go live         {command} serve --upstream smtp://HOST:PORT"""


def serve(args: Namespace) -> int:
    from .. import log
    from ..daemon.supervisor import Supervisor, check

    file = configuration.find_file(args.config)
    flags = {key: getattr(args, key) for key in ("listen", "upstream", "workers", "reject_above")}

    def load() -> configuration.Config:
        config = configuration.load(file, state=args.state, **flags)
        if file and not config.upstream:
            raise UserError(f"{file}: upstream: name the mail server, like smtp://127.0.0.1:10026")
        return config

    if args.check:
        check(config := load(), config.listeners)
        return 0
    supervisor = Supervisor(load, from_file=bool(file))

    def ready() -> None:
        config = supervisor.setup.config
        addresses = ", ".join(map(str, supervisor.endpoints))
        target = config.upstream or "a Maildir"
        log.info(f"listening on {addresses}, delivering to {target}, state in {config.state}")
        if not config.upstream:
            program = sys.argv[0] if Path(sys.argv[0]).name == "mailfilter" else "mailfilter"
            command = shlex.join([program, *(["--state", args.state] if args.state else [])])
            maildir = Path(config.state, "Maildir")
            for line in _TRIAL.format(maildir=maildir, command=command, address=addresses).split(
                "\n"
            ):
                log.info(line)

    return supervisor.run(ready)


def doctor(args: Namespace) -> int:
    from ..service.doctor import Finding, examine
    from .context import open_site

    try:
        findings = list(examine(open_site(args)))
    except UserError as error:
        findings = [("config", Finding("problem", str(error)))]
    if args.json:
        emit(*({"check": name, **finding._asdict()} for name, finding in findings))
    else:
        table([(finding.level, name, finding.text) for name, finding in findings], "<<<")
    return int(any(finding.level == "problem" for _, finding in findings))


def backup(args: Namespace) -> None:
    from .context import open_site

    lessons = open_site(args).backup(Path(args.file))
    say(f"saved {plural(lessons, 'lesson')}, recent mail and the quarantine to {args.file}")


def restore(args: Namespace) -> None:
    from .context import open_site

    lessons = open_site(args).restore(Path(args.file), args.yes)
    say(f"restored {plural(lessons, 'lesson')}")
