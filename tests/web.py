"""A company with held mail and a console, and a client that shows every answer as it is."""

import re
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import mail
from harness import HOST, id_in, until

ANN, BOB, CLEO = "ann@example.com", "bob@example.com", "cleo@example.net"


class Answer(NamedTuple):
    status: int
    headers: object
    text: str


class Visitor:
    def __init__(self, port, **headers):
        self.port, self.headers, self.token = port, headers, ""

    def ask(self, method, path, fields=(), **headers):
        data, connection = (
            urlencode(fields, doseq=True),
            HTTPConnection(HOST, self.port, timeout=60),
        )
        if method == "POST":
            headers["Content-Type"] = "application/x-www-form-urlencoded"
        elif data:
            path, data = f"{path}?{data}", ""
        connection.request(method, path, data or None, self.headers | headers)
        with connection.getresponse() as answer:
            result = Answer(answer.status, answer.headers, answer.read().decode())
        connection.close()
        return result

    def get(self, path, **fields):
        return self.ask("GET", path, fields)

    def post(self, path, **fields):
        return self.ask("POST", path, {"token": self.token} | fields)

    def sign_in(self, link):
        answer = self.post(urlsplit(link).path)
        self.headers["Cookie"] = answer.headers["Set-Cookie"].partition(";")[0]
        self.token = re.search(r'name="token" value="(\w+)"', self.get("/senders").text)[1]
        return answer

    def ids(self, path, **fields):
        return re.findall(r'href="[^"]*/messages/(\w+)"', self.get(path, **fields).text)


class Company:
    """Its spam is held."""

    def __init__(self, site, **settings):
        site.train()
        self.site, self.count = site, 0
        self.daemon = site.serve(quarantine_above=0.25, web=f"{HOST}:0", **settings)
        self.port = self.daemon.ports["web"]
        Visitor(self.port).get("/")  # waits until the console has started

    def receive(self, label, *to, subject=None, author=None, body=None):
        self.count += 1
        raw = mail.message(label, 500 + self.count, body, own=80, stray=0)
        raw = raw.replace(b"To: b@example.com", f"To: {to[0]}".encode())
        for name, value in (("Subject", subject), ("From", author)):
            if value:
                raw = re.sub(rf"{name}: [^\r]*".encode(), f"{name}: {value}".encode(), raw)
        message_id = id_in(self.daemon.send(raw, to=to))
        until(lambda: message_id in self.site.run("recent", "--limit", 0))
        return message_id

    def link(self, user=None):
        return self.site.run("sign-in", *[user] * bool(user)).strip()

    def visitor(self, user=None):
        visitor = Visitor(self.port)
        visitor.sign_in(self.link(user))
        return visitor

    def held(self):
        return {x["id"]: x["recipients"] for x in self.site.json("quarantine", "list")}
