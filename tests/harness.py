"""Real sockets and processes for the tests, all on loopback."""

import contextlib
import os
import re
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from pathlib import Path

HOST = "127.0.0.1"
ROOT = Path(__file__).parent.parent
MAILFILTER = [sys.executable, "-m", "mailfilter"]


def until(condition, seconds=30):
    """Wait for something true, and return it. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


def listening(port):
    with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
        return True
    return False


def stuffed(message):
    return (b"\r\n" + message).replace(b"\r\n.", b"\r\n..")[2:] + b".\r\n"


def without_stamp(delivered):
    """What lies below the fields that mailfilter put on top."""
    stamp = re.match(rb"(X-[^\n]*\n)+Received:[^\n]*\n\tby \S+ \(mailfilter\).*\n\t.*\n", delivered)
    assert stamp, delivered[:300]
    return delivered[stamp.end() :]


def id_in(text):
    return re.search(r"[0-9A-F]{22}", text if isinstance(text, str) else text.decode("latin-1"))[0]


class Client:
    """Says exactly what it is told to."""

    def __init__(self, address, source=None, first=b"", hello="EHLO client.example"):
        if isinstance(address, Path):
            self.socket = socket.socket(socket.AF_UNIX)
            self.socket.connect(str(address))
        else:
            address = (HOST, address) if isinstance(address, int) else address
            self.socket = socket.create_connection(address, source_address=source and (source, 0))
        self.socket.settimeout(60)
        self.socket.sendall(first)
        self.file = self.socket.makefile("rb")
        self.greeting = self.reply()
        self.offers = self.say(hello) if hello and self.greeting.startswith("220") else ""

    def reply(self):
        lines = [self.file.readline()]
        while lines[-1][3:4] == b"-":
            lines.append(self.file.readline())
        return b"".join(lines).decode(errors="replace").removesuffix("\r\n")

    def say(self, line):
        self.socket.sendall((line.encode() if isinstance(line, str) else line) + b"\r\n")
        return self.reply()

    def begin(self, sender="a@example.org", to=("b@example.com",)):
        """Up to the 354, or the first refusal."""
        for line in (f"MAIL FROM:<{sender}>", *(f"RCPT TO:<{r}>" for r in to), "DATA"):
            if (reply := self.say(line))[:1] not in ("2", "3"):
                break
        return reply

    def send(self, message, sender="a@example.org", to=("b@example.com",)):
        if not (reply := self.begin(sender, to)).startswith("354"):
            return reply
        self.socket.sendall(stuffed(message))
        return self.reply()

    def start_tls(self, context, name="localhost"):
        self.socket = context.wrap_socket(self.socket, server_hostname=name)
        self.file = self.socket.makefile("rb")

    def close(self):
        for part in vars(self).values():
            if not isinstance(part, str):
                part.close()

    __del__ = close


@dataclass
class Delivery:
    mail: bytes
    rcpts: list
    data: bytes


class Upstream(socketserver.ThreadingTCPServer):
    """A mail server that records what it hears and can be told to misbehave.

    Like Postfix, it ends DATA at a dot between bare LFs too. `script` maps the start of a command,
    "connect" or "." to a reply, "cut", "silence" or a function that returns one of these or None.
    """

    daemon_threads = allow_reuse_address = True
    request_queue_size = 2048

    def __init__(self, port=0, keep=lambda data: data):
        self.extensions = ["SIZE 100000000", "8BITMIME", "SMTPUTF8", "DSN", "PIPELINING"]
        self.script, self.commands, self.deliveries = {}, [], []
        self.connections, self.opened, self.tls, self.keep = set(), 0, None, keep
        super().__init__((HOST, port), _Conversation)
        self.port = self.server_address[1]
        self.url = f"smtp://{HOST}:{self.port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def messages(self):
        return [delivery.data for delivery in self.deliveries]

    def drop_connections(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def stop(self):
        self.shutdown()
        self.server_close()
        self.drop_connections()


class _Conversation(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.server.opened += 1
        self.server.connections.add(self.connection)
        with contextlib.suppress(OSError, EOFError):
            self.converse()
        self.server.connections.discard(self.connection)

    def scripted(self, heard, usual):
        for start, reply in list(self.server.script.items()):
            if heard.startswith(start.encode()) and (
                reply := reply() if callable(reply) else reply
            ):
                if reply == "silence":
                    self.rfile.read()
                if reply in ("cut", "silence"):
                    raise EOFError
                return reply
        return usual

    def answer(self, reply):
        self.connection.sendall(reply.encode() + b"\r\n")
        return reply[0] in "23"

    def converse(self):
        server, mail, rcpts, lmtp = self.server, None, [], False
        self.answer(self.scripted(b"connect", "220 upstream"))
        while line := self.rfile.readline().removesuffix(b"\r\n"):
            server.commands.append(line)
            verb = line[:4].upper()
            if verb in (b"EHLO", b"LHLO"):
                lmtp = verb == b"LHLO"
                lines = [f"250-{x}" for x in ["upstream", *server.extensions]]
                self.answer(self.scripted(line, "\r\n".join([*lines, "250 HELP"])))
            elif verb == b"STAR":
                self.answer("220 go ahead")
                self.connection = server.tls.wrap_socket(self.connection, server_side=True)
                self.rfile = self.connection.makefile("rb")
            elif verb == b"DATA":
                if self.answer(self.scripted(line, "354 go ahead")):
                    self.receive(mail, rcpts, lmtp)
            elif verb != b"PROX" and self.answer(self.scripted(line, "250 2.0.0 fine")):
                mail, rcpts = (line, []) if verb == b"MAIL" else (mail, rcpts)
                rcpts += [line] * (verb == b"RCPT")

    def receive(self, mail, rcpts, lmtp):
        lines = []
        while (line := self.rfile.readline()).rstrip(b"\r\n") != b".":
            if not line.endswith(b"\n"):
                raise EOFError
            lines.append(line.removeprefix(b"."))
        for rcpt in rcpts if lmtp else [b""]:
            reply = self.scripted(b"." + rcpt, "250 2.0.0 queued as Q1")
            if reply.startswith("2"):
                data = self.server.keep(b"".join(lines))
                self.server.deliveries.append(Delivery(mail, [rcpt] if lmtp else rcpts, data))
            self.answer(reply)


class Daemon:
    def __init__(self, log, *argv, command=MAILFILTER, wait=True, **options):
        self._log = log
        with log.open("wb") as out:
            self.process = subprocess.Popen(
                [*command, *map(str, argv)], stderr=out, start_new_session=True, **options
            )
        if wait:
            self.wait()

    def wait(self):
        until(lambda: "listening on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        port = re.search(r"listening on \S+:(\d+),", self.log)
        self.port = port and int(port[1])
        self.ports = {
            name: int(x) for name, x in re.findall(r"(milter|spamd|web) \S+:(\d+),", self.log)
        }

    @property
    def log(self):
        return self._log.read_text()

    @property
    def workers(self):
        pid = self.process.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def client(self, **options):
        return Client(self.port, **options)

    def send(self, message, **envelope):
        with contextlib.closing(self.client()) as client:
            return client.send(message, **envelope)

    def reload(self):
        """Returns once the new workers have taken over, or the config has been turned down."""
        before = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        until(lambda: re.search("reloaded|stays in use", self.log[before:]))
        time.sleep(0.1)  # for the old workers to stop accepting

    def kill(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)
