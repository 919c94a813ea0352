"""A refused token neither promotes a canary nor has Flagger roll it back."""

import logging

import pytest

from tests.access.tokens import secret
from tests.rollouts.callers import Argo, Flagger
from tests.rollouts.test_callers import assert_refused, run_out


def rollout_with(controller, url, token):
    if controller is Flagger:
        return Flagger(url, "2", **({"token": secret(token)} if token else {}))
    rollout = Argo(url, "2")
    if token:
        rollout.web["headers"] = [{"key": "Authorization", "value": f"Bearer {secret(token)}"}]
    return rollout


@pytest.mark.parametrize("controller", [Argo, Flagger])
def test_only_the_right_token_promotes(controller, pinned, server, caplog):
    caplog.set_level(logging.DEBUG, "driftgate")
    reasons = {
        None: "needs a token",
        "stranger": "does not know",
        "all-but-read": "lacks the role read",
        "hr-team": "not for project",
    }
    for token, reason in reasons.items():
        assert_refused(rollout_with(controller, server.url, token))
        assert reason in caplog.text
    assert run_out(rollout_with(controller, server.url, "shop-team")) == controller.PROMOTED
    assert not [
        token for token in (*reasons, "shop-team") if token and secret(token) in caplog.text
    ]


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"metadata": {"token": 1}}',
        b'{"metadata": {"token": "\xff"}}',
        b'{"x": ' + b"[" * 60_000,
        b'{"metadata": {"token": "%b"}}' % secret("admin").encode() + b" " * 70_000,
    ],
    ids=["empty", "list", "number", "not text", "deep", "large"],
)
def test_a_hook_without_a_usable_token_is_401(http, body):
    assert http.post("/api/v1/flagger/rollback", content=body).status_code == 401
