import re

import pytest
from harness import ROOT
from msgspec import structs

from mailfilter import config as configuration

SAMPLE = ROOT / "config/mailfilter.yaml"


def test_the_sample_shows_every_key_with_its_default(tmp_path):
    uncommented = tmp_path / "all.yaml"
    text = re.sub(r"(?m)^#(\w+:|  \w+:)", r"\1", SAMPLE.read_text())
    uncommented.write_text(text)
    config = configuration.load(uncommented)
    assert (
        config == configuration.load(None, upstream=config.upstream) == configuration.load(SAMPLE)
    )
    for section in (config, config.model, config.feedback, config.limits):
        for key in structs.asdict(section):
            assert re.search(rf"(?m)^ *{key}:", text), key


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("reject_abov: 2", "unknown key reject_abov; did you mean reject_above?"),
        ("limits: {hop: 2}", "limits: unknown key hop; did you mean hops?"),
        ("recipients: {a.example: {tag: 1}}", "recipients.a.example: unknown key tag"),
        (
            "recipients: {a.example: {tag_above: []}}",
            "a.example.tag_above: expected number or text or nothing, got list",
        ),
        ("domains: [a.example, 5]", "domains.2: expected text, got whole number"),
        ("limits: {idle_timeout: 0.0}", "idle_timeout: expected number > 0 and <= 86400, got 0.0"),
        ("limits: 5", "limits: expected mapping, got whole number"),
        ("pass_client: xforward", "'xforward' is not allowed; choose from proxy, xclient."),
        ("5: 5", "unknown key 5"),
        ("workers: many", "workers: expected whole number >= 0 and <= 64, got text"),
        ("limits: {hops: 0}", "limits.hops: expected whole number >= 1"),
        ("mode: milter", "mode: 'milter' is not allowed; choose from after-queue, before-queue,"),
        ("tag_above: high", "tag_above: 'high' is neither a score nor a budget"),
        ("reject_above: .nan", "reject_above: give a score between"),
        ("listen: localhost", "listen: 'localhost' is not HOST:PORT"),
        ("upstream: 127.0.0.1:25", "upstream: write smtp://HOST:PORT"),
        ("upstream: smtp://127.0.0.1:10025", "upstream: this is mailfilter's own address"),
        ("trusted_peers: [office]", "trusted_peers: 'office' does not appear"),
        ('subject_tag: "a\\nb"', "subject_tag: use up to 40 printable"),
        ("ham_labels: [phishing]", "phishing is in ham_labels too"),
        ("feedback: {addresses: {a@b: spam}}", "feedback: clients: list the networks"),
        ("model: {count: bag}", "model: count bag needs the method multinomial"),
        ("workers: 1\nworkers: 2", "line 2: workers is set twice"),
        ("a: [", "line 2"),
        ("- a", "expected lines of `key: value`"),
    ],
)
def test_a_bad_config_names_the_key_and_the_fix(site, text, complaint):
    site.config.write_text(text + "\n")
    assert complaint in site.error("status", "--state", site.state)


def test_a_config_file_must_name_its_upstream(site):
    site.configure(upstream=None)
    assert "upstream: name the mail server" in site.error("serve")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(tmp_path, encoding):
    file = tmp_path / "a.yaml"
    file.write_bytes("workers: 3\r\nlimits:\r\n\r\nstate: here\r\n".encode(encoding))
    config = configuration.load(file)
    assert (config.workers, config.state) == (3, str(tmp_path / "here"))


def test_flags_beat_the_environment_which_beats_the_file(site, monkeypatch):
    monkeypatch.setenv("MAILFILTER_STATE", "/from/environment")
    monkeypatch.setenv("MAILFILTER_CONFIG", str(site.config))
    file = configuration.find_file(None)
    assert configuration.load(file).state == "/from/environment"
    assert configuration.load(file, state="/from/flag").state == "/from/flag"
