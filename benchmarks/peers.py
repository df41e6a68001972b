"""Other filters, from Debian's packages, set up in a scratch folder with no network tests."""

import contextlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"


def run(*argv, data=b"", ok=(0,)):
    done = subprocess.run(list(map(str, argv)), input=data, capture_output=True)
    if done.returncode not in ok:
        raise RuntimeError(f"{argv[0]} failed: {done.stderr[-500:]!r}")
    return done.stdout


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def family(pid):
    """A process and its descendants."""
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return [pid, *(member for child in children for member in family(child))]


def cpu_seconds(pids):
    """Of these processes, their descendants, and those that have ended."""
    total = 0.0
    for member in (member for pid in pids for member in family(pid)):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            total += sum(map(int, fields[13:15])) / os.sysconf("SC_CLK_TCK")
            for thread in Path(f"/proc/{member}/task").glob("*/schedstat"):
                total += int(thread.read_text().split()[0]) / 1e9
    return total


def megabytes(pids, kind="Rss", command=b""):
    """Resident memory, summed over the processes that have this in their command line.

    Pss counts a page that they share only once.
    """
    folders = [Path(f"/proc/{member}") for pid in pids for member in family(pid)]
    chosen = [x for x in folders if command in (x / "cmdline").read_bytes()]
    texts = [(x / "smaps_rollup").read_text() for x in chosen]
    return sum(int(kib) for text in texts for kib in re.findall(rf"\n{kind}:\s+(\d+)", text)) / 1024


class Lab(contextlib.ExitStack):
    """A scratch folder and the daemons started in it."""

    def __init__(self):
        super().__init__()
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="mailfilter-")))
        self.root.chmod(0o755)

    def folder(self, owner=None):
        path = Path(tempfile.mkdtemp(dir=self.root))
        path.chmod(0o755)
        if owner:
            shutil.chown(path, owner)
        return path

    def start(self, *argv, port):
        log = self.folder() / "log"
        with log.open("wb") as out:
            process = subprocess.Popen(list(map(str, argv)), stdout=out, stderr=out)
        self.callback(process.wait)
        self.callback(process.terminate)
        for _ in range(12000):
            with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
                return process.pid
            if process.poll() is not None:
                break
            time.sleep(0.01)
        raise RuntimeError(f"{argv[0]} did not start: {log.read_text()[-1000:]}")


class Peer:
    def train(self, mail):
        for lesson in mail:
            self.learn(*lesson)

    def deliver(self, raw):
        return self.score(raw)


class Bogofilter(Peer):
    program, threshold, unsure = "bogofilter", 0.99, 0.45

    def __init__(self, lab):
        self.folder = lab.folder()
        self.argv = ["bogofilter", "-C", "-d", self.folder]

    def score(self, raw):
        trained = (self.folder / "wordlist.db").exists()
        return float(run(*self.argv, "-TT", data=raw, ok=(0, 1, 2))) if trained else 0.52

    def learn(self, raw, spam):
        run(*self.argv, "-s" if spam else "-n", data=raw)


class Crm114(Peer):
    """OSBF, its most accurate classifier, trained when it is within 20 of an error."""

    program, threshold, unsure = "crm", 0.0, -20.0

    def __init__(self, lab):
        folder = lab.folder()
        self.files = [folder / "ham.css", folder / "spam.css"]
        for file in self.files:
            self._run(f"learn <osbf unique microgroom> ({file})", b"nothing")

    def score(self, raw):
        call = f"classify <osbf unique microgroom> ({self.files[1]} | {self.files[0]}) (:r:)"
        answer = self._run(f"isolate (:r:); {{ {call} }}; output /:*:r:/", raw)
        return float(re.search(rb"pR:\s*(\S+)", answer)[1])

    def learn(self, raw, spam):
        if self.score(raw) * (1 if spam else -1) < 20:
            self._run(f"learn <osbf unique microgroom> ({self.files[spam]})", raw)

    def _run(self, script, raw):
        return run("crm", f"-{{ {script} }}", data=raw[:16000])


class Rspamd(Peer):
    """Its Bayes classifier alone, with Redis and a worker each for HTTP and milter. Needs root."""

    program, threshold, unsure = "rspamd", 0.55, 0.45

    def __init__(self, lab):
        redis, self.port, self.control, self.milter = (free_port() for _ in range(4))
        argv = ["redis-server", "--bind", HOST, "--port", redis, "--save", ""]
        self.pids = [lab.start(*argv, "--dir", lab.folder(), port=redis)]
        home = lab.folder("_rspamd")
        (home / "local.d").mkdir()
        (home / "local.d/classifier-bayes.conf").write_text(
            f'servers = "{HOST}:{redis}"; min_learns = 1; timeout = 30s;'
        )
        # The stock symbols round the probability, so one of ours passes it on whole.
        (home / "exact.lua").write_text(
            "rspamd_config:register_symbol{name='P', type='postfilter', score=0,\n"
            "callback=function(task)\n"
            "  local p = task:get_mempool():get_variable('bayes_prob', 'double')\n"
            "  task:insert_result('P', 1, string.format('%.17g', p or 0.5)) end}"
        )
        tld = re.search(r'url_tld = "(.*)"', Path("/etc/rspamd/options.inc").read_text())
        stock = [f'.include "$CONFDIR/{n}.conf"' for n in ("metrics", "actions", "statistic")]
        (home / "rspamd.conf").write_text(
            "\n".join(stock)
            + f"""
            lua = "{home}/exact.lua";
            options {{
              filters = ""; explicit_modules = []; pidfile = "{home}/pid"; tempdir = "{home}";
              url_tld = "{tld[1]}"; task_timeout = 60s;
              dns {{ nameserver = ["{HOST}:{free_port()}"]; }}
            }}
            logging {{ type = "file"; filename = "{home}/log";
              .include "$CONFDIR/logging.inc"
            }}
            worker "normal" {{ bind_socket = "{HOST}:{self.port}"; count = 1; }}
            worker "rspamd_proxy" {{
              bind_socket = "{HOST}:{self.milter}"; count = 1; milter = yes;
              upstream "local" {{ default = yes; self_scan = yes; }}
            }}
            worker "controller" {{ bind_socket = "{HOST}:{self.control}"; secure_ip = "{HOST}"; }}
            """
        )
        places = [f"--var={name}={home}" for name in ("LOCAL_CONFDIR", "DBDIR", "RUNDIR", "LOGDIR")]
        argv = ["rspamd", "-f", "-u", "_rspamd", "-g", "_rspamd", "-c", home / "rspamd.conf"]
        self.pids.append(lab.start(*argv, *places, port=self.control))

    def score(self, raw):
        answer = json.loads(self._post(self.port, "/checkv2", raw), strict=False)
        return float(answer["symbols"]["P"]["options"][0])

    def learn(self, raw, spam):
        self._post(self.control, "/learnspam" if spam else "/learnham", raw)

    def _post(self, port, path, raw):
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=120)) as client:
            client.request("POST", path, raw)
            return client.getresponse().read().decode(errors="replace")


def start_sink(lab):
    """Postfix's smtp-sink, which takes mail and drops it."""
    port, user = free_port(), ["-u", "nobody"] * (os.geteuid() == 0)
    lab.start("/usr/sbin/smtp-sink", *user, f"{HOST}:{port}", 256, port=port)
    return port


class Spamd:
    """SpamAssassin with Debian's defaults: Bayes and the local rules. Needs root."""

    program = "spamd"

    def __init__(self, lab, mail):
        home, self.port = lab.folder(), free_port()
        settings = f"bayes_path {home}/bayes", "dns_available no", "bayes_auto_learn 0"
        for label in ("ham", "spam"):
            folder = lab.folder()
            for number, (raw, spam) in enumerate(mail):
                if spam == (label == "spam"):
                    (folder / str(number)).write_bytes(raw)
            run("sa-learn", "--local", "--dbpath", home / "bayes", f"--{label}", folder)
        run("chown", "-R", "nobody", home)
        argv = ["spamd", "--local", "--nouser-config", "--username=nobody", "--syslog=stderr"]
        argv += [f"--listen={HOST}:{self.port}", *(f"--cf={line}" for line in settings)]
        self.pids = [lab.start(*argv, port=self.port)]


class Postfix:
    """Shows mail to a milter and then discards it. Needs root."""

    program = "postfix"

    def __init__(self, lab, milter):
        home, self.port = lab.folder(), free_port()
        (home / "main.cf").write_text(
            f"compatibility_level = 3.6\nqueue_directory = {lab.folder()}\n"
            f"data_directory = {lab.folder('postfix')}\nmaillog_file_prefixes = {home}\n"
            f"maillog_file = {home}/log\nmyhostname = mx.example.com\nmynetworks = {HOST}\n"
            "inet_protocols = ipv4\nalias_maps =\nsmtpd_peername_lookup = no\nin_flow_delay = 0\n"
            f"smtpd_milters = inet:{HOST}:{milter}\ndefault_transport = discard\n"
            "message_size_limit = 0\nmailbox_size_limit = 0\n"
        )
        services = "rewrite:trivial-rewrite cleanup qmgr discard anvil proxymap bounce trace:bounce"
        (home / "master.cf").write_text(
            f"{HOST}:{self.port} inet n - n - - smtpd\npostlog unix-dgram n - n - 1 postlogd\n"
            + "".join(
                f"{name} unix {'n' if name in ('cleanup', 'qmgr') else '-'} - n - "
                f"{1 if name in ('qmgr', 'anvil') else 0} {program or name}\n"
                for name, _, program in (service.partition(":") for service in services.split())
            )
        )
        for file in home.iterdir():
            os.utime(file, (0, 0))  # Postfix waits for a fresh file to settle
        run("postfix", "-c", home, "check")
        lab.start("/usr/lib/postfix/sbin/master", "-c", home, port=self.port)


def installed(*peers):
    allowed = peers if os.geteuid() == 0 else [p for p in peers if p in (Bogofilter, Crm114)]
    usable = [peer for peer in allowed if shutil.which(peer.program)]
    for peer in set(peers) - set(usable):
        print(f"(left out: {peer.program} is not installed, or needs root)")
    return usable
