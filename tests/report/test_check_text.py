import io

import pytest

from driftgate.documents.figures import Source
from driftgate.documents.result import CheckResult, Finding, RowFinding, Tolerance
from driftgate.report.check import print_check
from driftgate.report.terminal import Terminal

SLOWER = {
    "metric": "latency_p95_ms",
    "status": "drift",
    "unit": "ms",
    "baseline": 412.0,
    "current": 1236.0,
    "delta": 2.0,
    "tolerance": Tolerance(relative=0.2),
    "baseline_samples": 1830,
    "current_samples": 1790,
}
ERRORS = SLOWER | {
    "metric": "error_rate",
    "status": "ok",
    "unit": "rate",
    "baseline": 0.0,
    "current": 0.015,
    "delta": None,
    "tolerance": Tolerance(relative=0.25, absolute=0.02),
}


@pytest.fixture
def render(monkeypatch):
    def text(columns=80, **fields):
        monkeypatch.setenv("COLUMNS", str(columns))
        monkeypatch.delenv("FORCE_COLOR", raising=False)
        stream = io.StringIO()
        result = CheckResult(**{"verdict": "drift", "exit_code": 1, "summary": "Slower."} | fields)
        print_check(Terminal(stream), result)
        return stream.getvalue()

    return text


def row(name, **fields):
    return RowFinding(**SLOWER | {"dimension": "operation", "name": name, "blocks": False} | fields)


def test_a_finding_is_one_row_in_80_columns(render):
    lines = render(findings=[Finding(**SLOWER), Finding(**ERRORS)]).splitlines()

    assert " ".join(lines[2].split()) == (
        "latency_p95_ms 412 ms 1,236 ms +200.0% ±20% 1,830/1,790 drift"
    )
    assert lines[3].split()[:4] == ["error_rate", "0%", "1.5%", "+1.50pt"]
    assert max(map(len, lines)) <= 80
    assert lines[-1] == "DRIFT (exit 1): Slower."


@pytest.mark.parametrize("columns", [20, 60, 80])
def test_no_figure_is_cut_however_narrow_the_log(render, columns):
    wide = {"metric": "response_speed_p95_ms", "status": "zero_baseline"}
    text = render(columns, findings=[Finding(**SLOWER | wide | {"baseline_samples": 10**8})])
    assert {*wide.values(), "100,000,000/1,790", "1,236", "+200.0%"} <= set(text.split())


def test_blocking_rows_come_first_and_the_rest_are_capped(render):
    rows = [row(f"minor-{n}") for n in range(25)] + [row("fine", status="ok")]
    text = render(breakdown=[*rows, row("culprit", blocks=True), row("gone", status="unmeasured")])

    assert text.index("culprit") < text.index("minor-")
    assert text.count("minor-") == text.count("(not blocking)") == 5
    assert "And 20 more" in text
    assert "operation gone: unmeasured" in text
    assert "fine" not in text


def test_what_was_not_compared_is_named_with_its_reason(render):
    thin = Finding(**SLOWER | {"status": "insufficient", "reason": "needs 17 more"})
    text = render(findings=[thin], not_gated={"latency_p99_ms": "gated on request"})
    assert "latency_p95_ms: needs 17 more" in text
    assert "latency_p99_ms: gated on request" in text


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("[bold]x[/oops] :smile:", "[bold]x[/oops] :smile:"),
        ("a\x1b[2J\x9bb\u202e", r"a\x1b[2J\x9bb\u202e"),
        ("a\r\nPASS", r"a\r\nPASS"),
        ("::error::x", "::error::x"),
        ("##[error]x", r"##\[error]x"),
        ("Café::支払い", "Café::支払い"),
    ],
)
def test_names_stay_text(render, name, shown):
    text = render(
        200,
        summary=name,
        source=Source(kind="local", project=name),
        findings=[Finding(**SLOWER | {"metric": name})],
        breakdown=[row(name)],
        notes=[name],
    )
    assert text.count(shown) == 5
    assert all(line.isprintable() for line in text.split("\n"))
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())
