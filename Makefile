PYTHON ?= python3
# The extras of `make install`, such as EXTRAS=[postgres,imap,report].
EXTRAS ?=
# The config that a first `make install` puts in place.
CONFIG ?= config/mailfilter.yaml
# Labelled mail for the benchmarks: a file of LABEL PATH lines.
INDEX ?= $(error give the mail to measure on: make $@ INDEX=path/to/index)

.PHONY: run demo console test lint bench boot accuracy rules soak install

run: .venv/.run
	.venv/bin/mailfilter serve --web 127.0.0.1:10080

demo: .venv/.run
	.venv/bin/python examples/demo.py

console: .venv/.run
	.venv/bin/python examples/console.py

test: .venv/.dev
	.venv/bin/python -m pytest

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench:
	benchmarks/debian13 python /src/benchmarks/speed.py $(addprefix /host,$(abspath $(INDEX)))

boot:
	benchmarks/debian13 --boot

accuracy: .venv/.dev
	.venv/bin/python benchmarks/accuracy.py $(INDEX)

rules: .venv/.dev
	.venv/bin/python benchmarks/rules.py $(INDEX)

soak: .venv/.dev
	.venv/bin/python -m pytest tests/test_soak.py --full -s

.venv/.run: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	.venv/bin/python -m compileall -q mailfilter
	touch $@

.venv/.dev: .venv/.run
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

# The service cannot see home folders, so it gets the system's Python.
install: PYTHON = /usr/bin/python3
install:
	umask 022 && $(PYTHON) -m venv $(DESTDIR)/opt/mailfilter
	umask 022 && $(DESTDIR)/opt/mailfilter/bin/python -m pip install --quiet '.$(EXTRAS)'
	mkdir -p $(DESTDIR)/usr/local/bin
	ln -sf /opt/mailfilter/bin/mailfilter $(DESTDIR)/usr/local/bin/
	install -Dm644 -t $(DESTDIR)/etc/systemd/system systemd/*.service systemd/*.socket systemd/*.timer
	install -Dm644 systemd/sysusers.conf $(DESTDIR)/etc/sysusers.d/mailfilter.conf
	install -Dm644 systemd/tmpfiles.conf $(DESTDIR)/etc/tmpfiles.d/mailfilter.conf
	systemd-sysusers $(if $(DESTDIR),--root=$(DESTDIR)) mailfilter.conf
	systemd-tmpfiles $(if $(DESTDIR),--root=$(DESTDIR)) --create mailfilter.conf
	test -e $(DESTDIR)/etc/mailfilter/mailfilter.yaml || \
		(umask 027 && cat $(CONFIG) > $(DESTDIR)/etc/mailfilter/mailfilter.yaml)
