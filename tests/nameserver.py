"""A DNS server on loopback, and domains that sign their mail."""

import base64
import socketserver
import threading
from functools import cache

import dkim
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import HOST


@cache
def _key():
    key = rsa.generate_private_key(65537, 1024)
    pem, der = serialization.Encoding.PEM, serialization.Encoding.DER
    plain = serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    public = key.public_key().public_bytes(der, serialization.PublicFormat.SubjectPublicKeyInfo)
    return key.private_bytes(pem, *plain), base64.b64encode(public).decode()


def signed(raw, domain, **options):
    return dkim.sign(raw, b"s", domain.encode(), _key()[0], **options) + raw


class NameServer(socketserver.UDPServer):
    """`records` has the text of each name and type. It is silent on names in `silent`."""

    def __init__(self):
        self.records, self.silent, self.asked = {}, (), []
        super().__init__((HOST, 0), _Answer)
        self.address = f"{HOST}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, domain, spf="-all", dmarc="p=reject"):
        texts = {f"s._domainkey.{domain}": f"v=DKIM1; p={_key()[1]}"}
        texts |= {domain: f"v=spf1 {spf}"} if spf else {}
        texts |= {f"_dmarc.{domain}": f"v=DMARC1; {dmarc}"} if dmarc else {}
        self.records |= {(name, "TXT"): f'"{text}"' for name, text in texts.items()}


class _Answer(socketserver.BaseRequestHandler):
    def handle(self):
        data, sock = self.request
        query = dns.message.from_wire(data)
        reply, question = dns.message.make_response(query), query.question[0]
        name, kind = question.name.to_text(True), dns.rdatatype.to_text(question.rdtype)
        self.server.asked.append((name, kind))
        if text := self.server.records.get((name, kind)):
            reply.answer.append(dns.rrset.from_text(question.name, 300, "IN", kind, text))
        else:
            reply.set_rcode(dns.rcode.NXDOMAIN)
        if not name.endswith(self.server.silent):
            sock.sendto(reply.to_wire(), self.client_address)
