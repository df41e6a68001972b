# mailfilter as Postfix's content_filter. Spam is tagged or held, never refused.
mode: after-queue
listen: 127.0.0.1:10025
upstream: smtp://127.0.0.1:10026
# Local programs' mail is your own, and is not filtered.
outbound_clients: [127.0.0.1, "::1"]
