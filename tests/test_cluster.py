"""Several nodes on one PostgreSQL database."""

import re
from itertools import pairwise

import mail
import pytest
from harness import id_in, until
from mail import HAM, SPAM
from programs import PgBouncer, Postgres

from mailfilter.store import schema


@pytest.fixture
def nodes(new_site, postgres):
    url = postgres.new_database()
    sites = [new_site(store=url, hostname=name) for name in ("one", "two")]
    sites[0].train()
    return sites


def verdict(daemon, upstream, raw):
    assert daemon.send(raw).startswith("250")
    return re.search(rb"verdict=(\w+)", upstream.messages[-1])[1].decode()


def test_an_id_and_a_lesson_from_one_node_hold_on_the_other(nodes, upstream):
    one, two = nodes
    daemons = [site.serve() for site in nodes]
    two.run("learn", "ham", "--id", id_in(daemons[0].send(SPAM)))
    until(lambda: verdict(daemons[0], upstream, SPAM) == "ham")
    assert one.scores() == two.scores()
    until(lambda: [node["lag"] for node in one.json("status")[0]["nodes"]] == [0, 0])
    daemons[1].kill()
    one.learn("ham", [HAM])
    until(lambda: [node["lag"] for node in one.json("status")[0]["nodes"]] == [0, 1])


def test_with_the_database_down_filtering_goes_on_across_a_restart(nodes, upstream, postgres):
    one, two = nodes
    daemon = two.serve(quarantine_above=100)
    one.learn("spam", [HAM])
    until(lambda: verdict(daemon, upstream, HAM) == "spam")
    with postgres.down():
        assert verdict(daemon, upstream, SPAM) == "spam"
        daemon.stop()
        daemon = two.serve()
        assert verdict(daemon, upstream, HAM) == "spam"
        assert daemon.send(mail.SURE_SPAM).startswith("452")
        status, _, complaint = two.attempt("learn", "ham", two.file(HAM))
        assert status == 75 and "cannot use postgresql://127.0.0.1" in complaint
        assert two.classify(HAM)[0]["verdict"] == "spam"
        during = id_in(daemon.send(SPAM))
    one.learn("ham", [HAM])
    until(lambda: verdict(daemon, upstream, HAM) == "ham")
    until(lambda: during in one.run("recent", "--limit", 0))
    assert postgres.PASSWORD not in daemon.log + complaint + one.run("status")


@pytest.mark.parametrize("lessons_since", [0, 1, 3])
def test_a_database_restored_to_an_earlier_state_is_noticed(
    nodes, upstream, postgres, lessons_since
):
    one, two = nodes
    name = one.settings["store"].rpartition("/")[2]
    tables = list(schema.PARTS["ledger"])
    postgres.execute(*(f"CREATE TABLE old_{t} AS TABLE {t}" for t in tables), database=name)
    one.learn("spam", [HAM])
    assert two.classify(HAM)[0]["verdict"] == "spam"
    daemon = two.serve()
    undo = "".join(f"DELETE FROM {t}; INSERT INTO {t} TABLE old_{t};" for t in tables)
    postgres.execute(undo, database=name)
    for raw in mail.messages("spam", lessons_since, start=100):
        one.learn("spam", [raw])
    until(lambda: verdict(daemon, upstream, HAM) == "ham")
    assert one.scores() == two.scores()


def test_a_site_moves_to_postgresql_and_back(new_site, postgres):
    sites = [new_site(), new_site(store=postgres.new_database()), new_site()]
    sites[0].train()
    before = sites[0].scores()
    sites[0].learn("ham", [SPAM], "--source", "oops")
    daemon = sites[0].serve(quarantine_above=100)
    daemon.send(mail.SURE_SPAM)
    daemon.stop()
    for source, target in pairwise(sites):
        source.run("backup", source.folder / "all.db")
        target.run("restore", source.folder / "all.db")
        assert target.scores() == source.scores()
        for command in (["lessons"], ["recent"], ["quarantine", "list"]):
            assert target.json(*command) == source.json(*command) != []
    sites[2].run("forget", "--source", "oops", "--yes")
    assert sites[2].scores() == before


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://mailfilter:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://mailfilter:a@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://mailfilter:1/hunter2@127.0.0.1:{port}/postgres",
        "postgresql://mailfilter:%hunter2@127.0.0.1:{port}/postgres",
        "postgresql://mailfilter:hunter2?x@127.0.0.1:{port}/postgres",
        "postgresql://127.0.0.1:{port}/postgres?password=hunter2",
        "postgres:/mailfilter:hunter2@127.0.0.1",
    ],
)
def test_no_password_reaches_an_error(site, postgres, monkeypatch, url):
    monkeypatch.setenv("MAILFILTER_STORE", url.format(port=postgres.port))
    for command in ("status", "doctor"):
        status, out, err = site.attempt(command)
        assert status and "hunter2" not in out + err


def test_a_node_that_starts_without_the_lists_refuses_no_mail_by_its_score(nodes, postgres):
    nodes[0].run("allow", "friend@example.net")
    with postgres.down():
        daemon = nodes[0].serve(reject_above=0.25)
        assert daemon.send(SPAM, sender="friend@example.net").startswith("250")
        assert daemon.send(mail.SURE_SPAM).startswith("550") and "sender lists" in daemon.log
    until(lambda: daemon.send(SPAM).startswith("550"))
    assert daemon.send(SPAM, sender="friend@example.net").startswith("250")


def test_a_frozen_database_defers_what_would_be_held_and_lets_ham_through(new_site, postgres):
    site = new_site(store=postgres.new_database())
    site.train()
    daemon = site.serve(quarantine_above=0.25, limits={"store_timeout": 2})
    first = id_in(daemon.send(SPAM))
    with postgres.frozen():
        assert [daemon.send(raw)[:3] for raw in (SPAM, SPAM, HAM)] == ["452", "452", "250"]
    assert "the store has not answered" in daemon.log
    last = id_in(until(lambda: (reply := daemon.send(SPAM)).startswith("250") and reply))
    assert [x["id"] for x in site.json("quarantine", "list")] == [first, last]


def test_a_frozen_database_is_logged_and_holds_up_no_command_or_stop(new_site, postgres):
    site = new_site(store=postgres.new_database() + "?connect_timeout=2")
    site.train()
    daemon = site.serve(limits={"store_timeout": 0.5})
    with postgres.frozen():
        assert daemon.send(HAM).startswith("250")
        until(lambda: "it has not answered for 2 seconds; filtering goes on" in daemon.log)
        assert site.attempt("status").status == 75
        assert daemon.stop() == 0


def test_everything_works_through_pgbouncer_in_transaction_mode(new_site, postgres, upstream):
    with PgBouncer(postgres) as pooler:
        site = new_site(store=postgres.new_database().replace(str(postgres.port), str(pooler.port)))
        site.train()
        daemon = site.serve("--workers", 2, quarantine_above=0.25)
        for number in range(10):
            held = id_in(daemon.send(mail.message("spam", 100 + number)))
            site.learn("ham", [mail.message("ham", 100 + number)])
        site.run("quarantine", "release", held)
        site.run("backup", backup := site.path(".db"))
        for argv in (
            ["rebuild"],
            ["restore", backup, "--yes"],
            ["erase", "b@example.com", "--yes"],
        ):
            site.run(*argv)
        assert daemon.stop() == 0 and "warning" not in daemon.log.replace(
            "warning: the store was restored", ""
        )


def test_a_node_starts_while_the_database_behind_a_pooler_is_frozen(new_site, postgres, upstream):
    with PgBouncer(postgres) as pooler:
        url = postgres.new_database().replace(str(postgres.port), str(pooler.port))
        site = new_site(store=f"{url}?connect_timeout=2")
        site.learn("ham", [HAM])
        site.serve().stop()
        site.train()
        site.serve().stop()  # its snapshot now has what was taught while it was down
        with postgres.frozen():
            daemon = site.serve()
            assert verdict(daemon, upstream, SPAM) == "spam"
        assert "it has not answered for 2 seconds" in daemon.log


def test_verify_full_trusts_the_systems_authorities_or_the_one_named(new_site, tls, monkeypatch):
    with Postgres() as server:
        server.serve_tls(tls.pem)
        url = server.new_database() + "?sslmode=verify-full"
        assert "sslrootcert=FILE" in new_site(store=url).error("status")
        new_site(store=f"{url}&sslrootcert={tls.ca_file}").run("status")
        monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca_file))
        for ending in ("", "&sslrootcert=system"):
            new_site(store=url + ending).run("status")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_in_utf_8(new_site, postgres, encoding):
    name = encoding.lower()
    postgres.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
    site = new_site(store=postgres.url(name))
    site.train()
    site.learn("ham", [mail.message("ham", 99, "Привет, как дела")], "--source", "jörg")
    site.run("rebuild")
    assert site.json("lessons", "--source", "jörg")[0]["subject"] == "Привет, как дела"
    for source in ("Счёт 🙂", "a&#246;b"):
        site.learn("ham", [mail.message("ham", len(source) + 100)], "--source", source)
    site.learn("spam", [mail.message("spam", 99)], "--user", "michał@example.com")
    site.run("backup", backup := site.path(".db"))
    site.run("restore", backup, "--yes")
    for source in ("Счёт 🙂", "a&#246;b"):
        assert [x["source"] for x in site.json("lessons", "--source", source)] == [source]
    site.run("erase", "michał@example.com", "--yes")
    assert site.lessons() == {"ham": 43, "spam": 40}
