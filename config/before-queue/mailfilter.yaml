# mailfilter as Postfix's smtpd_proxy_filter: it can refuse spam while the sender is connected.
mode: before-queue
listen: 127.0.0.1:10025
upstream: smtp://127.0.0.1:10026
# Mail is deferred if Postfix will not be told the real client; see master.cf.
pass_client: xclient
# Local programs' mail is your own, and is not filtered.
outbound_clients: [127.0.0.1, "::1"]
