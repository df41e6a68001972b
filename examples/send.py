"""Send a message file to mailfilter and print its answer: send.py FILE [PORT]"""

import smtplib
import sys
from email import message_from_bytes
from email.utils import parseaddr
from pathlib import Path

message = b"".join(line + b"\r\n" for line in Path(sys.argv[1]).read_bytes().splitlines())
with smtplib.SMTP("127.0.0.1", int(sys.argv[2]) if sys.argv[2:] else 10025, "localhost") as client:
    client.ehlo()
    client.mail(parseaddr(message_from_bytes(message)["From"] or "")[1])
    client.rcpt("you@example.com")
    code, text = client.data(message)
    print(code, text.decode())
