"""Who may see and change what in the console, and how it runs beside the mail."""

import os
import re
import signal
import ssl
import time
from urllib.parse import urlsplit
from urllib.request import urlopen

import mail
import pytest
from harness import HOST, free_port, listening, until
from web import ANN, BOB, CLEO, Company, Visitor

from mailfilter import config
from mailfilter.service import access
from mailfilter.service.site import Site
from mailfilter.web.routes import ROUTES


def facts(company):
    site = company.site
    return company.held(), site.lessons(), site.json("senders"), len(site.upstream.deliveries)


def test_no_route_serves_a_stranger_or_another_user_or_takes_a_forged_form(any_site):
    company = Company(any_site)
    secret = company.receive("spam", ANN, subject="private matter")
    any_site.run("allow", "friend.example", "--user", ANN)
    stranger, bob, admin = Visitor(company.port), company.visitor(BOB), company.visitor()
    guesser = Visitor(company.port, Cookie=f"mailfilter={company.link().rpartition('/')[2]}")
    fields = {"id": secret, "action": "release", "label": "ham", "to": ANN, "owner": ANN}
    fields |= {"sender": "friend.example", "list": "allow", "remove": "1", "for": ANN}
    before = facts(company)
    for method, path, open_to, _ in ROUTES:
        path = path.format(id=secret, link="guessed")
        for nobody in (stranger, guesser):
            assert nobody.ask(method, path, fields).status == (404 if open_to == "anyone" else 401)
        if method == "POST" and open_to != "anyone":
            assert admin.ask(method, path, fields).status == 403
            assert admin.ask(method, path, fields | {"token": bob.token}).status == 403
            own = fields | {"token": admin.token}
            assert admin.ask(method, path, own, Origin="https://other.example").status == 403
        if path != "/sign-out":
            for given in (fields, fields | {"id": ""}):
                answer = bob.ask(method, path, given | {"token": bob.token})
                assert answer.status == 403 if open_to == "administrator" else answer.status < 500
                assert not re.search(f"private matter|{ANN}|>friend.example<", answer.text)
    assert facts(company) == before
    assert bob.get(f"/messages/{secret}").status == 404
    assert "private matter" in company.visitor(ANN).get(f"/messages/{secret}").text


def test_a_shared_message_is_each_recipients_own(any_site, upstream):
    company = Company(any_site)
    shared = company.receive("spam", BOB, "Ann+shop@example.com", CLEO)
    company.receive("spam", "anna@example.com", "ann@example.net")
    ann, bob = company.visitor(ANN), company.visitor(BOB)
    assert ann.ids("/held") == ann.ids("/messages") == [shared]
    for path in ("/held", "/messages", f"/messages/{shared}"):
        assert not re.search("bob|cleo", ann.get(path).text)
    assert ann.ids("/messages", to="nobody") == [shared]  # or it could probe for the others

    assert ann.post("/held", id=shared, action="release").status == 303
    assert ann.post("/held", id=shared, action="release").status == 404
    assert [x.rcpts for x in upstream.deliveries] == [[b"RCPT TO:<Ann+shop@example.com>"]]
    assert bob.post("/held", id=shared, action="delete").status == 303
    assert company.held()[shared] == [CLEO]
    log = company.visitor().get("/activity").text
    assert re.search(f"Released {shared}<[^>]*>by {ANN}", log)
    assert re.search(f"Deleted {shared}<[^>]*>by {BOB}", log)


def test_links_survive_scanners_expire_and_can_be_revoked(any_site):
    company = Company(any_site)
    path, scanner = urlsplit(link := company.link(ANN)).path, Visitor(company.port)
    for method in ("GET", "HEAD", "GET"):
        answer = scanner.ask(method, path)
        assert answer.status == 200 and "Set-Cookie" not in answer.headers
    assert scanner.ask("POST", path, Origin="https://other.example").status == 403
    ann, bob, admin = Visitor(company.port), company.visitor(BOB), company.visitor()
    assert "HttpOnly" in ann.sign_in(link).headers["Set-Cookie"]
    assert "revoked 2 " in any_site.run("sign-in", ANN, "--revoke")
    assert [x.get("/held").status for x in (ann, bob)] == [401, 200]
    assert scanner.get(path).status == 404
    admin.post("/activity", owner=BOB)
    admin.post("/sign-out")
    assert [x.get("/held").status for x in (bob, admin)] == [401, 401]

    brief = access.link(Site(config.load(any_site.config)), ANN, 0.01)
    time.sleep(0.02)
    assert scanner.post(urlsplit(brief).path).status == 404


def test_search_and_pages(any_site):
    company = Company(any_site)
    wanted = company.receive("ham", ANN, subject="Straße 100%", author="Jo Doe <jo@shop.example>")
    with_spam = company.receive("spam", BOB)
    client = company.daemon.client()
    for raw in mail.messages("ham", 60, 900):
        client.send(raw)
    admin = company.visitor()
    until(lambda: len(any_site.json("recent", "--limit", 0)) == 62)
    for search in (
        {"from": "jo doe"},
        {"from": "<jo@shop.example>"},
        {"subject": "STRASSE 100%"},
        {"to": "ann"},
    ):
        assert admin.ids("/messages", **search) == [wanted]
    assert admin.ids(
        "/messages", verdict="spam", since=time.strftime("%F", time.localtime(time.time() - 3600))
    ) == [with_spam]
    assert "Nothing matches" in admin.get("/messages", until="2001-01-01").text
    assert admin.get("/messages", id=wanted.lower()).headers["Location"] == f"/messages/{wanted}"
    first = admin.get("/messages", to="example")
    rest = admin.ids(re.search(r'rel="next" href="([^"]*)', first.text)[1].replace("&amp;", "&"))
    assert len(rest) == 12 and len({*admin.ids("/messages"), *rest}) == 62


def test_bad_input_is_named(site):
    admin = Company(site).visitor()
    for path, fields, said in [
        ("/messages", {"since": "soon"}, "not a date"),
        ("/messages", {"until": "9999-12-31"}, "not a date"),
        ("/messages", {"verdict": "\0odd"}, "choose from"),
        ("/messages/nonsense", {}, "not an id"),
        ("/lessons", {"below": "-1"}, "not a number"),
        ("/lessons/undo", {"number": "99999"}, "no lesson"),
        ("/thresholds", {"tag_above": "nan"}, "a score"),
    ]:
        answer = admin.get(path, **fields)
        assert answer.status == 400 and said in answer.text
    assert "is no sender" in admin.post("/senders", sender="*", list="block").text
    assert admin.ask("POST", "/senders", **{"Content-Length": "99999999"}).status == 413
    assert admin.get("/nowhere").status == 404


def test_behind_a_proxy_under_a_path(site):
    company = Company(site, web_url="https://mail.example.com/filter/")
    link, forwarded = company.link(), {"X-Forwarded-For": "192.0.2.1"}
    assert link.startswith("https://mail.example.com/filter/sign-in/")
    admin = Visitor(
        company.port, Host="mail.example.com", Origin="https://mail.example.com", **forwarded
    )
    answer = admin.sign_in(link)
    assert answer.headers["Location"] == "/filter/"
    assert re.search("Path=/filter;.*Secure", answer.headers["Set-Cookie"])
    for prefix in ("/filter", ""):  # the proxy may pass the path on, or not
        targets = re.findall(r'(?:href|src|action)="(/[^"]*)', admin.get(f"{prefix}/lessons").text)
        assert targets and all(x.startswith("/filter/") for x in targets)
        assert admin.get(f"{prefix}/static/console.css").status == 200
    assert admin.ask("GET", "/", **{"X-Forwarded-Proto": "http"}).status == 403
    assert admin.ask("GET", "/", Host="rebound.example").status == 421


def test_no_session_is_served_in_the_clear(site, tls):
    admin = Company(site).visitor()
    assert admin.ask("GET", "/", **{"X-Forwarded-For": "192.0.2.1"}).status == 403
    assert "in the clear" in site.error("serve", "--web", "0.0.0.0:0")
    site.configure(web_url="http://mail.example.com")
    assert "use https" in site.error("serve")
    # A name is not taken for loopback, so this is served as if to a network.
    port = free_port()
    site.serve(
        web=f"127.1:{port}", web_url=f"https://localhost:{port}", tls_certificate=str(tls.pem)
    )
    context = ssl.create_default_context(cafile=tls.ca_file)
    with urlopen(site.run("sign-in").strip(), context=context, timeout=60) as answer:
        assert b"administrator" in answer.read()


def test_a_stopped_or_killed_console_holds_up_no_mail_and_comes_back(site):
    company = Company(site)
    admin, daemon = company.visitor(), company.daemon
    console = daemon.workers[-1]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        os.kill(console, number)
        assert daemon.send(mail.message("ham", number)).startswith("250")
    assert admin.get("/messages").status == 200
    assert "the console has ended" in daemon.log

    site.configure(quarantine_above=0.75)
    daemon.reload()
    until(lambda: len(daemon.workers) == 2 and "now 0.75" in admin.get("/thresholds").text)
    assert daemon.stop() == 0 and not listening(company.port)


@pytest.mark.parametrize("trial", [True, False])
def test_only_a_trial_prints_a_link_and_the_console_ends_with_the_daemon(site, trial):
    argv = ["--config", "" if trial else site.config, "--state", site.state, "serve"]
    daemon = site.start(*argv, "--listen", f"{HOST}:0", "--web", f"{HOST}:0")
    assert Visitor(daemon.ports["web"]).get("/").status == 401
    assert ("/sign-in/" in daemon.log) == trial
    assert f":{daemon.ports['web']}/sign-in/" in site.run("sign-in")
    daemon.process.kill()
    until(lambda: not listening(daemon.ports["web"]))


def test_recent_mail_does_not_call_a_released_message_held(site):
    company = Company(site)
    held, ann = company.receive("spam", ANN, BOB), company.visitor(ANN)
    assert "no longer held" not in ann.get("/messages").text
    ann.post("/held", action="release", id=held)
    assert "no longer held" in ann.get("/messages").text
    assert "no longer held" not in company.visitor(BOB).get("/messages").text
