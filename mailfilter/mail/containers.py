"""Opens the formats that wrap a message's words. Each of these runs in the sandbox."""

import base64
from urllib.parse import quote

PDF_PAGES, PDF_CHARACTERS = 3, 4000
MAX_ANSWER = 2**20  # bytes of what a container holds
MAX_TNEF_FILES = 12
# The attribute attOemCodepage, for Windows-1252: tnefparse fails on a stream that has none.
_CODE_PAGE = bytes.fromhex("01 07900600 08000000 e404000000000000 e800")


def pdf_text(data: bytes) -> bytes:
    from pypdfium2 import PdfDocument

    text = ""
    with PdfDocument(data) as document:
        for number in range(min(PDF_PAGES, len(document))):
            if len(text) < PDF_CHARACTERS:
                text += document[number].get_textpage().get_text_bounded() + "\n"
    return text[:PDF_CHARACTERS].encode(errors="replace")


def signed_content(data: bytes) -> bytes:
    """The MIME entity in signed or compressed S/MIME (RFC 8551 §3.5.2, §3.6), unverified."""
    from asn1crypto.cms import ContentInfo

    wrapper = ContentInfo.load(data)
    if wrapper["content_type"].native == "compressed_data":
        return bytes(wrapper["content"].decompressed[:MAX_ANSWER])
    return bytes(wrapper["content"]["encap_content_info"]["content"].native[:MAX_ANSWER])


def tnef_content(data: bytes) -> bytes:
    """The body and the files of a winmail.dat, as a MIME entity."""
    from tnefparse import TNEF

    tnef = TNEF(data[:6] + _CODE_PAGE + data[6:], do_checksum=False)
    body, kind = tnef.htmlbody or tnef.body or "", "html" if tnef.htmlbody else "plain"
    if not body and tnef.rtfbody:
        from striprtf.striprtf import rtf_to_text

        body = rtf_to_text(tnef.rtfbody[:MAX_ANSWER].decode("latin-1"), errors="replace")
    charset = "" if kind == "html" else tnef.codepage  # a page names its own
    if isinstance(body, str):
        body, charset = body.encode(errors="replace"), "utf-8"
    parts = [(f"text/{kind}; charset={charset}", body)]
    for file in tnef.attachments[:MAX_TNEF_FILES]:
        name = quote(file.long_filename() or "")
        parts.append((f"application/octet-stream; name*=utf-8''{name}", file.data))
    entity = b"Content-Type: multipart/mixed; boundary=-\n\n"
    for field, content in parts:
        entity += b"---\nContent-Type: %b\nContent-Transfer-Encoding: base64\n\n%b\n" % (
            field.encode(),
            base64.b64encode(content[: max(0, MAX_ANSWER - len(entity))]),
        )
    return entity
