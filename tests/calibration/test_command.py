import httpx
import pytest

from driftgate.config import load_settings
from driftgate.documents.result import Tolerance
from driftgate.gate.policy import ProjectPolicyConfig, resolve_policy
from driftgate.report.calibration import policy_yaml, setting
from driftgate.report.terminal import Terminal

NAMES = [
    "no",
    "1.0",
    "null",
    "~",
    "<<",
    "a: b # c",
    "##[error]x",
    "::x",
    "café ☕",
    "'\"\\",
    "x" * 200,
]


def pasted(text, tmp_path):
    path = tmp_path / "pasted.yaml"
    path.write_text(text)
    return load_settings(path).policy


def test_the_printed_policy_is_the_one_proposed(send, gate, tmp_path):
    name = "shop/café: [eu] #1"
    send([{"GET /": 100, "GET /x": ms} for ms in [100] * 24 + [100, 300] * 12], project=name)
    text = gate("calibrate", "-p", name, "--window", "1m")
    document = gate("calibrate", "-p", name, "--window", "1m", "--format", "json").json
    assert (text.code, document["window"]) == (0, "1m")
    assert "latency_p50_ms of operation GET /x, in 12 checks" in text.out

    policy = pasted(text.out[text.out.index("# Paste") :], tmp_path)
    assert policy == pasted(document["policy"], tmp_path)
    assert resolve_policy(policy, name).ignored == {"GET /x"}


@pytest.mark.parametrize("name", [*NAMES, "two\nlines\x1b[2J", " padded "])
def test_any_name_survives_printing_and_pasting(name, capsys, tmp_path):
    settings = {"cost_per_call_usd": setting(Tolerance(absolute=2.5e-7), "usd")}
    for line in policy_yaml(name, ProjectPolicyConfig(tolerances=settings)).splitlines():
        Terminal().line(line)
    rules = resolve_policy(pasted(capsys.readouterr().out, tmp_path), name).rules
    assert rules["cost_per_call_usd"].tolerance == Tolerance(absolute=2.5e-7)


def test_window_flags_choose_the_history(send, gate):
    send([100] * 6 + [300] * 12)
    recent = gate("calibrate", "-p", "shop", "--since", "10m", "--format", "json").json
    assert (recent["current"]["checks"], recent["current"]["drift"]) == (5, 0)
    refused = gate("calibrate", "-p", "shop", "--since", "1m")
    assert (refused.code, refused.out) == (5, "")
    assert "Too little history" in refused.err


def test_the_route_answers_and_refuses_an_empty_window(send, server):
    send([100] * 12)
    route = f"{server.url}/api/v1/calibration?project=shop&window="
    assert httpx.get(f"{route}1m").json()["current"]["checks"] == 6
    assert httpx.get(route).status_code == 400
