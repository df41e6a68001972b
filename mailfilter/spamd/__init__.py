"""SpamAssassin's spamd protocol, translated to and from `service/`."""
