# mailfilter as the MX, in front of Postfix. Put in your own domain and host name.
mode: mx
listen: ["0.0.0.0:25", "[::]:25"]
upstream: smtp://127.0.0.1:10026
domains: [example.com]
hostname: mx.example.com
tls_certificate: /etc/mailfilter/fullchain.pem
tls_key: /etc/mailfilter/privkey.pem
