"""Typed settings. config/mailfilter.yaml documents each key."""

import os
import re
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from unicodedata import normalize

import msgspec
from msgspec import UNSET, Meta, UnsetType

from .errors import UserError, suggestion

SYSTEM_CONFIG = Path("/etc/mailfilter/mailfilter.yaml")
SYSTEM_STATE = Path("/var/lib/mailfilter")

# Where errors cost least, with a false positive counted as ten missed spams.
DEFAULT_TAG = 0.25

Positive = Annotated[int, Meta(ge=1)]
Seconds = Annotated[float, Meta(gt=0, le=86400)]
Threshold = float | str  # a score, or a budget such as "1 in 200"

_ENDPOINT = re.compile(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})")
_BUDGET = re.compile(r"\s*1\s*(?:in|/)\s*([1-9][\d,_]{0,12})\s*", re.I)
_LABEL = re.compile(r"\w[\w.+-]{0,39}")
_PATHS = ("state", "tls_certificate", "tls_key", "upstream_ca_file")


class Endpoint(NamedTuple):
    host: str  # a path, when port is None
    port: int | None

    def __str__(self) -> str:
        if self.port is None:
            return f"unix:{self.host}"
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def local(self) -> bool:
        if self.port is None or self.host == "localhost":
            return True
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return False


def endpoint(text: str, key: str) -> Endpoint:
    if text.startswith(("unix:/", "/")):
        return Endpoint(text.removeprefix("unix:"), None)
    match = _ENDPOINT.fullmatch(text)
    if not match or int(match[3]) > 65535:
        raise ValueError(f"{key}: {text!r} is not HOST:PORT, [IPv6]:PORT or unix:/PATH")
    return Endpoint(match[1] or match[2], int(match[3]))


def budget(threshold: str, key: str = "a threshold") -> int:
    """The N of "1 in N"."""
    match = _BUDGET.fullmatch(threshold)
    if not match or (one_in := int(re.sub("[,_]", "", match[1]))) < 2:
        raise ValueError(f"{key}: {threshold!r} is neither a score nor a budget like '1 in 200'")
    return one_in


def label_name(text: str) -> str:
    """Labels are compared in lower case, with hyphens for spaces."""
    name = "-".join(normalize("NFKC", text).lower().split())
    if not _LABEL.fullmatch(name):
        raise ValueError(
            f"{text[:60]!r} cannot be a label: use up to 40 letters, digits or - _ . +"
        )
    return name


def networks(texts: list[str], key: str = "") -> list[IPv4Network | IPv6Network]:
    try:
        return [ip_network(text, strict=False) for text in texts]
    except ValueError as error:
        raise ValueError(f"{key}: {error}; write it like 192.0.2.0/24") from None


class Section(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Override(Section):
    """What differs for one recipient or domain."""

    tag_above: Threshold | UnsetType = UNSET
    quarantine_above: Threshold | UnsetType | None = UNSET
    reject_above: Threshold | UnsetType | None = UNSET
    subject_tag: str | UnsetType | None = UNSET

    def __post_init__(self) -> None:
        _check_rule(self)


class ModelOptions(Section):
    method: Literal["weighted", "multinomial", "bernoulli"] = "weighted"
    count: Literal["set", "bag"] = "set"
    alpha: Annotated[float, Meta(ge=0)] = 1.0
    stop_words: str | None = None
    drop_top: Annotated[int, Meta(ge=0)] = 0
    min_count: Positive = 1
    min_length: Positive = 1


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
    drain_timeout: Seconds = 30
    lessons: Annotated[int, Meta(ge=100)] = 200_000
    recent_days: Annotated[float, Meta(ge=0)] = 7
    recent_size: Positive = 2**30
    quarantine_size: Positive = 2**30


class Config(Section):
    mode: Literal["proxy", "mx", "before-queue", "after-queue", "lmtp"] = "proxy"
    listen: str | list[str] = "127.0.0.1:10025"
    upstream: str | None = None
    domains: list[str] = []
    hostname: str = ""
    workers: Annotated[int, Meta(ge=0, le=64)] = 1
    pass_client: Literal["proxy", "xclient"] | None = None
    trusted_peers: list[str] = msgspec.field(default_factory=lambda: ["127.0.0.0/8", "::1"])
    balancers: list[str] = []
    tls_certificate: str | None = None
    tls_key: str | None = None
    upstream_tls: bool | None = None
    upstream_ca_file: str | None = None
    metrics: str | None = None

    state: str = ""
    store: str | None = None

    tag_above: Threshold = DEFAULT_TAG
    unsure_above: float = -0.25
    quarantine_above: Threshold | None = None
    reject_above: Threshold | None = None
    subject_tag: str | None = None
    recipients: dict[str, Override] = {}
    allow_senders: list[str] = []
    block_senders: list[str] = []

    ham_labels: list[str] = msgspec.field(default_factory=lambda: ["ham", "newsletter"])
    spam_labels: list[str] = msgspec.field(default_factory=lambda: ["spam", "phishing"])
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
        if not self.listeners:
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
        networks(self.trusted_peers, "trusted_peers")
        networks(self.balancers, "balancers")
        self._check_labels()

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
    def listeners(self) -> list[Endpoint]:
        texts = [self.listen] if isinstance(self.listen, str) else self.listen
        return [endpoint(text, "listen") for text in texts]

    @property
    def upstream_endpoint(self) -> Endpoint:
        scheme, _, rest = (self.upstream or "").partition("://")
        if scheme not in ("smtp", "lmtp"):
            raise ValueError("upstream: write smtp://HOST:PORT, lmtp://HOST:PORT or lmtp:///PATH")
        return endpoint(rest.rstrip("/"), "upstream")

    @property
    def may_refuse(self) -> bool:
        """Behind a queue, refusing a message would bounce it to a forged sender."""
        return self.mode not in ("after-queue", "lmtp")


def _check_rule(rule: "Override | Config") -> None:
    for key in ("tag_above", "quarantine_above", "reject_above"):
        value = getattr(rule, key)
        if isinstance(value, str):
            budget(value, key)
        elif isinstance(value, float) and not abs(value) < 1000:
            raise ValueError(f"{key}: give a score between -1000 and 1000")
    if rule.subject_tag and not re.fullmatch(r"[!-~]([ -~]{0,38}[!-~])?", rule.subject_tag):
        raise ValueError("subject_tag: use up to 40 printable ASCII characters, like '[SPAM]'")


def find_file(named: str | None) -> Path | None:
    """An empty name means no file, not even the system's."""
    path = os.environ.get("MAILFILTER_CONFIG") if named is None else named
    if path is not None:
        return Path(path) if path else None
    return SYSTEM_CONFIG if SYSTEM_CONFIG.exists() else None


def load(file: Path | None, **flags: object) -> Config:
    """The file, then the environment, then the flags that are not None."""
    data = _read(file) if file else {}
    for key in ("state", "store"):
        if value := os.environ.get(f"MAILFILTER_{key.upper()}"):
            data[key] = value
    data |= {key: value for key, value in flags.items() if value is not None}
    rules = data.get("recipients")
    for section in [data, *(rules.values() if isinstance(rules, dict) else ())]:
        for key in ("quarantine_above", "reject_above", "subject_tag"):
            if isinstance(section, dict) and section.get(key) is False:  # how YAML reads `off`
                section[key] = None
    where = f"{file}: " if file else ""
    try:
        config = msgspec.convert(data, Config)
    except msgspec.ValidationError as error:
        raise UserError(where + _explain(str(error))) from None
    if not config.state:
        home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
        config.state = str(SYSTEM_STATE if SYSTEM_STATE.exists() else Path(home, "mailfilter"))
    return config


def _read(file: Path) -> dict[str, Any]:
    from .yamlfile import read_mapping  # only a config file needs PyYAML's import time

    data = read_mapping(file)
    for key in ("model", "feedback", "limits", "recipients"):
        if data.get(key, {}) is None:  # a section whose keys are all commented out
            del data[key]
    model = data.get("model")
    for section, keys in ((data, _PATHS), (model, ["stop_words"])):
        for key in keys:
            if isinstance(section, dict) and section.get(key) and isinstance(section[key], str):
                section[key] = str(file.absolute().parent / os.path.expanduser(section[key]))
    return data


def _explain(problem: str) -> str:
    """Turn msgspec's report into the key, what is wrong, and what would be right."""
    problem, _, place = problem.partition(" - at `$")
    path = [part for part in re.split(r"[.\[\]`]+", place) if part]
    sections = {
        "model": ModelOptions,
        "feedback": Feedback,
        "limits": Limits,
        "recipients": Override,
    }
    section = sections.get(path[0] if path else "", Config)
    prefix = ".".join(path) + ": " if path else ""
    if unknown := re.search(r"unknown field `(.*)`", problem, re.S):
        return f"{prefix}unknown key {unknown[1]}; " + suggestion(
            unknown[1], list(section.__struct_fields__)
        )
    if choice := re.match(r"Invalid enum value (.*)", problem):
        choices = re.findall(r"'([\w-]+)'", str(section.__annotations__[path[-1]]))
        return f"{prefix}{choice[1]} is not allowed; choose from {', '.join(choices)}."
    plain = {"str": "text", "int": "whole number", "float": "number", "bool": "true or false"}
    plain |= {"array": "list", "object": "mapping", "null": "nothing"}
    if problem.startswith("Expected"):
        problem = re.sub(r"\w+", lambda word: plain.get(word[0], word[0].lower()), problem)
    return prefix + problem.replace("`", "").replace(" | ", " or ")
