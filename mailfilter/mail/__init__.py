"""Mail as bytes: reading mailboxes, taking excerpts and splicing headers."""
