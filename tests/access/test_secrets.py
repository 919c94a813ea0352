"""Where secrets come from, what `serve` refuses, and that no secret is ever repeated."""

import json
import os
import socket
import time

import httpx
import pytest
from fastapi.testclient import TestClient

from driftgate.config import Settings, load_settings
from driftgate.errors import DriftgateError
from driftgate.server.app import build_api
from driftgate.server.run import require_protection
from driftgate.server.tokens import Tokens
from tests.access.tokens import TOKENS, bearer, secret
from tests.support.server import serving
from tests.support.spans import request, span

SECRET = secret("ci")


@pytest.fixture
def start(tmp_path):
    def start(entry):
        (tmp_path / "config.yaml").write_text(f"tokens:\n  ci: {entry}\n")
        return Tokens(load_settings(tmp_path / "config.yaml").tokens)

    return start


@pytest.mark.parametrize("saved", ["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n", "\n {}\xa0\n\n"])
def test_a_token_file_as_people_save_it(start, tmp_path, saved):
    (tmp_path / "ci").write_bytes(saved.format(SECRET).encode())
    tokens = start(f"{{file: {tmp_path / 'ci'}, roles: [read]}}")
    assert tokens.for_secret(SECRET.encode()).name == "ci"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"\n", "is empty"),
        (SECRET.encode("utf-16"), "UTF-8"),
        (f"{SECRET}\n{SECRET}".encode(), "one word"),
        (f"TOKEN={SECRET}".encode(), "one word"),
        (SECRET[:15].encode(), "16 to"),
    ],
)
def test_a_bad_token_file_is_named(start, tmp_path, saved, cause):
    (tmp_path / "ci").write_bytes(saved)
    with pytest.raises(DriftgateError, match=cause):
        start(f"{{file: {tmp_path / 'ci'}, roles: [read]}}")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("@", "tokens.ci: "),
        ("{token: @}", "tokens.ci.roles: .*required"),
        ("{token: @, roles: [write]}", "'ingest', 'read' or 'pin'"),
        ("{token: @, roles: []}", "at least 1"),
        ("{token: @, roles: [read], projects: []}", "at least 1"),
        ("{token: @, roles: [read], projects: }", "projects has no value"),
        ("{token: @, roles: [read], project: [shop]}", "did you mean projects"),
        ("{token: @, env: X, roles: [read]}", "exactly one"),
        ("{roles: [read]}", "exactly one"),
        ("{token:@, roles: [read]}", "unknown key"),
        ("{@, roles: [read]}", "unknown key"),
        ("{roles: [read], env: X}\n  @: {roles: [read]}", "exactly one"),
        ("{token: [@], roles: [read]}", "string"),
        ("{token: *@, roles: [read]}", "line 2"),
        ("{token: !@ , roles: [read]}", "line 2"),
        ("{token: '@, roles: [read]}", "not valid YAML"),
        ("{token: '${env:DRIFTGATE_CI_TOKEN}', roles: [read]}", "one word"),
        ("{env: @, roles: [read]}", "tokens.ci.env names is not set"),
        ("{file: @, roles: [read]}", "tokens.ci.file: No such file"),
        ("{token: @, roles: [read]}\n  cd: {token: @, roles: [pin]}", "ci and cd have the same"),
    ],
)
def test_a_mistake_is_named_without_the_secret(start, entry, cause):
    with pytest.raises(DriftgateError, match=cause) as refusal:
        start(entry.replace("@", SECRET))
    assert SECRET[:4] not in str(refusal.value)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("projects --token Bearer @", "without the word Bearer"),
        ("ingest --token bearer @ traces.pb", "without the word Bearer"),
        ("projects postgresql://db/driftgate?password=@", "after --store"),
        ("ingest traces.pb postgresql://db/driftgate?password=@", "after --store"),
        ("projects --config postgresql://db/driftgate?password=@", "after --store"),
        ("check --format json -b postgres://db/driftgate?password=@", "after --store"),
    ],
)
def test_a_secret_in_the_wrong_place_is_not_repeated(cli, database, store, words, cause):
    ran = cli(*words.replace("@", SECRET).split(), "--store", store)
    assert ran.code == 5
    assert cause in ran.out + ran.err
    assert SECRET[:8] not in ran.out + ran.err


def test_settings_do_not_show_a_secret():
    settings = Settings(tokens=TOKENS)
    assert secret("admin") not in f"{settings!r} {settings.model_dump_json()}"
    with pytest.raises(ValueError, match="roles") as refusal:
        Settings(tokens={"ci": {"token": SECRET}})
    assert SECRET[:8] not in str(refusal.value)


def test_a_stranger_is_not_told_where_the_store_is(database, settings, clock):
    api = build_api(database, settings, clock, lambda: f"{settings.store} is full", None, None)
    reply = TestClient(api).get("/readyz")
    assert reply.status_code == 503
    assert settings.store not in reply.text


def test_a_config_serves_store_commands_without_its_secrets(cli, database, store, tmp_path):
    (tmp_path / "config.yaml").write_text(
        "tokens: {a: {env: DRIFTGATE_ABSENT, roles: [read]}, b: {file: absent, roles: [pin]}}\n"
        "tls: {cert_file: absent, key_file: absent}"
    )
    assert cli("projects", "--store", store, "--config", "config.yaml").code == 0


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "[::1]", "[::ffff:127.0.0.1]"])
def test_loopback_needs_no_tokens(host):
    require_protection(Settings(grpc=f"{host}:0", http=f"{host}:0"))


@pytest.mark.parametrize("listener", ["grpc", "http"])
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]", "0", "192.0.2.1"])
def test_any_other_address_needs_tokens_or_the_words(listener, host):
    address = {listener: f"{host}:0"}
    with pytest.raises(DriftgateError, match="--allow-anyone"):
        require_protection(Settings(**address))
    require_protection(Settings(**address, allow_anyone=True))
    require_protection(Settings(**address, tokens=TOKENS))


@pytest.mark.parametrize(
    ("flags", "variable", "outcome"),
    [
        ([], None, "Refusing to listen"),
        ([], "false", "Refusing to listen"),
        ([], "perhaps", "allow_anyone"),
        ([], "true", "already in use"),
        (["--allow-anyone"], None, "already in use"),
    ],
)
def test_serve_takes_the_words(cli, monkeypatch, flags, variable, outcome):
    if variable:
        monkeypatch.setenv("DRIFTGATE_ALLOW_ANYONE", variable)
    # The port is held, so that this test never does listen beyond loopback.
    with socket.create_server(("127.0.0.1", 0)) as held:
        address = f"0.0.0.0:{held.getsockname()[1]}"
        ran = cli("serve", "--grpc", "127.0.0.1:0", "--http", address, *flags)
    assert ran.code == 5
    assert outcome in " ".join(ran.err.split())


def test_the_history_names_the_token_of_each_change(pinned, server, cli, http, monkeypatch):
    def gate(token, *words):
        monkeypatch.setenv("DRIFTGATE_TOKEN", f"{secret(token)}\r\n" if token else "")
        return cli(*words, "-p", "shop", "--url", server.url)

    assert gate("only-pin", "snapshot").code == 0
    assert gate("shop-team", "baseline", "delete").code == 0
    assert gate("admin", "baseline", "restore", "--revision", 1).code == 0
    history = gate("only-read", "baseline", "history", "--format", "json").json
    assert [each["actor"] for each in history] == ["admin", "shop-team", "only-pin", None]
    assert "only-pin" in gate("only-read", "baseline", "history").out
    assert "by only-pin" in http.get("/project?project=shop", headers=bearer("admin")).text

    for token, reason in ((None, "DRIFTGATE_TOKEN"), ("stranger", "know"), ("only-pin", "lacks")):
        refused = gate(token, "check", "--wait", "5m")
        assert refused.code == 5
        assert reason in refused.err


def test_no_secret_reaches_a_log_the_store_or_a_baseline(tmp_path, cli, monkeypatch):
    (tmp_path / "config.yaml").write_text(
        json.dumps({"tokens": TOKENS | {"ci": {"env": "CI_TOKEN", "roles": ["ingest", "pin"]}}})
    )
    (tmp_path / "traces.pb").write_bytes(request([span(time.time_ns()) for _ in range(50)]))
    printed = ""
    with serving(tmp_path, "--config", "config.yaml", env=os.environ | {"CI_TOKEN": SECRET}) as up:
        for token, code in (("stranger", 5), ("hr-team", 5), ("ci", 0)):
            monkeypatch.setenv("DRIFTGATE_TOKEN", secret(token))
            for words in ("ingest traces.pb", "pin -p shop", "pin -p shop -o baseline.json"):
                ran = cli(*words.split(), "--url", up.url)
                assert ran.code == code, ran.err
                printed += ran.out + ran.err
            hook = {"metadata": {"token": secret("admin"), "looks": secret(token)}}
            printed += httpx.post(f"{up.url}/api/v1/flagger/rollback", json=hook).text
    assert "forbidden_project" in printed
    written = [path for path in tmp_path.iterdir() if path.name != "config.yaml"]
    everything = printed.encode() + b"".join(path.read_bytes() for path in written)
    assert not [name for name in (*TOKENS, "ci", "stranger") if secret(name).encode() in everything]
