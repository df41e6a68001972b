# Any image with Python 3.11 or later and its venv module will do.
ARG BASE=python:3.13-slim
FROM ${BASE}

ARG EXTRAS=[postgres,imap]
COPY pyproject.toml README.md /source/
COPY mailfilter /source/mailfilter
RUN python3 -m venv /opt/mailfilter \
    && /opt/mailfilter/bin/pip install --no-cache-dir "/source${EXTRAS}" \
    && rm -r /source \
    && useradd --system --uid 10025 --user-group mailfilter \
    && install -d -o mailfilter -g mailfilter -m 770 /var/lib/mailfilter
COPY config/docker/mailfilter.yaml /etc/mailfilter/

ENV PATH=/opt/mailfilter/bin:$PATH
USER 10025
VOLUME /var/lib/mailfilter
EXPOSE 10027 10783
HEALTHCHECK --start-period=60s CMD ["python3", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9725/health', timeout=10)"]
ENTRYPOINT ["mailfilter"]
CMD ["serve"]
