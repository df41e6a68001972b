"""mailfilter with its default settings, and an SMTP client to load it with."""

import contextlib
import json
import resource
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from corpus import on_wire
from peers import HOST, cpu_seconds, free_port, run


def write_index(lab, mail):
    folder = lab.folder()
    for number, (raw, _) in enumerate(mail):
        (folder / str(number)).write_bytes(raw)
    lines = (f"{'spam' if spam else 'ham'} {number}\n" for number, (_, spam) in enumerate(mail))
    (folder / "index").write_text("".join(lines))
    return folder / "index"


def write_maildir(lab, mail):
    inbox = lab.folder()
    for name in ("new", "cur", ".Junk/new", ".Junk/cur"):
        (inbox / name).mkdir(parents=True)
    for number, (raw, spam) in enumerate(mail):
        name = f"{1_700_000_000 + number}.M1P1.mx:2,S"  # as mail servers name them
        (inbox / (".Junk" if spam else "") / "cur" / name).write_bytes(raw)
    return inbox


def cost(work):
    """The CPU seconds of the commands that `work` runs."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def rate(pids, count, work):
    """Messages per CPU-second of these daemons and their children."""
    before = cpu_seconds(pids)
    work()
    time.sleep(2.2)  # what they put off counts too, such as a step of self-learning
    return count / max(0.01, cpu_seconds(pids) - before)


class Site:
    def __init__(self, lab):
        self.lab, self.state = lab, lab.folder()
        self.argv = [sys.executable, "-m", "mailfilter", "--state", self.state, "--config", ""]

    def run(self, *argv, data=b""):
        # `doctor` looks for a daemon on the default port, and fails without one.
        return run(*self.argv, *argv, data=data, ok=(0, 1) if "doctor" in argv else (0,))

    def serve(self, sink, **settings):
        port, config = free_port(), self.lab.folder() / "config.yaml"
        settings |= {"listen": f"{HOST}:{port}", "upstream": f"smtp://{HOST}:{sink}"}
        config.write_text(json.dumps(settings))
        pid = self.lab.start(*self.argv, "--config", config, "serve", port=port)
        Session(port).close()  # returns once a worker answers
        return port, [pid]


class Session:
    """One command at a time, with no pipelining, as most senders talk."""

    def __init__(self, port, tls=None):
        self.socket = socket.create_connection((HOST, port), 60)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.say(b"")
        self.say(b"EHLO client.example.org\r\n")
        if tls:
            self.say(b"STARTTLS\r\n")
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
            self.say(b"EHLO client.example.org\r\n")

    def say(self, data):
        self.socket.sendall(data)
        reply = b""
        while not reply.endswith(b"\n") or reply.splitlines()[-1][3:4] == b"-":
            reply += self.socket.recv(4096) or sys.exit("the server hung up")
        return reply if reply[:1] in b"23" else sys.exit(f"the server said {reply}")

    def send(self, wire):
        # Many senders, as self-learning takes little from any one.
        self.say(b"MAIL FROM:<s%d@example.org>\r\n" % (len(wire) % 500))
        self.say(b"RCPT TO:<user@example.com>\r\n")
        self.say(b"DATA\r\n")
        return self.say(wire)

    def close(self):
        self.say(b"QUIT\r\n")
        self.socket.close()


def send_all(port, messages, clients, keep_open=True, tls=None):
    wires = [on_wire(raw) for raw in messages]

    def client(share):
        for batch in [share] if keep_open else [[wire] for wire in share]:
            with contextlib.closing(Session(port, tls)) as session:
                for wire in batch:
                    session.send(wire)

    in_parallel(client, [wires[start::clients] for start in range(clients)], clients)


def check(port, raw):
    """Ask by the spamd protocol."""
    with socket.create_connection((HOST, port), 60) as client:
        client.sendall(b"CHECK SPAMC/1.5\r\nContent-length: %d\r\n\r\n%b" % (len(raw), raw))
        client.shutdown(socket.SHUT_WR)
        if b"EX_OK" not in (answer := client.makefile("rb").read()):
            sys.exit(f"the server said {answer}")


def in_parallel(work, messages, clients):
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(work, messages))
