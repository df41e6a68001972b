# mailfilter between the mail server and Dovecot. Spam is tagged or held, never refused.
mode: lmtp
listen: 127.0.0.1:10025
upstream: lmtp:///run/dovecot/lmtp-mailfilter
# For Dovecot, when users move mail into or out of Junk.
spamd: unix:/run/mailfilter/spamd.sock
