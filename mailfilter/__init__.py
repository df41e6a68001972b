"""An SMTP proxy that filters spam with naive Bayes and learns while it runs."""

__version__ = "0.2.0"
