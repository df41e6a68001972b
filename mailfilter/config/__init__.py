"""Typed settings. config/mailfilter.yaml documents each key."""

from .loading import find_file, load
from .schema import DEFAULT_TAG, Config, ModelOptions, Override, Threshold, budget, label_name

__all__ = [
    "DEFAULT_TAG",
    "Config",
    "ModelOptions",
    "Override",
    "Threshold",
    "budget",
    "find_file",
    "label_name",
    "load",
]
