"""The SMTP and LMTP client that hands mail to the upstream. It knows nothing of spam."""
