"""Made-up mail for a made-up company."""

import random
from email.message import EmailMessage

USERS = ["ann@example.com", "bob@example.com", "cleo@example.net"]

# Each kind has senders, subjects and sentences.
WORK = (
    ["Supplies desk <orders@supplies.example>", "Build server <ci@builds.example>",
     "Front office <office@partner.example>", "Accounts <accounts@customer.example>"],
    ["Minutes of the planning meeting", "Delivery date for order {n}", "Draft contract for review",
     "Build {n} has passed", "Lunch on Thursday?", "Question about invoice {n}"],
    ["I have attached the notes from this morning.", "Could we move the meeting to Thursday?",
     "The draft is ready, and I marked two open questions.", "The parts leave our depot on Monday.",
     "Thanks for the quick answer yesterday.", "Let me know if the schedule suits your team.",
     "The tests pass on the release branch.", "Our budget for the quarter is agreed."],
)  # fmt: skip
OFFERS = (
    ["Corner Bakery <news@bakery.example>", "City Library <letters@library.example>"],
    ["This week at the shop", "Your member offer for the weekend", "New this month"],
    ["Members get a free coffee today.", "We are open late on Thursday.",
     "Click here to see the whole offer.", "Thanks for your visit last week.",
     "The offer ends on Monday.", "Let us know what you would like to see."],
)  # fmt: skip
SPAM = (
    ["Prize Centre <win{n}@prizes.example>", "Account Team <alert{n}@verify-now.example>",
     "Pharma Deals <sale{n}@pills.example>", "Crypto Club <vip{n}@coins.example>"],
    ["You have won ${n}!", "URGENT: verify your account", "Cheap pills, no prescription",
     "Double your money in 24 hours", "Final notice: claim your bonus"],
    ["Click here now to claim your free cash bonus!", "Your account will be suspended in 24 hours.",
     "Act now, this exclusive offer expires today!", "Guaranteed profit with no risk at all.",
     "Confirm your password at http://verify-now.example/{n}", "Lowest prices, discreet shipping!",
     "You were selected as our lucky winner.", "Send your bank details to receive the prize."],
)  # fmt: skip


def message(draw: random.Random, kind, to):
    """Its sender's address, and its bytes."""
    senders, subjects, sentences = kind
    lines = draw.sample(sentences, draw.randint(2, 4))
    lines += draw.sample(draw.choice([WORK, OFFERS])[2], draw.randint(0, 2))
    number, mail = draw.randrange(100, 10_000), EmailMessage()
    mail["From"] = draw.choice(senders).format(n=number)
    mail["To"] = ", ".join(to)
    mail["Subject"] = draw.choice(subjects).format(n=number)
    mail["Message-ID"] = f"<{draw.getrandbits(64):x}@made-up.example>"
    mail.set_content("\n".join(lines).format(n=number))
    raw = mail.as_bytes().replace(b"\n", b"\r\n")
    return mail["From"].addresses[0].addr_spec, raw
