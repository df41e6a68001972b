"""serve and doctor. The supervisor must not import numpy, so nothing here does at the top."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from .. import config as configuration
from ..errors import UserError
from .output import emit, table

_TRIAL = """\
No upstream is set, so mail is delivered to the Maildir {maildir}
Next:
  train it        {command} import FOLDER, or learn ham and learn spam
  send it mail    to {address}, with any SMTP client
  see the result  {command} recent
  go live         {command} serve --upstream smtp://HOST:PORT"""


def serve(args: Namespace) -> int:
    from .. import log
    from ..daemon import listeners, reloading
    from ..daemon.supervisor import Supervisor, check

    file = configuration.find_file(args.config)
    keys = "listen", "upstream", "milter", "spamd", "web", "workers", "reject_above"
    flags = {key: getattr(args, key) for key in keys}

    def load() -> configuration.Config:
        config = configuration.load(file, state=args.state, **flags)
        if file and config.listeners and not config.upstream:
            raise UserError(f"{file}: upstream: name the mail server, like smtp://127.0.0.1:10026")
        return config

    if args.check or args.reload:
        check(config := load(), config.listeners)
        if args.reload:
            reloading.request(args.reload, config.state)
        return 0
    supervisor = Supervisor(load, from_file=bool(file))

    def ready() -> None:
        config = supervisor.setup.config
        places = [f"{name} {x}".removeprefix("smtp ") for name, x in supervisor.endpoints]
        addresses, relays = places[0], bool(supervisor.setup.sockets["smtp"])
        places += [f"web {listeners.endpoint_of(web)}"] if (web := supervisor.setup.web) else []
        if relays:
            places.append(f"delivering to {config.upstream or 'a Maildir'}")
        if config.watch:
            places.append("only watching")
        log.info(f"listening on {', '.join(places)}, state in {config.state}")
        if relays and not config.upstream:
            program = sys.argv[0] if Path(sys.argv[0]).name == "mailfilter" else "mailfilter"
            command = shlex.join([program, *(["--state", args.state] if args.state else [])])
            maildir = Path(config.state, "Maildir")
            for line in _TRIAL.format(maildir=maildir, command=command, address=addresses).split(
                "\n"
            ):
                log.info(line)

    return supervisor.run(ready)


def doctor(args: Namespace) -> int:
    from ..daemon.probe import probe
    from ..service.doctor import examine
    from ..service.findings import Finding
    from .context import open_site

    try:
        findings = list(examine(site := open_site(args)))
        findings += [("probe", x) for x in probe(site.config, args.probe)] if args.probe else []
    except UserError as error:
        findings = [("config", Finding("problem", str(error)))]
    if args.json:
        emit(*({"check": name, **finding._asdict()} for name, finding in findings))
    else:
        table([(finding.level, name, finding.text) for name, finding in findings], "<<<")
    return int(any(finding.level == "problem" for _, finding in findings))
