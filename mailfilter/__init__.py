"""A spam filter for mail servers, which uses naive Bayes and learns while it runs."""

__version__ = "0.2.0"
