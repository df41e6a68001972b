"""What is kept: the ledger and its counts, recent mail and the quarantine."""
