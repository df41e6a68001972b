"""Play the README's tour in a scratch folder, and exit."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

os.chdir(Path(__file__).parent.parent)
MAILFILTER = [sys.executable, "-m", "mailfilter"]


def step(*argv, shown=None):
    print(f"$ {shown or shlex.join(['mailfilter', *argv])}", flush=True)
    command = argv if shown else [*MAILFILTER, *argv]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    print(output, end="", flush=True)
    return output


def send(file):
    script = "examples/send.py"
    reply = step(sys.executable, script, file, port, shown=f"python3 {script} {file}")
    newest = max(Path(state, "Maildir/new").iterdir())
    print(*re.findall(r"X-Spam-.*", newest.read_text()), sep="\n", flush=True)
    return re.search(r"id (\w+)", reply)[1]


with tempfile.TemporaryDirectory() as state:
    os.environ.pop("MAILFILTER_STORE", None)
    # An empty name keeps the commands from reading a real site's config.
    os.environ.update(MAILFILTER_STATE=state, MAILFILTER_CONFIG="")
    daemon = subprocess.Popen(
        [*MAILFILTER, "serve", "--listen", "127.0.0.1:0"],
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        greeting = daemon.stderr.readline()
        if "listening" not in greeting:
            sys.exit(greeting)
        port = re.search(r":(\d+),", greeting)[1]
        print("# Train it")
        step("learn", "ham", "examples/ham.mbox")
        step("learn", "spam", "examples/spam.mbox")
        print("\n# Spam gets a tag")
        send("examples/prize.eml")
        print("\n# So does an offer that you wanted: see why, and correct it")
        mistake = send("examples/bakery.eml")
        step("explain", "--id", mistake, "--limit", "5")
        step("learn", "ham", "--id", mistake)
        send("examples/bakery.eml")
        print("\n# Undo a bad batch")
        step("learn", "ham", "examples/prize.eml", "--source", "oops")
        step("forget", "--source", "oops", "--yes")
        step("recent")
    finally:
        daemon.terminate()
        daemon.communicate()
