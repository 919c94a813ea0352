import json
from dataclasses import replace

import pytest

from driftgate.baselines.validation import decode_baseline, validate_baseline
from driftgate.documents.figures import Figure
from driftgate.errors import MalformedError

VALID = {
    "version": 1,
    "at": "2027-01-02T12:00:00Z",
    "source": {"kind": "local", "project": "shop"},
    "window": {"period": "week", "end": "2027-01-02T12:00:00Z"},
    "metrics": {"latency_p50_ms": {"value": 100, "samples": 50}},
}
END = VALID["window"]["end"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3, "metrics": []}, "format version 3.*Upgrade"),
        ({"version": 0}, "version"),
        ({"at": "2027-01-02T12:00:00"}, "at must state its time zone"),
        ({"window": {"start": "2027-01-01T00:00:00", "end": END}}, "window.start must state"),
        ({"window": {"start": "2028-01-01T00:00:00Z", "end": END}}, "after window.end"),
        ({"window": {"end": "0001-01-01T00:00:00+10:00"}}, "year 1"),
        ({"window": {"period": "fortnight", "end": END}}, "'fortnight'"),
        ({"source": {"kind": "collector", "project": "shop"}}, "source.url"),
        ({"source": {"kind": "local", "project": ""}}, "source.project"),
        ({"metrics": {"latency_p50_ms": {"value": -1, "samples": 50}}}, "not negative"),
        ({"metrics": {"latency_p50_ms": {"value": 1, "samples": -1}}}, "count of samples"),
        ({"metrics": {"latency_p50_ms": {"value": None, "samples": 50}}}, "needs a value"),
        ({"metrics": {"error_rate": {"value": 5, "samples": 50}}}, "cannot be over 1"),
        ({"sketches": {"latency": {"centroids": [{"m": 1, "c": -1}]}}}, "centroids"),
    ],
)
def test_a_faulty_baseline_is_refused_with_the_fault(change, message):
    with pytest.raises(MalformedError, match=message):
        decode_baseline(json.dumps(VALID | change))


@pytest.mark.parametrize(
    "url", ["postgresql://me:hunter2@db/gate", "postgresql://db/gate?password=hunter2"]
)
def test_a_password_in_a_source_is_refused_and_not_repeated(url):
    source = {"kind": "database", "url": url, "project": "shop"}
    with pytest.raises(MalformedError, match=r"source\.url.*password") as refusal:
        decode_baseline(json.dumps(VALID | {"source": source}))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("text", ["", "[]", "{}", json.dumps(VALID)[:-9]])
def test_what_is_not_a_baseline_is_refused(text):
    with pytest.raises(MalformedError, match="not valid"):
        decode_baseline(text)


@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_value_that_every_window_would_satisfy_is_refused(value):
    baseline = decode_baseline(json.dumps(VALID))
    with pytest.raises(MalformedError, match="finite"):
        validate_baseline(replace(baseline, metrics={"x": Figure(value=value, samples=50)}))
