"""Every key of the config, with its type, its default and its checks."""

import os
import re
from contextlib import suppress
from typing import Annotated, Literal
from unicodedata import normalize

import msgspec
from msgspec import UNSET, Meta, UnsetType

from ..bayes.settings import Options
from ..errors import suggestion
from .network import LOOPBACK, Endpoint, endpoint, networks

# Where errors cost least, with a false positive counted as ten missed spams.
DEFAULT_TAG = 0.25
DEFAULT_LISTEN = "127.0.0.1:10025"

Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]
Addresses = str | list[str] | None
Threshold = float | str  # a score, or a budget such as "1 in 200"

_BUDGET = re.compile(r"\s*1\s*(?:in|/)\s*([1-9][\d,_]{0,12})\s*", re.I)
_WEB_URL = re.compile(
    r"(?P<scheme>https?)://(?P<host>[\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?(/[\w.~-]+)*", re.A
)
_LABEL = re.compile(r"\w[\w.+-]{0,39}")


def budget(threshold: str, key: str = "a threshold") -> int:
    """The N of "1 in N"."""
    match = _BUDGET.fullmatch(threshold)
    if not match or (one_in := int(re.sub("[,_]", "", match[1]))) < 2:
        raise ValueError(f"{key}: {threshold!r} is neither a score nor a budget like '1 in 200'")
    return one_in


def threshold(text: str) -> Threshold | None:
    """As it is typed outside the config."""
    if text.lower() in ("off", "null"):
        return None
    with suppress(ValueError):
        if abs(score := float(text)) < 1000:
            return score
    with suppress(ValueError):
        budget(text)
        return text
    raise ValueError("give a score between -1000 and 1000, a budget like '1 in 200', or off")


def label_name(text: str) -> str:
    """Labels are compared in lower case, with hyphens for spaces."""
    name = "-".join(normalize("NFKC", text).lower().split())
    if not _LABEL.fullmatch(name):
        raise ValueError(
            f"{text[:60]!r} cannot be a label: use up to 40 letters, digits or - _ . +"
        )
    return name


class Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Override(Section):
    """What differs for one recipient or domain."""

    tag_above: Threshold | UnsetType | None = UNSET
    quarantine_above: Threshold | UnsetType | None = UNSET
    reject_above: Threshold | UnsetType | None = UNSET
    subject_tag: str | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        _check_rule(self)


class ModelOptions(Options, frozen=True, kw_only=True):
    stop_words: Annotated[str | None, Meta(description="a file of words to ignore")] = None


class Feedback(Section):
    addresses: dict[str, str] = {}  # address to label
    clients: list[str] = []
    per_hour: Positive = 100

    def __post_init__(self) -> None:
        self.addresses = {a.lower(): label_name(label) for a, label in self.addresses.items()}
        networks(self.clients, "clients")
        if self.addresses and not self.clients:
            raise ValueError("clients: list the networks that may send reports")


class Limits(Section):
    message_size: Positive = 50 * 2**20
    recipients: Positive = 1000
    connections: Positive = 2000
    connections_per_client: Positive = 50
    hops: Positive = 50
    idle_timeout: Seconds = 300
    data_timeout: Seconds = 1800
    upstream_timeout: Seconds = 60
    delivery_timeout: Seconds = 600
    store_timeout: Seconds = 15
    drain_timeout: Seconds = 30
    lessons: Annotated[int, Meta(ge=100)] = 200_000
    recent_days: Annotated[float, Meta(ge=0)] = 7
    recent_size: Positive = 2**30
    quarantine_size: Positive = 2**30


class Config(Section):
    mode: Literal["proxy", "mx", "before-queue", "after-queue", "lmtp"] = "proxy"
    listen: Addresses = None
    upstream: str | None = None
    milter: Addresses = None
    spamd: Addresses = None
    mail_servers: list[str] = []
    spamd_teachers: list[str] = msgspec.field(default_factory=lambda: list(LOOPBACK))
    watch: bool = False
    domains: list[str] = []
    hostname: str = ""
    workers: Annotated[int, Meta(ge=0, le=64)] = 1
    pass_client: Literal["proxy", "xclient"] | None = None
    trusted_peers: list[str] = msgspec.field(default_factory=lambda: list(LOOPBACK))
    balancers: list[str] = []
    tls_certificate: str | None = None
    tls_key: str | None = None
    upstream_tls: bool | None = None
    upstream_ca_file: str | None = None
    metrics: str | None = None
    web: str | None = None
    web_url: str | None = None

    state: str = ""
    store: str | None = None

    tag_above: Threshold | None = DEFAULT_TAG
    unsure_above: float = -0.25
    quarantine_above: Threshold | None = None
    reject_above: Threshold | None = None
    subject_tag: str | None = None
    recipients: dict[str, Override] = {}
    allow_senders: list[str] = []
    block_senders: list[str] = []
    recipient_delimiter: str = ""
    outbound_clients: list[str] = []
    trusted_authserv_ids: list[str] = []
    dns_servers: list[str] | None = []

    ham_labels: list[str] = msgspec.field(default_factory=lambda: ["ham", "newsletter"])
    spam_labels: list[str] = msgspec.field(default_factory=lambda: ["spam", "phishing"])
    self_learning: bool = True
    model: ModelOptions = msgspec.field(default_factory=ModelOptions)
    feedback: Feedback = msgspec.field(default_factory=Feedback)
    limits: Limits = msgspec.field(default_factory=Limits)

    def __post_init__(self) -> None:
        _check_rule(self)
        if self.unsure_above != self.unsure_above:
            raise ValueError("unsure_above: give a number")
        self.hostname = self.hostname or os.uname().nodename
        if not re.fullmatch(r"[\w.-]{1,255}", self.hostname, re.A):
            raise ValueError("hostname: use letters, digits, dots and hyphens")
        if not any(self.endpoints.values()):
            raise ValueError("listen: give at least one address")
        if self.upstream and self.upstream_endpoint in self.listeners:
            raise ValueError("upstream: this is mailfilter's own address; name the mail server's")
        if self.metrics:
            endpoint(self.metrics, "metrics")
        if self.store and not self.store.startswith(("postgresql://", "postgres://")):
            raise ValueError("store: give a postgresql:// URL, or leave it out for SQLite")
        if self.tls_key and not self.tls_certificate:
            raise ValueError("tls_key: set tls_certificate too")
        if self.mode == "mx":
            self.pass_client = self.pass_client or "proxy"
        for domain in self.domains:
            if not re.fullmatch(r"\.?[\w-]+(\.[\w-]+)*", domain):
                raise ValueError(f"domains: write {domain!r} like example.com or .example.com")
        for key in (
            "trusted_peers",
            "balancers",
            "outbound_clients",
            "mail_servers",
            "spamd_teachers",
        ):
            networks(getattr(self, key), key)
        self.trusted_authserv_ids = [name.lower() for name in self.trusted_authserv_ids]
        for server in self.dns_servers or ():
            networks([endpoint(server, "dns_servers").host], "dns_servers")
        self._check_labels()
        self._check_web()

    def _check_web(self) -> None:
        place = endpoint(self.web, "web") if self.web else None
        if self.web_url:
            self.web_url = self.web_url.rstrip("/")
            if not (url := _WEB_URL.fullmatch(self.web_url)):
                raise ValueError("web_url: write it like https://mail.example.com/filter")
            if url["scheme"] == "http" and not Endpoint(url["host"].strip("[]"), 80).local:
                raise ValueError("web_url: use https, or anyone on the way could take a session")
        if place and not place.local and not self.tls_certificate:
            raise ValueError(
                f"web: {place} would serve sessions in the clear; listen on loopback behind "
                "a reverse proxy with TLS, or set tls_certificate"
            )
        if place and (place.port is None or not place.local) and not self.web_url:
            raise ValueError("web_url: give the address at which users reach the console")

    def _check_labels(self) -> None:
        self.ham_labels = sorted({"ham", *map(label_name, self.ham_labels)})
        self.spam_labels = sorted({"spam", *map(label_name, self.spam_labels)})
        if both := set(self.ham_labels) & set(self.spam_labels):
            raise ValueError(f"spam_labels: {min(both)} is in ham_labels too; keep it in one")
        for label in self.feedback.addresses.values():
            if label not in self.labels:
                raise ValueError(f"feedback.addresses: {label}: {suggestion(label, self.labels)}")

    @property
    def labels(self) -> list[str]:
        return self.ham_labels + self.spam_labels

    @property
    def learns_by_itself(self) -> bool:
        return self.self_learning and self.limits.recent_days > 0

    @property
    def subject_tags(self) -> list[str]:
        """All that we may have put on a subject, the longest first."""
        tags = {self.subject_tag, *(rule.subject_tag for rule in self.recipients.values())}
        return sorted((tag for tag in tags if isinstance(tag, str) and tag), key=len, reverse=True)

    @property
    def listeners(self) -> list[Endpoint]:
        """For SMTP or LMTP."""
        unneeded = (self.milter or self.spamd) and not self.upstream
        return _endpoints(
            DEFAULT_LISTEN if self.listen is None and not unneeded else self.listen, "listen"
        )

    @property
    def endpoints(self) -> dict[str, list[Endpoint]]:
        """By protocol."""
        others = {key: _endpoints(getattr(self, key), key) for key in ("milter", "spamd")}
        return {"smtp": self.listeners} | others

    @property
    def upstream_endpoint(self) -> Endpoint:
        scheme, _, rest = (self.upstream or "").partition("://")
        if scheme not in ("smtp", "lmtp"):
            raise ValueError("upstream: write smtp://HOST:PORT, lmtp://HOST:PORT or lmtp:///PATH")
        return endpoint(rest.rstrip("/"), "upstream")

    @property
    def faces_clients(self) -> bool:
        """Whether our peers are the real clients, and not a mail server in front of us."""
        return self.mode in ("proxy", "mx")

    @property
    def may_refuse(self) -> bool:
        """Behind a queue, refusing a message would bounce it to a forged sender."""
        return self.mode not in ("after-queue", "lmtp")


def _endpoints(texts: Addresses, key: str) -> list[Endpoint]:
    return [endpoint(text, key) for text in ([texts] if isinstance(texts, str) else texts or ())]


def _check_rule(rule: "Override | Config") -> None:
    for key in ("tag_above", "quarantine_above", "reject_above"):
        value = getattr(rule, key)
        if isinstance(value, str):
            budget(value, key)
        elif isinstance(value, float) and not abs(value) < 1000:
            raise ValueError(f"{key}: give a score between -1000 and 1000")
    if rule.subject_tag and not re.fullmatch(r"[!-~]([ -~]{0,38}[!-~])?", rule.subject_tag):
        raise ValueError("subject_tag: use up to 40 printable ASCII characters, like '[SPAM]'")
