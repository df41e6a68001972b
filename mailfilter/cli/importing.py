"""import."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from ..safe import valid
from ..service.importing import LIMIT, SOURCE, Import, Imported
from ..service.messages import Login
from ..service.survey import USES, Surveyed
from ..sources.roles import Role, Roles
from ..wording import plural
from .context import open_site, tell_skipped
from .output import clip, counted, emit, more, say, table

SUSPECTS = 10
ONE_BY_ONE = 30  # more folders are summed up by name, except in a dry run


def import_(args: Namespace) -> None:
    if not args.folders:
        args.refuse("give FOLDER...")
    told: dict[Role, Sequence[str]] = {
        "archive": args.ham, "junk": args.spam, "sent": args.sent, "skipped": args.skip,
    }  # fmt: skip
    login = Login(args.password_file, args.ca_file, args.all)
    with closing(Import(open_site(args), login, args.source or SOURCE)) as job:
        job.look(args.folders, Roles(told), args.limit or LIMIT)
        if not args.json:
            _show_folders(job.folders, args.dry_run or len(job.folders) <= ONE_BY_ONE)
        result = None if args.dry_run else job.learn(SUSPECTS)
    tell_skipped(job.skipped)
    if args.json:
        emit({"folders": list(map(_folder_fields, job.folders)), **_fields(result)})
    elif result:
        _show(result)
    else:
        say(f"would read {counted(_taken(job.folders)) or 'nothing'}; nothing was changed")


def _taken(folders: Sequence[Surveyed]) -> dict[str, int]:
    return {use: sum(x.uses.get(use, 0) for x in folders) for use in ("ham", "spam", "sent")}


def _show_folders(folders: Sequence[Surveyed], each: bool) -> None:
    groups: dict[str, list[Surveyed]] = {}
    for own in folders:
        groups.setdefault(own.folder.name if each else "/".join(own.folder.path), []).append(own)
    rows = []
    for name, group in groups.items():
        taken = _taken(group)
        found = sum((x.found for x in group), Counter[Role]())
        left = {"older": sum(found[role] for role in USES) - sum(taken.values())}
        left |= {"deleted": sum(x.deleted for x in group)}
        left |= {
            "of unknown use" if x == "unknown" else x: n for x, n in found.items() if x not in USES
        }
        whole = group[0].role if group[0].role not in (*USES, "unknown") else ""
        times = f" ({len(group):,} folders)" if len(group) > 1 else ""
        rows.append((counted(taken) or "-", counted(left) or whole, f"{name}{times}"))
    table([("take", "leave", "folder"), *rows], "<<<")
    if any(x.found["unknown"] for x in folders):
        say(
            "name the folders of unknown use with --ham, --spam or --sent; --ham '*' takes them all"
        )


def _show(result: Imported) -> None:
    learned, test = result.learned, result.held_out
    extras = {"relabelled": learned.relabelled, "already known": learned.known}
    extras |= {"left as a person said": result.overruled, "correspondents": result.correspondents}
    say(
        f"learned {counted(learned.labels) or 'nothing new'}; {counted(extras, '; ')}".removesuffix(
            "; "
        )
    )
    if needs := more(learned.after.needs):
        say(f"untrained: nothing is tagged until it has {needs}")
    if test:
        say(
            f"trained on the older mail and tested on the newest: {test.tagged:,} of {test.ham:,} "
            f"ham tagged ({test.tagged / test.ham:.2%}), {test.spam - test.missed:,} of "
            f"{test.spam:,} spam caught ({1 - test.missed / test.spam:.1%})"
        )
    elif learned.labels:
        say("there is too little of this ham or spam to test on; see `mailfilter evaluate`")
    if result.misfiled:
        say(f"{plural(len(result.misfiled), 'message')} that may be misfiled:")
        rows = [
            (x.entry.number, x.entry.label, f"{support:+.2f}", clip(x.excerpt.subject, 40), name)
            for x, name, support in result.misfiled
        ]
        table([("lesson", "filed as", "support", "subject", "message"), *rows], "><><<")
        say("open one: mailfilter lessons N; more: mailfilter lessons --suspect")
        say("mend it:  mailfilter learn spam --lesson N (or ham), or mailfilter forget --lesson N")


def _folder_fields(own: Surveyed) -> dict[str, object]:
    counts = {"found": dict(own.found), "deleted": own.deleted, "taken": own.uses}
    return {"folder": valid(own.folder.name), "role": own.role, **counts}


def _fields(result: Imported | None) -> dict[str, Any]:
    if not result:
        return {}
    return {
        "learned": result.learned.labels,
        "relabelled": result.learned.relabelled,
        "known": result.learned.known,
        "overruled": result.overruled,
        "correspondents": result.correspondents,
        "held_out": result.held_out and result.held_out._asdict(),
        "misfiled": [
            {
                "lesson": x.entry.number,
                "label": x.entry.label,
                "support": support,
                "subject": x.excerpt.subject,
                "source": valid(name),
            }
            for x, name, support in result.misfiled
        ],
    }
