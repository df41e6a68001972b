"""Where labelled mail comes from: files, mailboxes, IMAP, indexes and tables."""
