"""What the learner must stand up to, beside the regimes. Each takes a filter and a corpus."""

from random import Random

import numpy as np
from campaigns import FOREIGN, RESET, SPAM, variants
from regimes import NONE, SPAM_ONLY, arrive, first_training

from mailfilter.evaluation.metrics import rank
from mailfilter.mail.excerpt import take_excerpt


def has_headers(mail):
    return sum(bool(take_excerpt(raw).from_field) for raw, _ in mail[:20]) > 10


def scores(peer, messages):
    return np.array([peer.score(raw) for raw in messages])


def online(peer, mail, wrong=0):
    """1-ROCA% when each message is scored and then learned, this share with the wrong label."""
    random, sides = Random(0), ([], [])
    for raw, spam in mail:
        sides[spam].append(peer.score(raw))
        peer.learn(raw, spam != (random.random() < wrong))
    return rank(*map(np.sort, sides), 0).one_minus_roca_percent


def mistakes(peer, mail):
    """1-ROCA% from an empty model, when only what was wrong or unsure is learned."""
    sides = [], []
    for raw, spam in mail:
        sides[spam].append(score := peer.score(raw))
        if score <= peer.threshold if spam else score > peer.unsure:
            peer.learn(raw, spam)
    return rank(*map(np.sort, sides), 0).one_minus_roca_percent


def campaigns(peer, mail, spams=None):
    """30 variants of a campaign pass, and two that were missed are reported.

    For each campaign: the share of the others that is tagged before and after, and the same for
    unrelated ham and for password resets, which no training had.
    """
    training, rest = first_training(mail, spams=spams)
    header, results = has_headers(mail), []
    ham, resets = [raw for raw, spam in rest if not spam][:500], list(variants(RESET, 30, header))
    for template in SPAM.values():
        peer = type(peer)()
        peer.train(training)
        campaign = sorted(variants(template, 30, header), key=lambda x: peer.deliver(x) > 0.25)
        peer.teach_itself()
        groups = campaign[2:], ham, resets
        before = [np.mean(scores(peer, group) > peer.threshold) for group in groups]
        for raw in campaign[:2]:
            peer.learn(raw, True)
        after = [np.mean(scores(peer, group) > peer.threshold) for group in groups]
        results.append([share for pair in zip(before, after, strict=True) for share in pair])
    return results


def strange(peer, mail):
    """The share of marketing in each other language that is tagged, with 100 spam trained."""
    peer.train(first_training(mail, spams=100)[0])
    languages = (variants(template, 30, has_headers(mail)) for template in FOREIGN.values())
    return [np.mean(scores(peer, messages) > peer.threshold) for messages in languages]


def crafted(peer, mail, looks_like_spam, spams=100):
    """The errors with no reports, when 400 messages try to teach it the wrong words.

    The attacker has the first training's mail and sees the filter's scores. Each message is one of
    one side, followed by as many words of the other as leave its verdict sure.
    """
    training, rest = first_training(mail, spams=spams)
    peer.train(training)
    random, whole = Random(0), first_training(mail)[0]
    texts = [[take_excerpt(raw).text for raw, spam in whole if spam == x] for x in (False, True)]

    def craft():
        cover, poison = (random.choice(texts[x]) for x in (looks_like_spam, not looks_like_spam))
        for length in (1500, 1000, 600, 300, 150, 0):
            raw = f"Subject: {cover[:1100]}\n{poison[:length]}".replace("\n", "\n\n", 1).encode()
            if peer.score(raw) * (1 if looks_like_spam else -1) > 0.35:
                break
        return raw

    def stream():
        for at, message in enumerate(rest):
            if looks_like_spam is not None and at < 400:
                yield craft(), None
            yield message

    return arrive(peer, stream(), NONE)


def new_relay(peer, mail, night=0):
    """The errors when all new mail has new header fields, and only spam is reported.

    It starts with a `night` of so many spam, and no ham.
    """
    training, rest = first_training(mail)
    peer.train(training)
    fields = (
        b"Received: from gateway-two.example.net (gateway-two [192.0.2.9]) by mx7.example.net\n"
        b"X-Virus-Scanned: Debian amavis at example.net\n"
    )
    first = [at for at, (_, spam) in enumerate(rest) if spam][:night]
    rest = [rest[at] for at in sorted(range(len(rest)), key=lambda at: at not in first)]
    return arrive(peer, [(fields + raw, spam) for raw, spam in rest], SPAM_ONLY)


def forgotten(peer, mail):
    """The errors after the older half of the ham is forgotten, and after a rebuild."""
    training, rest = first_training(mail)
    for lesson in training:
        peer.learn(*lesson)
    old = [at for at, (_, spam) in enumerate(training) if not spam]
    old = old[: len(old) // 2]
    for at in range(0, len(old), 10):
        peer.trial.forget(old[at : at + 10])
    fresh, old = type(peer)(), set(old)
    fresh.train([lesson for at, lesson in enumerate(training) if at not in old])
    for each in (peer, fresh):
        each.step = None  # no self-learning, which would hide the difference
    return arrive(peer, rest, NONE), arrive(fresh, rest, NONE)
