"""What a mail folder is for, by the names that common mail programs and providers give it."""

import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Literal
from unicodedata import normalize

from ..mail.charsets import to_utf8

Role = Literal["inbox", "archive", "junk", "sent", "trash", "drafts", "skipped", "unknown"]

# In each: English, the Germanic, Romance and Slavic languages, and then the others.
_NAMES: dict[Role, str] = {
    "inbox": """inbox, posteingang, postvak in, inkorg, inkorgen, indbakke, innboks,
        boîte de réception, courrier entrant, bandeja de entrada, recibidos, posta in arrivo,
        caixa de entrada, входящие, вхідні, odebrane, skrzynka odbiorcza, doručená pošta,
        saapuneet, beérkezett üzenetek, gelen kutusu, εισερχόμενα, 受信トレイ, 受信箱, 收件箱,
        收件匣, 받은편지함, 받은 편지함, البريد الوارد, דואר נכנס, kotak masuk, hộp thư đến""",
    "archive": """archive, archives, archived, archiv, archiviert, archivé, archivado, archiviati,
        archief, archieven, arkiv, archivo, archivos,
        archivados, archivio, archivi, arquivo, arquivo morto, arquivos, arhivă, архив, архивы,
        архів, archiwum, arkisto, archívum, arşiv, αρχειοθέτηση, アーカイブ, 存档, 归档, 封存,
        보관, 보관함, 보관 편지함, الأرشيف, ארכיון, arsip, lưu trữ""",
    "junk": """junk, spam, junk e mail, junk email, junk mail, junkmail, bulk, bulk mail,
        spamverdacht, unerwünscht, unerwünschte e mail, ongewenste e mail, ongewenst,
        ongewenste berichten, skräppost, skräp, uønsket e mail, uønsket mail, uønsket post,
        uønsket, søppelpost, indésirables, courrier indésirable, pourriel, pourriels,
        correo no deseado, no deseado, correo basura, correu brossa, posta indesiderata,
        indesiderata, lixo eletrônico, lixo eletrónico, lixo electrónico, e mail de lixo,
        e mail nedorit, спам, нежелательная почта, небажана пошта, wiadomości śmieci, niechciane,
        nevyžádaná pošta, nevyžádaná, nevyžiadaná pošta, roskaposti, levélszemét,
        önemsiz e posta, gereksiz e posta, gereksiz, istenmeyen, ανεπιθύμητα,
        ανεπιθύμητη αλληλογραφία, 迷惑メール, 垃圾邮件, 垃圾郵件, 스팸, 스팸함, 스팸 편지함,
        스팸메일함, 정크 메일, البريد غير الهام, الرسائل غير المرغوب فيها, דואר זבל, ספאם,
        email sampah, thư rác, šlamštas, rämpspost, mēstules, स्पैम, จดหมายขยะ""",
    "sent": """sent, sent items, sent mail, sent messages, gesendet, gesendete elemente,
        gesendete objekte, verzonden, verzonden items, skickat, skickade, sendt, sendt post,
        sendte elementer, envoyés, éléments envoyés, messages envoyés, enviados, enviado,
        enviadas, elementos enviados, itens enviados, inviata, inviati, posta inviata, trimise,
        elemente trimise, отправленные, надіслані, wysłane, elementy wysłane, odeslaná pošta,
        odeslané, lähetetyt, elküldött elemek, elküldött üzenetek, gönderilmiş öğeler,
        gönderilenler, απεσταλμένα, 送信済み, 送信済みアイテム, 送信済みトレイ, 送信済みメール,
        已发送, 已发送邮件, 寄件備份, 보낸편지함, 보낸 편지함, العناصر المرسلة, פריטים שנשלחו,
        terkirim, đã gửi""",
    "trash": """trash, bin, deleted, deleted items, deleted messages, expunged, papierkorb,
        gelöscht, gelöschte elemente, gelöschte objekte, prullenbak, verwijderde items,
        papperskorg, papperskorgen, borttaget, papirkurv, slettet post, slettede elementer,
        corbeille, éléments supprimés, papelera, elementos eliminados, cestino, posta eliminata,
        lixeira, lixo, itens excluídos, itens eliminados, coș de gunoi, elemente șterse, корзина,
        удаленные, удалённые, кошик, видалені, kosz, elementy usunięte, koš, odstraněná pošta,
        roskakori, poistetut, kuka, törölt elemek, çöp kutusu, silinmiş öğeler, διαγραμμένα,
        κάδος απορριμμάτων, ゴミ箱, ごみ箱, 削除済みアイテム, 已删除, 已删除邮件, 废件箱, 垃圾桶,
        刪除的郵件, 휴지통, 지운 편지함, المهملات, العناصر المحذوفة, אשפה, sampah, thùng rác""",
    "drafts": """drafts, draft, templates, outbox, unsent messages, entwürfe, vorlagen,
        postausgang, concepten, utkast, kladder, kladd, brouillons, modèles, borradores, bozze,
        rascunhos, ciorne, черновики, чернетки, wersje robocze, szkice, koncepty, luonnokset,
        piszkozatok, taslaklar, πρόχειρα, 下書き, 草稿, 草稿箱, 임시보관함, 임시 보관함, مسودات,
        טיוטות, draf, thư nháp""",
}
_SOUNDS_LIKE_JUNK = re.compile("spam|junk|phish|quarant|virus|trash|спам|垃圾|迷惑|스팸")
_GMAILS_OWN = re.compile("Opened|Unread|Important|Starred|Category ")
_UTF7 = re.compile(r"&([A-Za-z0-9+,]*)-")
# Where a message is in several at once, the first of these counts.
_ORDER: tuple[Role, ...] = ("skipped", "trash", "junk", "drafts", "sent", "archive")


def _key(name: str) -> str:
    return " ".join(
        re.split(r"[\s_-]+", normalize("NFC", name).casefold().replace("i̇", "i"))
    ).strip()


_ROLES = {_key(name): role for role, names in _NAMES.items() for name in names.split(",")}


def decoded(name: str) -> str:
    """From the modified UTF-7 in which IMAP servers keep names: RFC 3501 §5.1.3."""

    def decode(match: re.Match[str]) -> str:
        return (
            to_utf8(f"+{match[1].replace(',', '/')}-".encode(), b"utf-7").decode()
            if match[1]
            else "&"
        )

    return _UTF7.sub(decode, name)


def role_of_name(name: str) -> Role:
    """Thunderbird numbers a name that it has met before, and users add a year."""
    return _ROLES.get(_key(name).rstrip(" 0123456789"), "unknown")


def sounds_like_junk(name: str) -> bool:
    return bool(_SOUNDS_LIKE_JUNK.search(_key(name)))


class Roles:
    def __init__(self, told: Mapping[Role, Sequence[str]] = {}) -> None:
        """`told` has patterns for the names of further folders, such as "Projects*"."""
        self._told = [(_key(pattern), role) for role, some in told.items() for pattern in some]
        self.unused = {pattern for pattern, _ in self._told}

    def of_folder(self, path: Sequence[str], special: Role | None = None, place: str = "") -> Role:
        """`place` is where it lies, so that a user can be skipped.

        A pattern gives no other role to a known folder, and makes no ham of one that sounds like
        junk, so "*" is safe. Only a folder's very name can.
        """
        names = [_key(name) for name in ("/".join(path), *path)]
        alike = self._matching(names)
        if "skipped" in alike or "skipped" in self._matching(
            list(map(_key, place.split("/"))), "skipped"
        ):
            return "skipped"
        if exact := [role for pattern, role in self._told if pattern in (names[0], names[-1])]:
            return exact[0]
        own = special or _usual(path)
        if own != "unknown":
            return own
        doubtful = any(map(sounds_like_junk, path))
        return _first([x for x in alike if x != "archive" or not doubtful]) or "unknown"

    def of_labels(self, labels: Sequence[str]) -> Role:
        """Gmail's own are in its user's language. Where we know none, it may be junk."""
        roles = [self.of_folder(label.split("/")) for label in labels]
        if "inbox" in roles and "junk" in roles:  # Gmail's junk is never in the inbox
            return "unknown"
        known = "inbox" in roles or any(map(_GMAILS_OWN.match, labels))
        return "drafts" if "Chat" in labels else _first(roles) or ("inbox" if known else "unknown")

    def _matching(self, names: Sequence[str], only: Role | None = None) -> list[Role]:
        found = [
            (pattern, role)
            for pattern, role in self._told
            if only in (None, role) and any(fnmatchcase(name, pattern) for name in names)
        ]
        self.unused -= {pattern for pattern, _ in found}
        return [role for _, role in found]


def _usual(path: Sequence[str]) -> Role:
    """A folder has its parent's role, but not that of the inbox, where some servers put them all.

    Nor where it may be the opposite, as are "Junk/Not spam" and "Archive/Spam reports".
    """
    roles = list(map(role_of_name, path))
    role = _first(roles) or ("inbox" if roles[-1] == "inbox" else "unknown")
    below = path[roles.index(role) + 1 :] if role in ("junk", "archive") else ()
    odd = _SOUNDS_LIKE_JUNK if role == "archive" else re.compile(r"[^\W\d]")
    return "unknown" if any(odd.search(_key(name)) for name in below) else role


def _first(roles: Sequence[Role]) -> Role | None:
    return next((role for role in _ORDER if role in roles), None)
