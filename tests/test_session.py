"""The session in this process, where its input can be cut anywhere and its parts can be broken."""

import asyncio
import itertools
import re
import socket

import pytest
from harness import Client, id_in, stuffed, without_stamp
from hypothesis import given
from hypothesis import strategies as st
from mail import HAM, mixed

from mailfilter import config as configuration
from mailfilter.counters import Counters
from mailfilter.judging.judge import Facts
from mailfilter.mail import envelope
from mailfilter.mail.excerpt import take_excerpt
from mailfilter.relay import transaction
from mailfilter.service import spool
from mailfilter.service.filtering import Filter
from mailfilter.service.follower import Follower
from mailfilter.service.recorder import Recorder
from mailfilter.service.scorer import Scorer
from mailfilter.smtp.data import Data
from mailfilter.smtp.handler import Handler
from mailfilter.smtp.proxy import Proxy
from mailfilter.smtp.session import Session

NASTY = st.lists(
    st.sampled_from([b"\r\n", b"\n", b"\r", b".", b"a", b"\r\n.", b"QUIT", b"\0"]), max_size=30
).map(b"".join)


def expected(wire):
    """What the bytes before a final dot mean, worked out line by line."""
    lines = [line.removeprefix(b".") for line in wire.split(b"\r\n")]
    return re.sub(rb"(?<!\r)\n", b"\r\n", b"\r\n".join(lines))


def first_message(noise):
    return (b"\r\n" + noise + b"\r\n.\r\n").partition(b"\r\n.\r\n")[0][2:] + b"\r\n"


def pieces(data, cuts):
    edges = [0, *sorted({cut % len(data) for cut in cuts} - {0}), len(data)]
    return [data[a:b] for a, b in itertools.pairwise(edges)]


@pytest.mark.parametrize("in_memory", [3, spool.IN_MEMORY])
@given(NASTY, st.lists(st.integers(0, 100)) | st.just(range(200)))
def test_the_spool_is_the_same_however_the_data_is_cut(tmp_path, in_memory, noise, cuts):
    wire = first_message(b"a" + noise)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spool, "IN_MEMORY", in_memory)
        held = spool.Spool(10_000, tmp_path)
        data = Data(held)
        chunks = iter(pieces(wire + b".\r\nNEXT", cuts))
        rest = next(rest for chunk in chunks if (rest := data.feed(chunk)) is not None)
    assert held.message()[:] == expected(wire)
    assert rest + b"".join(chunks) == b"NEXT"
    held.close()


def make_server(site):
    config, row = configuration.load(site.config), Counters().rows[0]
    filter = Filter(config, Follower(config, True, row), Recorder(config, "test", row), row)
    return Proxy(config, Handler(config, filter), filter.connections, None)


@pytest.fixture
async def served(site):
    """The server, and a way to make blocking calls on a client of it."""
    server, listener = make_server(site), socket.create_server(("127.0.0.1", 0))
    accepting = await asyncio.get_running_loop().create_server(
        lambda: Session(server), sock=listener
    )
    client = await asyncio.to_thread(Client, listener.getsockname()[1])
    yield server, client
    client.close()
    accepting.close()
    server.upstream.close()
    await asyncio.sleep(0.01)


def test_the_upstream_gets_the_same_message_however_the_session_is_cut(site, upstream):
    server = make_server(site)

    async def converse(chunks):
        ours, theirs = socket.socketpair()
        loop = asyncio.get_running_loop()
        _, session = await loop.connect_accepted_socket(lambda: Session(server), ours)
        for chunk in chunks:
            session.data_received(chunk)
            await asyncio.sleep(0)
        reader, writer = await asyncio.open_connection(sock=theirs)
        replies = await reader.read()
        writer.close()
        server.upstream.close()
        await asyncio.sleep(0)
        return re.findall(rb"(?m)^(\d\d\d) ", replies)

    @given(NASTY, st.lists(st.integers(0, 300)) | st.just(range(300)))
    def check(noise, cuts):
        wire = first_message(b"Subject: a\r\n\r\n" + noise)
        upstream.deliveries.clear()
        upstream.commands.clear()
        session = (
            b"EHLO a\r\nMAIL FROM:<a@b>\r\nRCPT TO:<c@d>\r\nDATA\r\n" + wire + b".\r\nQUIT\r\n"
        )
        assert (
            asyncio.run(converse(pieces(session, cuts))) == b"220 250 250 250 354 250 221".split()
        )
        assert [without_stamp(message) for message in upstream.messages] == [expected(wire)]
        verbs = [line[:4] for line in upstream.commands if line != b"QUIT"]
        assert verbs == [b"EHLO", b"MAIL", b"RCPT", b"DATA"]

    check()


def explode(*_, **__):
    raise RuntimeError("secret detail")


async def test_a_message_that_cannot_be_scored_is_relayed(served, site, upstream, monkeypatch):
    monkeypatch.setattr("mailfilter.service.filtering.take_excerpt", explode)
    assert (reply := await asyncio.to_thread(served[1].send, HAM)).startswith("250")
    await served[0].handler._filter._recorder.flush()
    assert [(x["id"], x["verdict"]) for x in site.json("recent")] == [(id_in(reply), "unscored")]
    assert b"X-Spam-Status: No, score=0.00" in upstream.messages[0]
    assert b"verdict=unscored" in upstream.messages[0]


async def test_messages_scored_together_get_their_own_answers_and_fail_alone(site):
    site.train()
    config = configuration.load(site.config)
    follower = Follower(config, True, Counters().rows[0])
    scorer = Scorer(follower, range(4))

    async def judge(excerpt):
        return await scorer.case(Facts(excerpt), await scorer.gather(envelope.Client()))

    excerpts = [take_excerpt(raw) for _, raw in mixed(3)]
    alone = [follower.judge.judge_files([excerpt]) for excerpt in excerpts]
    for extra in ([], ["no excerpt"]):
        asked = map(judge, [*excerpts, *extra])
        answers = await asyncio.gather(*asked, return_exceptions=True)
        assert [case.decide() for case in answers[:6]] == alone
        assert [type(answer) for answer in answers[6:]] == [AttributeError] * len(extra)


@pytest.mark.parametrize("broken", ["service.header_fields.fields", "smtp.handler.Handler.relays"])
async def test_our_own_failure_is_a_451_that_leaves_nothing_behind(served, upstream, broken):
    client = served[1]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(f"mailfilter.{broken}", explode)
        reply = await asyncio.to_thread(client.send, HAM, to=["first@example.com"])
    assert reply.startswith("451") and "secret" not in reply
    assert (await asyncio.to_thread(client.send, HAM)).startswith("250")
    assert [delivery.rcpts for delivery in upstream.deliveries] == [[b"RCPT TO:<b@example.com>"]]


@pytest.mark.parametrize("still_known", [True, False])
async def test_a_slow_client_gives_up_its_upstream_connection(
    served, upstream, monkeypatch, still_known
):
    server, client = served
    monkeypatch.setattr(transaction, "PARK_AFTER", 0)
    await asyncio.to_thread(client.begin, to=["b@example.com", "c@example.com"])
    server.connections.sweep()
    while b"QUIT" not in upstream.commands:
        await asyncio.sleep(0.01)
    if not still_known:
        upstream.script["RCPT TO:<c"] = "550 gone"
    reply = await asyncio.to_thread(client.say, stuffed(HAM)[:-2])
    assert reply[:3] == ("250" if still_known else "451")
    assert [len(delivery.rcpts) for delivery in upstream.deliveries] == [2] * still_known
