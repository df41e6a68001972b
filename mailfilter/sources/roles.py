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
    "archive": """archive, archives, archived, archiv, archief, archieven, arkiv, archivo, archivos,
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
        email sampah, thư rác""",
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
    "drafts": """drafts, draft, templates, outbox, unsent messages, chat, entwürfe, vorlagen,
        postausgang, concepten, utkast, kladder, kladd, brouillons, modèles, borradores, bozze,
        rascunhos, ciorne, черновики, чернетки, wersje robocze, szkice, koncepty, luonnokset,
        piszkozatok, taslaklar, πρόχειρα, 下書き, 草稿, 草稿箱, 임시보관함, 임시 보관함, مسودات,
        טיוטות, draf, thư nháp""",
}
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
    return _ROLES.get(_key(name), "unknown")


class Roles:
    def __init__(self, told: Mapping[Role, Sequence[str]] = {}) -> None:
        """`told` has patterns for the names of further folders, such as "Projects*"."""
        self._told = [(_key(pattern), role) for role, some in told.items() for pattern in some]

    def of_folder(self, path: Sequence[str], special: Role | None = None) -> Role:
        """A folder takes its parent's role, unless that is the inbox, where servers put them all.

        A pattern cannot make a known folder another, so that "*" is safe. Its very name can.
        """
        names = [_key(name) for name in (*path, "/".join(path))]
        exact = [role for pattern, role in self._told if pattern in names]
        alike = [role for x, role in self._told if any(fnmatchcase(name, x) for name in names)]
        usual = [special] if special else list(map(role_of_name, path))
        own = _first(usual) or ("inbox" if usual[-1] == "inbox" else None)
        if "skipped" in alike:
            return "skipped"
        return (
            (_first(exact) if names[-2] in dict(self._told) else None)
            or own
            or _first(alike)
            or "unknown"
        )

    def of_labels(self, labels: Sequence[str]) -> Role:
        """Gmail's mail with none of these has been archived."""
        return _first([self.of_folder([label]) for label in labels]) or "inbox"


def _first(roles: Sequence[Role]) -> Role | None:
    return next((role for role in _ORDER if role in roles), None)
