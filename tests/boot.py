"""The installed units under a real systemd. `make boot` runs this as a service in a container."""

import json
import re
import smtplib
import subprocess
import time
import urllib.request
from pathlib import Path

CONFIG = Path("/etc/mailfilter/mailfilter.yaml")
SETTINGS = {
    "listen": "127.0.0.1:25",
    "upstream": "smtp://127.0.0.1:2526",
    "web": "127.0.0.1:10080",
    "metrics": "127.0.0.1:9725",
    "dns_servers": False,
    "quarantine_above": 100,
}
GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor())


def run(command, fails=False):
    done = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert bool(done.returncode) == fails, f"{command}: {done.stdout}{done.stderr}"
    return done.stdout


def configure(**changes):
    CONFIG.write_text(json.dumps(SETTINGS | changes))


def send(text, port=25):
    with smtplib.SMTP("127.0.0.1", port, "client.example", 30) as client:
        client.sendmail("a@example.org", ["ann@example.com"], text.encode())


def fetch(url, data=None):
    return browser.open(url, data, 30).read().decode()


def until(condition):
    for _ in range(300):
        if condition():
            return
        time.sleep(0.1)
    raise TimeoutError


def delivered():
    return [path.read_text() for path in Path("/tmp/sink").iterdir()]


def starts_on_port_25_and_filters():
    run("install -d -o nobody /tmp/sink")
    subprocess.Popen("smtp-sink -u nobody -d /tmp/sink/ 127.0.0.1:2526 10".split())
    configure()
    run("systemctl start mailfilter")
    for label in ("ham", "spam"):
        run(f"mailfilter learn {label} /src/examples/{label}.mbox")
    send(Path("/src/examples/prize.eml").read_text())
    assert "X-Spam-Flag: YES" in delivered()[0] and fetch("http://127.0.0.1:9725/health") == "ok\n"
    run("mailfilter doctor")


def reads_a_heavy_page_in_the_sandbox():
    send(f"Content-Type: text/html\n\n<p hidden>padding</p>{'<i></i>' * 3000}pitch {GTUBE}")
    held = json.loads(run("mailfilter quarantine list --json"))["id"]
    text = json.loads(run(f"mailfilter quarantine show {held} --json"))["text"]
    assert "pitch" in text and "padding" not in text


def sends_a_digest_and_releases_in_the_console():
    run("systemctl start mailfilter-digest")
    fetch(run("mailfilter sign-in").strip(), b"")
    page = fetch(url := "http://127.0.0.1:10080/held")
    form = dict(re.findall(r'name="(token|id)" value="(\w+)"', page))
    fetch(url, f"token={form['token']}&id={form['id']}&action=release".encode())
    assert all(any(x in raw for raw in delivered()) for x in ("held as spam", "reason=released"))


def backs_up():
    run("systemctl start mailfilter-backup")
    assert "restored" in run("mailfilter restore /var/backups/mailfilter/*.db --yes")


def reloads_or_says_why_not():
    configure(listen="127.0.0.1:2525")
    run("systemctl reload mailfilter", fails=True)
    until(lambda: "needs `systemctl restart" in run("journalctl -u mailfilter"))
    configure(subject_tag="[SPAM]")
    run("systemctl reload mailfilter")
    send(Path("/src/examples/prize.eml").read_text())
    assert any("Subject: [SPAM]" in raw for raw in delivered())


def comes_back_after_a_kill():
    run("systemctl kill --signal=KILL mailfilter")
    show = "systemctl show mailfilter -p NRestarts -p SubState"
    until(lambda: {"NRestarts=1", "SubState=running"} == set(run(show).split()))
    send("Subject: again\n\nhello")


def is_started_by_its_socket():
    run("systemctl stop mailfilter && systemctl start mailfilter.socket")
    send("Subject: activated\n\nhello", 10025)


def stops_cleanly():
    run("systemctl stop mailfilter.socket mailfilter")
    assert run("systemctl show mailfilter -p Result") == "Result=success\n"
    assert not re.search("Traceback|error: (?!listen)", run("journalctl -u 'mailfilter*'"))
    run("mailfilter doctor", fails=True)


try:
    for step in (
        starts_on_port_25_and_filters,
        reads_a_heavy_page_in_the_sandbox,
        sends_a_digest_and_releases_in_the_console,
        backs_up,
        reloads_or_says_why_not,
        comes_back_after_a_kill,
        is_started_by_its_socket,
        stops_cleanly,
    ):
        step()
        print("ok:", step.__name__.replace("_", " "))
except Exception:
    print(run("journalctl -u 'mailfilter*' -o cat"))
    raise
Path("/boot.passed").touch()
