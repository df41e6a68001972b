# mailfilter's settings. Every key stands here with its default; set `upstream`, `milter` or `spamd`.
# Paths are relative to this file. `mailfilter doctor` checks it. A reload applies it, except that
# listen, milter, spamd, metrics, web and state need a restart.

## Mail in and out

# The mail server: smtp://HOST:PORT, lmtp://HOST:PORT, or smtp:///PATH and lmtp:///PATH for a
# Unix socket.
upstream: smtp://127.0.0.1:10026

# Where mailfilter stands. The folders beside this file have a recipe for each of the last four.
#   proxy         in front of any SMTP server
#   mx            on port 25, passing the real client on
#   before-queue  as Postfix's smtpd_proxy_filter
#   after-queue   as Postfix's content_filter; never refuses spam
#   lmtp          speaks LMTP, in front of Dovecot; never refuses spam
#mode: proxy

# HOST:PORT, "[IPv6]:PORT" or unix:/PATH, or a list of them. null is 127.0.0.1:10025, or no SMTP
# port at all if there is a milter or spamd and no upstream.
#listen: null

# Where to be a milter, and where to speak SpamAssassin's protocol, in the same forms.
#milter: null
#spamd: null

# The networks that may use those two beside loopback. Neither protocol has authentication.
#mail_servers: []

# The networks that may send users' reports to spamd, as may its Unix socket. Empty allows nobody.
#spamd_teachers: [127.0.0.0/8, "::1"]

# Judge and record, and add X-Mailfilter-* fields, but change and refuse nothing.
#watch: false

# Your own domains, such as [example.com, .example.com] with its subdomains. Forgeries of them are
# caught. In modes proxy and mx, other recipients are refused. Needed wherever outsiders can
# connect: beyond loopback, in mode mx and behind balancers.
#domains: []

# Our name in the greeting and in Received. Empty means the machine's.
#hostname: ""

# Worker processes; 0 is one per core.
#workers: 1

# Make the upstream treat the real client as its own: proxy (a PROXY header) or xclient.
# Without it, mode mx uses proxy, and mode before-queue uses xclient if the upstream offers it.
#pass_client: null

# Who may name the real client with XFORWARD. They are also free of connections_per_client.
#trusted_peers: [127.0.0.0/8, "::1"]

# Networks whose connections start with a PROXY header, version 1 or 2.
#balancers: []

# PEM files for STARTTLS. The key may be in the certificate's file.
#tls_certificate: null
#tls_key: null

# Verified STARTTLS to the upstream. null means true, except on loopback and Unix sockets.
#upstream_tls: null
# The authority to trust for that, if not the system's.
#upstream_ca_file: null

# Serve /metrics and /health over HTTP, such as on 127.0.0.1:9725.
#metrics: null

# Serve the console here, such as on 127.0.0.1:10080 or unix:/PATH. Beyond loopback it speaks
# HTTPS, with tls_certificate.
#web: null
# The address at which people reach it, such as https://mail.example.com/filter.
#web_url: null

## The store

# Empty means /var/lib/mailfilter if that exists, else ~/.local/state/mailfilter.
#state: ""

# A postgresql:// URL, for several machines to share one model. null is SQLite, in `state`.
#store: null

## What to do with a score

# Each threshold is a score, or a budget such as "1 in 200": at most that much ham goes over it.
# Each can be off.
#tag_above: 0.25
#quarantine_above: null
#reject_above: null

# From this score up to tag_above, the verdict is `unsure`. Such mail is delivered untagged.
#unsure_above: -0.25

# Put before the subject of spam, such as "[SPAM]". It breaks the sender's DKIM signature.
#subject_tag: null

# tag_above, quarantine_above, reject_above and subject_tag per address or domain, such as
#     recipients: {example.org: {reject_above: 1}, sales@example.org: {reject_above: null}}
#recipients: {}

# What separates a user's name from an extension (ann+shop), as in Postfix. Empty means +. Then
# ann-shop also gets ann's rule, unless that would hold or refuse more mail.
#recipient_delimiter: ""

## Senders

# Addresses or domains, in From or on the envelope, whose mail is ham or spam. `mailfilter allow` and
# `block` keep further lists. Blocked mail is refused where the mode allows.
#allow_senders: []
#block_senders: []

# Networks whose mail is our users' own, as is that of clients who have logged in. It is not
# filtered and may go to any domain, and it tells us whom the users write to.
#outbound_clients: []

# The servers in front of us whose Authentication-Results to believe. Each must remove the fields
# that come to it under its name.
#trusted_authserv_ids: []

# For our own checks of DKIM, SPF and DMARC, as IP:PORT. Empty is the system's, and off makes none.
#dns_servers: []

## The model

# Learn from its own sure verdicts. They last for limits.recent_days, so 0 there turns it off too.
#self_learning: true

# A change to spam_labels or model refits the model from the ledger.

# The labels that can be taught. ham and spam are always among them.
#ham_labels: [ham, newsletter]
#spam_labels: [spam, phishing]

#model:
#  method: weighted  # or multinomial or bernoulli
#  count: set        # or bag, for multinomial: a word counts each time that it occurs
#  alpha: 1.0        # smoothing; 1 is Laplace's
#  stop_words: null  # a file of words to ignore
#  drop_top: 0       # ignore this many of the most frequent tokens
#  min_count: 1      # ignore tokens that were seen less often
#  min_length: 1     # ignore shorter words

## Reports from users: mail attached to a message to one of these addresses is learned.

#feedback:
#  addresses: {}  # such as {spam@example.com: spam, ham@example.com: ham}
#  clients: []    # the networks that may report, such as [10.0.0.0/8]
#  per_hour: 100  # messages from one reporter

## Limits. Sizes are in bytes and times in seconds.

#limits:
#  message_size: 52428800
#  recipients: 1000             # of one message
#  connections: 2000            # per worker; past it, the longest idle client is dropped
#  connections_per_client: 50   # per worker
#  hops: 50                     # Received fields
#  idle_timeout: 300            # for a client's next command or piece of data
#  data_timeout: 1800           # for a whole message
#  upstream_timeout: 60         # for the upstream's answer to a command
#  delivery_timeout: 600        # for its answer to the message
#  store_timeout: 15            # to store a held message; other PostgreSQL queries get 4 times this
#  drain_timeout: 30            # for messages on their way in when the daemon is stopped
#  lessons: 200000              # past it, the largest label's oldest lessons retire
#  recent_days: 7               # how long excerpts and envelopes are kept; 0 keeps none
#  recent_size: 1073741824
#  quarantine_size: 1073741824  # when it is full, mail that would be held is deferred
