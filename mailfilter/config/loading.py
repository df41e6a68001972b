"""Read the config from a file, the environment and flags."""

import os
from pathlib import Path
from typing import Any

import msgspec

from ..errors import UserError
from .schema import Config

SYSTEM_CONFIG = Path("/etc/mailfilter/mailfilter.yaml")
SYSTEM_STATE = Path("/var/lib/mailfilter")

_PATHS = ("state", "tls_certificate", "tls_key", "upstream_ca_file")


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
        if text := os.environ.get(f"MAILFILTER_{key.upper()}"):
            data[key] = text
    for key, value in flags.items():
        if isinstance(value, dict) and isinstance(data.get(key), dict):
            data[key] |= value
        elif value is not None:
            data[key] = value
    rules = data.get("recipients")
    for section in [data, *(rules.values() if isinstance(rules, dict) else ())]:
        for key in ("tag_above", "quarantine_above", "reject_above", "subject_tag", "dns_servers"):
            if isinstance(section, dict) and (
                section.get(key) is False or section.get(key) == "off"
            ):  # how YAML reads `off`
                section[key] = None
    where = f"{file}: " if file else ""
    try:
        config = msgspec.convert(data, Config)
    except msgspec.ValidationError as error:
        from .mistakes import find_mistake

        raise UserError(where + (find_mistake(data, Config) or str(error))) from None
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
