# mailfilter as a milter for Postfix or Sendmail. Put in your own domains.
milter: 127.0.0.1:10027
# For Dovecot, when users move mail into or out of Junk.
spamd: unix:/run/mailfilter/spamd.sock
#domains: [example.com]
# Local programs' mail is your own, and is not filtered.
outbound_clients: [127.0.0.1, "::1"]
# To try it beside the filter that you have:
#watch: true
