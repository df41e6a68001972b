# The container's own config. To change it, mount another at /etc/mailfilter/mailfilter.yaml.
milter: 0.0.0.0:10027
spamd: 0.0.0.0:10783
# Publish those ports only to your mail server: neither protocol has authentication.
mail_servers: [10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16]
metrics: 127.0.0.1:9725
state: /var/lib/mailfilter
