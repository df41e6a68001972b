"""Private instances of Postfix, Dovecot and PostgreSQL. They reach loopback only."""

import base64
import contextlib
import grp
import itertools
import os
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)
from harness import HOST, ROOT, free_port, listening, until


def require(present, reason):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return present


def program(name, *folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])
    return require(shutil.which(name, path=path), f"{name} is not installed")


def part(name):
    """A tree that .ci/parts has made, of programs that cannot be installed beside the others."""
    path = Path(os.environ.get("TEST_PARTS", "/var/tmp/mailfilter-parts"), name)
    require(path.exists(), f"{path} is missing; run .ci/parts")
    require_root()
    return path


def require_root():
    require(os.geteuid() == 0, "this needs root, to act as other users")


def edited(path, replacements):
    """A shipped file, with only its ports and paths changed."""
    text = (ROOT / path).read_text()
    for old, new in replacements.items():
        text = text.replace(old, str(new))
    return text


class Instance(contextlib.ExitStack):
    def __init__(self):
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mf-")))
        self.root.chmod(0o755)

    def folder(self, name, owner=None):
        path = self.root / name
        path.mkdir(parents=True)
        if owner:
            shutil.chown(path, owner)
        return path

    def launch(self, argv, ready, stop=signal.SIGTERM, **options):
        with (self.root / "out").open("ab") as out:
            self.process = process = subprocess.Popen(argv, stdout=out, stderr=out, **options)
        self.callback(process.wait)
        self.callback(process.send_signal, stop)
        until(lambda: ready() or process.poll() is not None)
        assert process.poll() is None, self.log

    @property
    def log(self):
        return "".join(p.read_text() for p in (self.root / "out", self.root / "log") if p.exists())


class PublicCopy(Instance):
    """A mailfilter command that any user can run, wherever the checkout and its Python are."""

    def __init__(self):
        require_root()
        import numpy

        python = Path(sys.executable).resolve()
        if not all(folder.stat().st_mode & 0o001 for folder in python.parents):
            python = Path("/usr/bin/python{}.{}".format(*sys.version_info))
        require(python.exists(), "no Python of this version is open to other users")
        super().__init__()
        shutil.copytree(ROOT / "mailfilter", self.root / "mailfilter")
        for name in ("numpy*", "msgspec", "yaml", "webencodings", "xxhash", "typing_extensions.py"):
            for path in Path(numpy.__file__).parent.parent.glob(name):
                (shutil.copytree if path.is_dir() else shutil.copy)(path, self.root / path.name)
        self.command = self.root / "run"
        start = f"PYTHONPATH={self.root} exec {shlex.quote(str(python))} -m mailfilter"
        self.command.write_text(f'#!/bin/sh\ncd /\n{start} "$@"\n')
        subprocess.run(["chmod", "-R", "a+rX", self.root], check=True)
        self.command.chmod(0o755)


_POSTFIX = """
compatibility_level = 3.6
queue_directory = {root}/queue
data_directory = {root}/data
maillog_file_prefixes = {root}
maillog_file = {root}/log
myhostname = postfix.example.com
inet_interfaces = 127.0.0.1
inet_protocols = ipv4
mynetworks = 127.0.0.1
mydestination =
alias_maps =
alias_database =
smtpd_peername_lookup = no
smtp_dns_support_level = disabled
smtp_tls_security_level = none
in_flow_delay = 0
default_transport = smtp:[127.0.0.1]:{sink}
relay_transport = $default_transport
local_transport = $default_transport
"""
_SERVICES = """
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
smtp unix - - n - - smtp
lmtp unix - - n - - lmtp
error unix - - n - - error
retry unix - - n - - error
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
proxymap unix - - n - - proxymap
postlog unix-dgram n - n - 1 postlogd
"""


class Postfix(Instance):
    """Whatever it accepts, bounces included, goes to the port `sink`."""

    def __init__(self, master, sink, port, main="relay_domains = example.com\n"):
        require_root()
        postfix = program("postfix")
        super().__init__()
        config = self.folder("config")
        (config / "main.cf").write_text(_POSTFIX.format(root=self.root, sink=sink) + main)
        (config / "master.cf").write_text(master + _SERVICES)
        for file in config.iterdir():
            os.utime(file, (0, 0))  # Postfix waits for a fresh file to settle
        self.folder("queue")
        self.folder("data", "postfix")
        subprocess.run([postfix, "-c", config, "check"], check=True, capture_output=True)
        asking = [program("postconf"), "-c", config, "-h", "daemon_directory"]
        daemons = subprocess.check_output(asking, text=True).strip()
        self.config = config
        self.launch([f"{daemons}/master", "-c", config], lambda: listening(port))


class OpenDKIM(Instance):
    """Signs for example.com what comes from 127.0.0.1, and checks the rest. It asks no DNS."""

    def __init__(self):
        opendkim = program("opendkim")
        super().__init__()
        key = rsa.generate_private_key(65537, 2048)
        self.key = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        public = key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
        self.record = b"v=DKIM1; k=rsa; p=" + base64.b64encode(public)
        (self.root / "key").write_bytes(self.key)
        (self.root / "dns").write_bytes(b"s._domainkey.example.org %b\n" % self.record)
        self.port = free_port()
        (self.root / "conf").write_text(
            f"Mode sv\nDomain example.com\nSelector s\nKeyFile {self.root}/key\n"
            f"RequireSafeKeys no\nTestDNSData file:{self.root}/dns\nAlwaysAddARHeader yes\n"
            f"Socket inet:{self.port}@{HOST}\n"
        )
        argv = [opendkim, "-f", "-x", self.root / "conf"]
        self.launch(argv, lambda: listening(self.port), signal.SIGKILL)


_DOVECOT = """
base_dir = {root}/run
state_dir = {root}/lib
log_path = {root}/log
listen = 127.0.0.1
protocols = imap lmtp
auth_failure_delay = 0
postmaster_address = postmaster@example.com
first_valid_uid = 1
service imap-login {{
  inet_listener imap {{
    port = 0
  }}
  inet_listener imaps {{
    port = {port}
  }}
}}
namespace inbox {{
  inbox = yes
}}
"""


_DOVECOT_VERSIONS = {
    "2.3": """
ssl_cert = <{root}/pem
ssl_key = <{root}/pem
auth_username_format = %Ln
mail_location = maildir:~/Maildir
passdb {{
  driver = passwd-file
  args = {root}/users
}}
userdb {{
  driver = passwd-file
  args = {root}/users
}}
""",
    "2.4": """
dovecot_config_version = 2.4.0
dovecot_storage_version = 2.4.0
ssl_server_cert_file = {root}/pem
ssl_server_key_file = {root}/pem
auth_username_format = %{{user | username | lower}}
mail_driver = maildir
mail_path = ~/Maildir
passdb passwd-file {{
  passwd_file_path = {root}/users
}}
userdb passwd-file {{
  passwd_file_path = {root}/users
}}
""",
}
_IN_TREE = '''tree=$1 folder=$2; shift 2
mount -t proc proc $tree/proc; mount --rbind /dev $tree/dev; mount -t tmpfs tmp $tree/tmp
mkdir -p $tree$folder; mount --bind $folder $tree$folder; exec chroot $tree "$@"'''


class Dovecot(Instance):
    """Users ann and bob, whose password is "sesame"; and full, who has no home to write in."""

    def __init__(self, pem, version="2.3"):
        require_root()
        tree = part("debian13") if version == "2.4" else program("dovecot") and None
        super().__init__()
        self.inside = (
            ["unshare", "-m", "sh", "-euc", _IN_TREE, "-", tree, self.root] if tree else []
        )
        shutil.copy(pem, self.root / "pem")
        self.port, self.user = free_port(), pwd.getpwnam("nobody")
        self._config = (_DOVECOT_VERSIONS[version] + _DOVECOT).format(
            root=self.root, port=self.port
        )
        homes = {name: self.folder(name, "nobody") for name in ("ann", "bob")}
        ids = f"{self.user.pw_uid}:{self.user.pw_gid}"
        homes["full"] = self.folder("full")
        lines = [f"{name}:{{PLAIN}}sesame:{ids}::{home}\n" for name, home in homes.items()]
        (self.root / "users").write_text("".join(lines))

    def start(self, extra=""):
        (self.root / "dovecot.conf").write_text(self._config + extra)
        argv = [*self.inside, "/usr/sbin/dovecot", "-F", "-c", self.root / "dovecot.conf"]
        self.launch(argv, lambda: listening(self.port))

    def mailbox(self, user, folder=""):
        files = (self.root / user / "Maildir" / folder).glob("[nc][eu][wr]/*")
        return [file.read_bytes() for file in files]


# An existing group stands in for "mailfilter", so that the tests add none to the machine.
GROUP = "daemon"


def group_id():
    return grp.getgrnam(GROUP).gr_gid


class Postgres(Instance):
    PASSWORD = "s3cr3t-word"

    def __init__(self):
        initdb = program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))
        self._bin = Path(initdb).resolve().parent
        super().__init__()
        self._user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
        self._data = self.folder("data", self._user.get("user"))
        self.port, self._numbers = free_port(), itertools.count()
        (self.root / "password").write_text(self.PASSWORD)
        argv = [self._bin / "initdb", "-D", self._data, "-U", "mailfilter", "-E", "UTF8", "-N"]
        argv += ["-A", "scram-sha-256", "--pwfile", self.root / "password", "--no-locale"]
        subprocess.run(argv, check=True, capture_output=True, **self._user)
        self.start()

    def start(self):
        argv = [
            self._bin / "postgres",
            "-D",
            self._data,
            "-h",
            HOST,
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        ready = [self._bin / "pg_isready", "-q", "-h", HOST, "-p", str(self.port)]
        self.launch(argv, lambda: not subprocess.call(ready), signal.SIGINT, **self._user)

    @contextlib.contextmanager
    def down(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        pid = self.process.pid
        pids = [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]
        try:
            yield _signal_all(pids, signal.SIGSTOP)
        finally:
            _signal_all(pids, signal.SIGCONT)

    def serve_tls(self, pem):
        shutil.copy(pem, own := self._data / "server.pem")
        own.chmod(0o600)
        shutil.chown(own, self._data.stat().st_uid)
        settings = "ssl = on", f"ssl_cert_file = '{own}'", f"ssl_key_file = '{own}'"
        self.execute(*(f"ALTER SYSTEM SET {x}" for x in settings), "SELECT pg_reload_conf()")
        until(
            lambda: self.execute("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")[0][0]
        )

    def url(self, database):
        return f"postgresql://mailfilter:{self.PASSWORD}@{HOST}:{self.port}/{database}"

    def execute(self, *statements, database="postgres"):
        import psycopg

        with psycopg.connect(self.url(database), autocommit=True) as connection:
            cursors = [connection.execute(statement) for statement in statements]
            return cursors[-1].fetchall() if cursors[-1].description else None

    def new_database(self):
        name = f"site{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


def _signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


class PgBouncer(Instance):
    """In transaction mode, with fewer connections to the server than we have to it."""

    def __init__(self, postgres):
        argv = [program("pgbouncer"), *["-u", "postgres"] * (os.geteuid() == 0)]
        super().__init__()
        self.port = free_port()
        (self.root / "users").write_text(f'"mailfilter" "{postgres.PASSWORD}"\n')
        (self.root / "ini").write_text(
            f"[databases]\n* = host={HOST} port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = scram-sha-256\nauth_file = {self.root}/users\n"
            "pool_mode = transaction\ndefault_pool_size = 3\nserver_round_robin = 1\n"
        )
        self.launch([*argv, self.root / "ini"], lambda: listening(self.port))
