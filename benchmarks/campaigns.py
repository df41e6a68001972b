"""Made-up mail that no corpus has: spam campaigns, the ham they imitate, and other languages.

Each {a|b} is a choice, and the middle sentences come in any order or not at all.
"""

import re
from random import Random

SPAM = {
    "mailbox": """{Action required|Important notice|Final reminder}: your {mailbox|account|email}
        {Dear user|Hello|Attention account holder},
        {Your|The} password for your {mailbox|email account|webmail} {expires|will expire|runs out} {today|in 24 hours|tonight}.
        {Several|Some|A number of} incoming messages {are on hold|could not be delivered|were delayed} {because of this|as a result}.
        {To keep|To go on using|To retain} your current password, {confirm|verify|validate} your {identity|details|login} {below|here|now}.
        {Failure to do so|Otherwise this} {will lead to|results in|causes} {suspension|deactivation|closure} of {the|your} account.
        {This is an automated notice from|This message was sent by} the {mail server|system administrator|security team}.
        {Keep my password|Verify now|Continue} https://{mail-keep|webmail-check|secure-renew}.example/login {IT Helpdesk|Support Team}""",
    "invoice": """{Updated|New|Changed} {bank details|payment information} for {invoice|order} {4471|20931|887}
        {Good morning|Hi|Dear accounts team},
        {Please note|We would like to inform you|Be advised} that our {bank|usual} account is {under audit|being reviewed|temporarily closed}.
        {All|Any} {outstanding|open|pending} {invoices|payments} {should|must} {go|be sent|be wired} to {our new|the subsidiary} account {from now on|this week}.
        {I have attached|Attached are|You will find} the {revised|updated|corrected} {remittance|wire} instructions.
        {Kindly|Please} {confirm|let me know} {when|once} the {transfer|payment} {is scheduled|has been made}.
        I am {in meetings|travelling|out of the office} {today|all day} and {cannot take calls|can only answer by mail}.
        {Thanks|Regards|Many thanks}, {Accounts Receivable|Finance Department}""",
    "parcel": """{Your parcel|Your package|A shipment} {is on hold|could not be delivered|is waiting}
        {Dear customer|Hello|Dear recipient},
        {We tried|Our driver attempted|The courier tried} to deliver your {parcel|package} {this morning|yesterday|today}.
        {The address|Your street number|The delivery address} {was incomplete|is missing|could not be read}.
        A {small|customs|redelivery} {fee|charge} of {1.99|2.95|3.20} {must be paid|is due|is outstanding} {first|before release}.
        {After|In} {three|five|two} days {it|the item} {goes back|is returned} to the {sender|depot}.
        {Choose|Schedule|Pick} a new delivery {date|time|slot} {online|with the link|below}.
        https://{parcel-redo|track-post|depot-pay}.example/s {Customer Service|Delivery Team}""",
    "ranking": """{Question about|A few thoughts on|Quick note about} your {website|site|web pages}
        {Hi there|Hello|Hey},
        I {was looking at|came across|went through} your {website|site} {last week|yesterday} and {noticed|found|saw} {a few|several|some} {errors|problems|issues}.
        {They|These} {keep|stop|prevent} it from {ranking|appearing|showing} on the first page of {the search results|search engines}.
        {Our team|My agency|We} {has fixed|sorted out|repaired} {the same|this} for {many|dozens of} {companies|businesses} {like yours|in your field}.
        {May I|Can I|Shall I} {send|share} {a short|an audit|the full} report {with our prices|and a quote|with screenshots}?
        {Just reply|Let me know|Write back} if {you are interested|that would help|this makes sense}.
        {Best|Cheers|Thanks}, {Outreach Manager|Marketing Consultant}""",
}
RESET = """{Reset your password|Your password reset link|Password reset requested}
    {Hello|Hi},
    {We received|Somebody sent|There was} a request to {reset|change} the password {for|of} your {wiki|forum|tracker} account.
    {Use|Open|Follow} the link below to {choose|set|pick} a new one.
    {It|The link} {works for|is valid for|expires in} {one hour|30 minutes|a day}.
    If you did not {ask for|request} this, you can {ignore|delete} this {message|email}.
    Your password {stays the same|will not change} until you do.
    https://{wiki|forum|tracker}.example.org/reset {The administrators|The team}"""
FOREIGN = {
    "German": """{Unsere Angebote|Neuigkeiten|Ihr Rundbrief} {im Januar|der Woche|zum Winter}
        {Liebe Kundin, lieber Kunde|Guten Tag|Hallo}!
        {Diese Woche|Bis Sonntag|Ab sofort} {sparen Sie|erhalten Sie} {20|30|15} % auf {alle Jacken|unser ganzes Sortiment|Bücher und Spiele}.
        {Entdecken Sie|Stöbern Sie durch} {unsere neuen|die schönsten} {Modelle|Ideen|Geschenke} für {die ganze Familie|kalte Tage}!
        {Der Versand|Die Lieferung} ist {ab 29 €|für Mitglieder|heute} {kostenlos|gratis}.
        {Besuchen Sie uns|Wir freuen uns auf Sie} {im Laden|in unserer Filiale} {am Markt|am Bahnhof}.
        Sie erhalten diese Nachricht, weil Sie sich {angemeldet|eingetragen} haben.
        Abmelden: https://{laden|versand}.example/abmelden""",
    "Russian": """{Скидки недели|Новинки января|Наши новости}
        {Здравствуйте|Добрый день|Дорогие друзья}!
        {Только до воскресенья|На этой неделе} скидка {20|30|15} % на {все книги|зимнюю одежду|весь каталог}.
        {Посмотрите|Откройте для себя} {новые|лучшие} {подарки|товары} для {всей семьи|дома и дачи}!
        Доставка {бесплатна|за наш счёт} при заказе от {2000|3000} рублей.
        {Ждём вас|Приходите к нам} в {магазине|нашем салоне} {на площади|у вокзала}.
        Вы получили это письмо, потому что подписались на рассылку.
        Отписаться: https://{lavka|magazin}.example/otpiska""",
}


def variants(template, count=30, header=True):
    """`header` is False beside a corpus that has none, where it would give the mail away."""
    random = Random(template)
    for _ in range(count):
        text = re.sub(r"\{(.*?)\}", lambda choice: random.choice(choice[1].split("|")), template)
        subject, greeting, *middle, last = (line.strip() for line in text.splitlines())
        body = "\n".join([greeting, *random.sample(middle, len(middle) - 1), last])
        host = f"{random.randbytes(3).hex()}.example"
        fields = (
            f"From: <{random.randbytes(3).hex()}@{host}>\nTo: user@example.com\n"
            f"Message-ID: <{random.getrandbits(60)}@{host}>\nContent-Type: text/plain\n"
        )
        yield f"{fields * header}Subject: {subject}\n\n{body}\n".encode()
