"""The command line's grammar. Nothing heavy is imported here, so that --help is quick."""

import re
import time
from argparse import (
    REMAINDER,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Callable
from typing import Any, NamedTuple

from .. import __version__
from ..errors import suggestion
from ..safe import valid

_SOURCES = "a message, plain text, an mbox, a Maildir, a folder of files, or - for standard input"
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def moment(given: str) -> float:
    from datetime import datetime

    if ago := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", given):
        return time.time() - float(ago[1]) * _UNITS[ago[2]]
    try:
        return datetime.fromisoformat(given).timestamp()
    except ValueError:
        raise ArgumentTypeError("write 90m, 2h, 3d or 2027-01-31T14:00") from None


def threshold(given: str) -> float | str | bool:
    from ..config.schema import threshold

    try:
        return False if (value := threshold(given)) is None else value
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def at_least(least: int) -> Callable[[str], int]:
    def number(given: str) -> int:
        if not least <= int(given) < 10**15:
            raise ArgumentTypeError(f"give a number from {least} up, of at most 15 digits")
        return int(given)

    return number


def share(given: str) -> float:
    if not 0 < float(given) < 1:
        raise ArgumentTypeError("give a share between 0 and 1, like 0.2")
    return float(given)


Argument = tuple[str, dict[str, Any]]


def _arg(name: str, about: str, metavar: str | None = None, **options: Any) -> Argument:
    if metavar is None and name[0] == "-" and "choices" not in options:
        return name, {"help": about, "action": "store_true"}
    return name, {"help": about, "metavar": metavar, **options}


def _limit(default: int) -> Argument:
    about = f"show at most N (default {default}; 0 for all)"
    return _arg("--limit", about, "N", type=at_least(0), default=default)


def _lesson(dest: str) -> Argument:
    options = {"type": at_least(0), "action": "append", "default": [], "dest": dest}
    return _arg("--lesson", "a lesson's message, by its number; may be repeated", "N", **options)


def _user(about: str) -> Argument:
    return _arg("--user", about, "ADDRESS", type=valid)


_COMMON = [
    _arg("--config", "default: $MAILFILTER_CONFIG, or /etc/mailfilter/mailfilter.yaml", "FILE"),
    _arg("--state", "where the store is; default: $MAILFILTER_STATE, or the config's", "DIR"),
]
_JSON = _arg("--json", "print JSON")
_YES = _arg("--yes", "do it; without this, a change to many messages is only shown")
_MANY = _arg("sources", _SOURCES, "SOURCE", nargs="*")
_IDS = _arg(
    "--id", "a recent message; may be repeated", "ID", action="append", default=[], dest="ids"
)
_SINCE = _arg("--since", "from this time on: 2h, 3d or 2027-01-31", "TIME", type=moment)
_SOURCE = _arg("--source", "only the lessons from this source", "NAME", type=valid)
_INDEX = [
    _arg("--index", "lines of LABEL PATH, a .csv or .tsv file, or a folder per label", "FILE"),
    _arg("--label-column", "the table's column of labels, if it has an unusual name", "NAME"),
    _arg("--text-column", "the table's column of texts, if it has an unusual name", "NAME"),
]
_TO = _arg("--to", "by this recipient's rule, lists and correspondents", "ADDRESS", type=valid)
_LISTS = {"allow": "let a sender's mail through", "block": "treat a sender's mail as spam"}
_IMAP = [
    _arg("--password-file", "for IMAP; default: $MAILFILTER_IMAP_PASSWORD", "FILE"),
    _arg("--ca-file", "for IMAP: the authority to trust, if not the system's", "FILE"),
]
_FOLDER_USES = {
    "ham": "hold ham",
    "spam": "hold spam",
    "sent": "were sent",
    "skip": "it must leave",
}
_THRESHOLDS = [
    _arg(f"--{action}-above", "a score, a budget like '1 in 200', or off", "SCORE", type=threshold)
    for action in ("tag", "quarantine", "reject")
]

_FILTERS = [
    _SINCE,
    _arg("--before", "only what is older: 30d or 2027-01-31", "TIME", type=moment),
    _arg("--verdict", "only these", choices=["ham", "unsure", "spam", "untrained", "unscored"]),
    _arg("--action", "only these", dest="outcome", choices=[
        "delivered", "tagged", "quarantined", "rejected", "deferred", "refused"]),
    _arg("--from", "the sender or From holds this text, or is this <address>", "TEXT",
         dest="sender"),
    _arg("--to", "a recipient holds this text, or is this <address>", "TEXT", dest="recipient"),
    _arg("--subject", "the subject holds this text", "TEXT"),
]  # fmt: skip
_UPSTREAM = _arg("--upstream", "the mail server, if the config does not say", "URL")


class Command(NamedTuple):
    module: str
    about: str
    arguments: list[Argument]


COMMANDS = {
    "serve": Command("operate", "run the proxy, the milter or the spamd server", [
        _arg("--listen", "default: 127.0.0.1:10025", "HOST:PORT"),
        _arg("--upstream", "the mail server: smtp://HOST:PORT or lmtp://...", "URL"),
        _arg("--milter", "be a milter here: HOST:PORT or unix:/PATH", "ADDRESS"),
        _arg("--spamd", "speak SpamAssassin's protocol here", "ADDRESS"),
        _arg("--web", "serve the console here", "ADDRESS"),
        _arg("--workers", "processes; 0 for one per core", "N", type=int),
        _THRESHOLDS[2],
        _arg("--check", "only check the config and the certificate"),
        _arg("--reload", "have that daemon reload, and fail if it cannot", "PID", type=at_least(1)),
    ]),
    "learn": Command("teach", "teach messages as ham, spam or another label", [
        _arg("label", "ham, spam, newsletter, phishing, ...", "LABEL", nargs="?"),
        _arg("sources", f"{_SOURCES}; or imaps://USER@HOST/FOLDER", "SOURCE", nargs="*"),
        _IDS, _lesson("lessons"), *_INDEX,
        _user("as this user's report, which always holds for them"),
        _arg("--source", "a name for this batch, to undo it by; default: your user name", "NAME",
             type=valid),
        _arg("--new-label", "accept labels that the config does not list; they count as ham"),
        _arg("--all", "for IMAP: read the whole folder, not only what is new"),
        *_IMAP, _JSON,
    ]),
    "import": Command("importing", "learn from the folders of a whole server, profile or export", [
        _arg("folders", "a tree of Maildirs or mboxes, a Takeout file, or imaps://USER@HOST",
             "FOLDER", nargs="*"),
        _arg("--dry-run", "only show what it would take from where"),
        *[_arg(f"--{use}", f"folders that {what}, such as 'Projects*'; may be repeated", "NAME",
               action="append", default=[]) for use, what in _FOLDER_USES.items()],
        _arg("--limit", "take the newest N each of ham, spam and sent mail (default 20,000)", "N",
             type=at_least(1)),
        _arg("--source", "a name for these lessons; default: import", "NAME", type=valid),
        _arg("--all", "also take what was forgotten, and read IMAP folders from their start"),
        *_IMAP, _JSON,
    ]),
    "forget": Command("teach", "take lessons back", [
        _MANY, _IDS, *_INDEX, _SOURCE, _SINCE,
        _lesson("numbers"), _YES, _JSON,
    ]),
    "classify": Command("judge", "score messages", [_MANY, *_INDEX, _TO, _JSON]),
    "explain": Command("judge", "show the words that decided", [
        _MANY, _IDS, _lesson("lessons"), _TO, _limit(15), _JSON,
    ]),
    **{kind: Command("senders", about, [
        _arg("senders", "an address, a domain, or .domain for its subdomains", "SENDER", nargs="+",
             type=valid),
        _user("for this user only"), _arg("--remove", "take it off the list"),
    ]) for kind, about in _LISTS.items()},
    "senders": Command("senders", "list the allowed and blocked senders", [
        _user("only this user's, with those that they have reported"), _JSON,
    ]),
    "status": Command("judge", "show the training, thresholds and daemons", [_JSON]),
    "recent": Command("history", "list the mail that the daemon has seen", [
        *_FILTERS,
        _limit(20), _JSON,
    ]),
    "review": Command("review", "label the recent mail that teaches the most, one key each", [
        _SINCE, _arg("--source", "a name for these lessons; default: your user name", "NAME",
             type=valid),
    ]),
    "lessons": Command("teach", "list the lessons, or open some", [
        _arg("numbers", "show the text of these", "N", nargs="*", type=at_least(0)),
        _SOURCE, _SINCE, _arg("--label", "only this label", "LABEL", type=valid),
        _arg("--suspect", "those that the other lessons contradict, the worst first"),
        _limit(20), _JSON,
    ]),
    "compare": Command("history", "show where it disagreed with the old filter while it watched", [
        _SINCE, _limit(20), _JSON,
    ]),
    "what-if": Command("history", "show what other thresholds would have done to recent mail", [
        *_THRESHOLDS, _SINCE, _limit(20), _JSON,
    ]),
    "quarantine": Command("quarantine", "list, show, release or delete held mail", [
        _arg("action", "what to do", choices=["list", "show", "release", "delete"]),
        _arg("ids", "the messages", "ID", nargs="*", default=[]),
        *_FILTERS, _limit(0), _UPSTREAM, _YES,
        _arg("--again", "release it although the mail server may have it already"),
        _arg("--raw", "show the exact bytes, for a file or a pipe"),
        _JSON,
    ]),
    "stats": Command("history", "count the mail by day or month, and by domain", [
        _arg("--since", "from this day on; default: 30d, or all for months", "TIME", type=moment),
        _arg("--by", "the period of a row", choices=["day", "month"], default="day"),
        _arg("--domain", "only the mail for this domain", "NAME", type=valid), _JSON,
    ]),
    "sign-in": Command("users", "print a link to the console", [
        _arg("address", "whose; without one, the administrator's", "ADDRESS", nargs="?",
             type=valid),
        _arg("--revoke", "end all their links and sessions instead"),
    ]),
    "digest": Command("users", "mail each user what was held since their last digest", [
        _arg("--dry-run", "only show who would get one"), _UPSTREAM,
    ]),
    "erase": Command("users", "remove a person's mail, lists and lessons from the store", [
        _arg("address", "theirs", "ADDRESS", type=valid),
        _arg("--yes", "do it; without this, it is only shown"), _JSON,
    ]),
    "evaluate": Command("measure", "measure accuracy on labelled mail, apart from the live model", [
        *_INDEX,
        _arg("--ham", "mailboxes of ham", "SOURCE", nargs="+", action="extend", default=[]),
        _arg("--spam", "mailboxes of spam", "SOURCE", nargs="+", action="extend", default=[]),
        _arg("--holdout", "test on this random share, not online", "SHARE", type=share),
        _arg("--repeats", "with --holdout: how many splits", "N", type=at_least(1)),
        _arg("--folds", "cross-validate, not online", "K", type=at_least(2)),
        _arg("--train", "learn the first N and test on the rest", "N", type=at_least(1)),
        _arg("--shuffle", "take the messages in random order"),
        _arg("--seed", "for the random choices (default 0)", "N", type=int, default=0),
        _arg("--mistakes", "list the misjudged messages"),
        _arg("--scores", "write LABEL<TAB>SCORE lines here", "OUT"),
        _arg("--report", "write an HTML report here", "OUT"),
        _JSON,
    ]),
    "words": Command("measure", "show the most telling words, or the table for given ones", [
        _arg("words", "words to look up", "WORD", nargs="*"), _limit(15), _JSON,
    ]),
    "report": Command("measure", "write an HTML page about the live model", [
        _arg("out", "default: report.html", "OUT", nargs="?", default="report.html"),
    ]),
    "doctor": Command("operate", "check the setup and say how to fix it", [
        _arg("--probe", "also send a message to this address through each port", "ADDRESS",
             nargs="?", const="postmaster"),
        _JSON,
    ]),
    "backup": Command("upkeep", "copy the store to one file", [_arg("file", "to write", "FILE")]),
    "restore": Command("upkeep", "replace the ledger with a backup's", [
        _arg("file", "to read", "FILE"), _YES,
    ]),
    "rebuild": Command("upkeep", "repair the store, and refit the model from its lessons", []),
}  # fmt: skip


def _model_options() -> list[Argument]:
    from msgspec import inspect

    from ..config import ModelOptions

    section, arguments = inspect.type_info(ModelOptions), []
    assert isinstance(section, inspect.StructType)
    for field in section.fields:
        assert isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema
        about, kind = field.type.extra_json_schema["description"], field.type.type
        options: dict[str, Any] = {"metavar": "FILE"}
        if isinstance(kind, inspect.LiteralType):
            options = {"choices": kind.values}
        elif field.default is not None:
            options = {"metavar": "N", "type": type(field.default)}
        arguments.append(_arg(f"--{field.name.replace('_', '-')}", about, **options))
    return arguments


def _parser(arguments: list[Argument], **options: Any) -> ArgumentParser:
    parser = ArgumentParser(allow_abbrev=False, **options)
    for name, settings in arguments:
        parser.add_argument(name, **settings)
    return parser


def parse(argv: list[str]) -> tuple[str, Namespace]:
    """In two steps, so that a command's options may stand anywhere among its sources."""
    listing = "".join(f"  {name:<11} {command.about}\n" for name, command in COMMANDS.items())
    top = _parser(
        [
            *_COMMON,
            ("--version", {"action": "version", "version": f"mailfilter {__version__}"}),
            _arg("command", "see below", "COMMAND", nargs="?"),
            _arg("rest", "see mailfilter COMMAND --help", "...", nargs=REMAINDER),
        ],
        prog="mailfilter",
        description="A spam filter for mail servers, which learns while it runs.",
        epilog=f"commands:\n{listing}",
        formatter_class=RawDescriptionHelpFormatter,
    )
    args = top.parse_args(argv)
    if args.command in (None, "help"):
        top.exit(2, top.format_help())
    if args.command not in COMMANDS:
        top.error(f"unknown command {args.command!r}; {suggestion(args.command, list(COMMANDS))}")
    command = COMMANDS[args.command]
    prog = f"mailfilter {args.command}"
    more = _model_options() if args.command == "evaluate" else []
    parser = _parser(command.arguments + more + _COMMON, prog=prog, description=command.about)
    args.refuse = parser.error
    return args.command, parser.parse_intermixed_args(args.rest, args)
