"""SMTP and LMTP in lockstep with an upstream. Nothing here knows what spam is."""
