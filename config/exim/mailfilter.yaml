# mailfilter in spamd's place, on the port where Exim and spamc look for it.
spamd: [127.0.0.1:783, unix:/run/mailfilter/spamd.sock]
#domains: [example.com]
