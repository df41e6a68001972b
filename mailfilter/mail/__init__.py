"""One message: its MIME parts, HTML, excerpt, identity and header edits."""
