import re
from pathlib import Path

import pytest

from driftgate.config import Settings, load_settings
from driftgate.errors import DriftgateError

SHIPPED = Path(__file__).parents[1] / "config" / "driftgate.yaml"


def load(tmp_path, text, **overrides):
    path = tmp_path / "driftgate.yaml"
    path.write_bytes(text.encode())
    return load_settings(path, **overrides)


def test_the_shipped_config_states_the_defaults():
    assert load_settings(SHIPPED) == Settings()


def test_the_shipped_examples_are_valid(tmp_path):
    uncommented = re.sub(r"(?m)^( *)# ( *(?:- )?[a-z][\w.-]*:( |$))", r"\1\2", SHIPPED.read_text())
    settings = load(tmp_path, uncommented)
    assert settings.public_url == "https://driftgate.example.com"
    assert settings.policy.projects["checkout"].tolerances == {"error_rate": "0.5pt"}


def test_a_config_saved_on_windows_reads_the_same(tmp_path):
    text = "policy:\n\n  projects:\n    café:\n      min_samples: 5\n"
    saved = load(tmp_path, "\ufeff" + text.replace("\n", "\r\n"))
    assert saved == load(tmp_path, text)
    assert saved.policy.projects["café"].min_samples == 5


def test_a_config_copied_from_a_page_reads_the_same(tmp_path):
    text = "policy:\n  min_samples: 5\n"
    assert load(tmp_path, text.replace(" ", "\xa0")) == load(tmp_path, text)


def test_a_price_may_be_quoted_or_have_an_exponent(tmp_path):
    price = load(tmp_path, "prices: {m: {input: '3', output: 1e-3}}").prices["m"]
    assert (price.input, price.output) == (3, 0.001)


def test_a_flag_beats_the_file(tmp_path):
    assert load(tmp_path, "store: a.db", store="b.db").store == "b.db"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("retension: 3d", r"unknown key retension \(did you mean retention\?\)"),
        ("polcy:", "unknown key polcy"),
        ("policy: {min_sample: 3}", "unknown key policy.min_sample"),
        ("policy: {tolerances: {latency_p59_ms: 5%}}", "latency_p59_ms"),
        ("grpc: 4317\nretention: soon", "grpc: .*retention: "),
        ("store: a\nstore: b", "line 2 .* store is set twice"),
        ("public_url:", "public_url has no value"),
        ("prices: {m: {input: yes, output: 1}}", "prices.m.input: .*number"),
        ("store: [", "not valid YAML"),
        ("- store", "key: value"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(DriftgateError, match=cause):
        load(tmp_path, text)
