"""What the site knows of people: whom its users have written to."""

from collections.abc import Sequence

from ..config import Config
from ..mail.outgoing import Outgoing
from .connect import connect


class People:
    def __init__(self, config: Config) -> None:
        self.db = connect(config, "people")

    def add_sent(self, messages: Sequence[Outgoing]) -> int:
        """Returns the number of pairs of user and correspondent among them."""
        pairs, ids = {}, []
        for owner, recipients, message_id, time in sorted(messages, key=lambda x: x.time):
            for address in recipients if owner else ():
                pairs[owner.encode(), address.encode()] = time
                ids += [(message_id, address.encode(), owner.encode(), time)] * bool(message_id)
        if pairs:
            with self.db.transaction(write=True):
                self.db.many(
                    """INSERT INTO correspondents VALUES (?, ?, 'written', ?)
                    ON CONFLICT (owner, address) DO UPDATE SET kind = excluded.kind,
                    time = excluded.time WHERE excluded.time > correspondents.time""",
                    [(*pair, time) for pair, time in pairs.items()],
                )
                self.db.insert("sent", ids)
        return len(pairs)
