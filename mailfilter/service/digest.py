"""Tell each user of the mail that is held for them, once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from typing import NamedTuple

from ..errors import UserError
from ..mail.addresses import domain_of
from ..mail.envelope import Envelope, own_client
from ..safe import printable
from ..store.digests import Digests
from ..store.records import Query, Record
from ..wording import plural
from . import access, sending
from .site import Site

LINK_DAYS = 7
LISTED = 100  # in one digest; the console has the rest


class Digest(NamedTuple):
    user: str
    messages: int
    problem: str  # if it could not be sent; the next run tries again


def send_all(site: Site, dry_run: bool = False) -> Iterator[Digest]:
    digests = Digests(site.people.db)
    with site.alone("digest"):
        told, held = digests.told(), list(site.quarantine.find(Query()))
        news, ours = defaultdict(list), site.policy.senders.ours
        for record in held:
            for user in {*map(site.user_of, record.recipients)}:
                # A link must not go to a stranger whom the mail server would relay to.
                if (
                    (record.id, user) not in told
                    and "@" in user
                    and (user in ours or not ours.names)
                ):
                    news[user].append(record)
        for user, records in sorted(news.items()):
            problem = "" if dry_run else _send(site, user, records)
            if not (dry_run or problem):
                digests.add(user, [record.id for record in records])
            yield Digest(user, len(records), problem)
        digests.drop({message_id for message_id, _ in told} - {record.id for record in held})


def _send(site: Site, user: str, records: Sequence[Record]) -> str:
    sending.check_route(site, "a digest")
    if not (site.config.web_url or site.config.web):
        raise UserError("a digest links to the console: set `web` and `web_url` in the config")
    link = access.link(site, user, LINK_DAYS * 86400)
    # The empty sender, so that it draws no automatic answer, which would quote the link.
    mail = b"MAIL FROM:<>" if user.isascii() else b"MAIL FROM:<> SMTPUTF8"
    client = own_client(site.config.hostname)
    envelope = Envelope(client, "", mail, [user], [f"RCPT TO:<{user}>".encode()])
    (reply,) = sending.send(site, envelope, _letter(site, user, records, link))
    return "" if reply.ok else str(reply)


def _letter(site: Site, user: str, records: Sequence[Record], link: str) -> bytes:
    held = f"{plural(len(records), 'message')} held as spam"
    lines = [f"{held} for {user}. To read or release any, open:", "", link, ""]
    lines += [
        f"The link signs you in, and works for {LINK_DAYS} days. Do not forward this message.",
        "",
    ]
    # Those that look least like spam come first, as they are the likeliest to be wanted.
    for record in sorted(records, key=lambda x: x.main.decision.score)[:LISTED]:
        sender = _inert(record.from_field or record.sender)
        lines.append(f"{datetime.fromtimestamp(record.time):%Y-%m-%d %H:%M}  {sender}")
        lines += [f"    {_inert(record.subject) or '(no subject)'}", ""]
    lines += [f"and {len(records) - LISTED:,} more."] if len(records) > LISTED else []
    letter = EmailMessage(SMTP.clone(utf8=not user.isascii()))
    letter["From"] = f"Spam filter <postmaster@{domain_of(user)}>"
    letter["To"], letter["Subject"] = user, held
    letter["Date"] = formatdate(localtime=True)
    letter["Message-ID"] = make_msgid(domain=site.config.hostname)
    letter["Auto-Submitted"] = "auto-generated"
    text = "\n".join(lines)
    letter.set_content(text, cte="7bit" if text.isascii() else "quoted-printable")
    return letter.as_bytes()


def _inert(text: str) -> str:
    """Mail programs would make a spammer's link clickable, in a message that the user trusts."""
    return printable(text)[:120].replace("://", ": //").replace("www.", "www .")
