"""The running service: a supervisor, its workers, and what they do with each message."""
