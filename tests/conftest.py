import itertools
import json
import os
from typing import NamedTuple

import mail
import pytest
import trustme
import yaml
from harness import Daemon, Upstream
from hypothesis import HealthCheck, settings
from programs import Postgres

from mailfilter import cli

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the soak tests at full size")


class Output(NamedTuple):
    status: int
    out: str
    err: str


class Site:
    """A state folder and a config, with the commands and daemons that use them."""

    def __init__(self, folder, capsys, upstream):
        folder.mkdir(exist_ok=True)
        self.folder, self.upstream, self._capsys = folder, upstream, capsys
        self.state, self.config = folder / "state", folder / "mailfilter.yaml"
        self.settings = {
            "listen": "127.0.0.1:0",
            "upstream": upstream.url,
            "state": str(self.state),
            "dns_servers": False,
            "self_learning": False,  # it would move scores at moments that a test cannot know
        }
        self.daemons, self._numbers = [], itertools.count()
        self.configure()

    def configure(self, **settings):
        self.settings |= settings
        self.config.write_text(yaml.safe_dump(self.settings))

    def path(self, suffix=""):
        return self.folder / f"{next(self._numbers)}{suffix}"

    def file(self, content, suffix=""):
        path = self.path(suffix)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def attempt(self, *argv):
        self._capsys.readouterr()
        try:
            status = cli.run(["--config", str(self.config), *map(str, argv)])
        except SystemExit as exit:
            status = exit.code
        return Output(status, *self._capsys.readouterr())

    def run(self, *argv):
        status, out, err = self.attempt(*argv)
        assert status == 0, err
        return out

    def error(self, *argv):
        status, _, err = self.attempt(*argv)
        assert status != 0
        return err

    def json(self, *argv):
        return [json.loads(line) for line in self.run(*argv, "--json").splitlines()]

    def learn(self, label, some, *options):
        return self.json("learn", label, mail.mbox(self.path(), some), *options)[0]

    def train(self, count=40, **options):
        self.run("learn", "--index", mail.index(self.path(), mail.mixed(count, **options)))

    def classify(self, *some):
        return self.json("classify", mail.mbox(self.path(), some))

    def scores(self):
        """Of some messages that are never taught."""
        return [row["score"] for row in self.classify(*_PROBES)]

    def lessons(self):
        return self.json("status")[0]["lessons"]

    def serve(self, *argv, **settings):
        self.configure(**settings)
        return self.start("--config", self.config, "serve", *argv)

    def start(self, *argv, **options):
        self.daemons.append(Daemon(self.path(".log"), *argv, wait=False, **options))
        self.daemons[-1].wait()
        return self.daemons[-1]


_PROBES = [raw for _, raw in mail.mixed(10, start=8000, stray=30)]


@pytest.fixture(autouse=True)
def _no_real_site(monkeypatch):
    for name in list(os.environ):
        if name.startswith("MAILFILTER_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MAILFILTER_CONFIG", "")
    monkeypatch.setenv(
        "MAIL_CONFIG", "/nonexistent"
    )  # or `doctor` would read the machine's Postfix


@pytest.fixture
def upstream():
    server = Upstream()
    yield server
    server.stop()


@pytest.fixture
def new_site(tmp_path, capsys, upstream):
    sites = []

    def make(**settings):
        sites.append(Site(tmp_path / f"site{len(sites)}", capsys, upstream))
        sites[-1].configure(**settings)
        return sites[-1]

    yield make
    for daemon in (daemon for site in sites for daemon in site.daemons):
        daemon.kill()
        assert "Traceback" not in daemon.log


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def any_site(request, new_site):
    """The same test on both databases."""
    if request.param == "sqlite":
        return new_site()
    return new_site(store=request.getfixturevalue("postgres").new_database())


@pytest.fixture
def tls(tmp_path):
    """An authority, with its own certificate and one for localhost in files."""
    authority = trustme.CA()
    authority.ca_file, authority.pem = tmp_path / "ca.pem", tmp_path / "localhost.pem"
    authority.cert_pem.write_to_path(authority.ca_file)
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(authority.pem)
    return authority
