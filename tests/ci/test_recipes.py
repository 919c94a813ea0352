"""The Action and the recipes in deploy/ci, with their own shell steps and the real SDK."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import yaml
from junitparser import JUnitXml

from driftgate.clock import Clock
from tests.ci.conftest import ROOT, SUITE, program
from tests.ci.runners import ACTION, run_action, run_gitlab_job, workflow_steps


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    """pip really builds and installs the project, but offline, on this environment's libraries."""
    folder = tmp_path_factory.mktemp("runner")
    return {
        "RUNNER_TEMP": str(folder),
        "TMPDIR": str(folder),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PIP_NO_INDEX": "1",
        "PIP_NO_DEPS": "1",
        "PIP_IGNORE_INSTALLED": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip's way to say "yes".
        # With the sources first, whose kernels are compiled already.
        "PYTHONPATH": f"{ROOT / 'processor'}{os.pathsep}{sysconfig.get_path('purelib')}",
    }


@pytest.fixture(autouse=True)
def suite(workspace):
    script = Path("run-evals")
    script.write_text(f'#!/bin/sh\nexec {shlex.join(SUITE)} --ms "${{MS:-100}}"\n')
    script.chmod(0o755)


@pytest.mark.slow
def test_the_self_contained_workflow_pins_passes_and_fails(runner):
    def run(pin="", ms="100"):
        context = {"inputs.pin": pin}
        (job,) = workflow_steps("github-self-contained.yml", context, runner | {"MS": ms})
        assert job.outputs["exit-code"] == str(job.code)
        return job

    assert run().outputs == {"verdict": "no_baseline", "exit-code": "4"}
    assert run(pin="true").outputs == {"verdict": "pinned", "exit-code": "0"}
    assert json.loads(Path("baseline.json").read_text())["history"]["runs"] == 3
    assert run().outputs == {"verdict": "pass", "exit-code": "0"}
    slower = run(ms="200")
    assert slower.outputs == {"verdict": "drift", "exit-code": "1"}
    assert "DRIFT (exit 1)" in slower.summary
    assert "\n::error title=driftgate metric latency_p50_ms::" in slower.log


@pytest.mark.slow
def test_the_server_workflow_keeps_parallel_runs_of_one_commit_apart(runner, server):
    def start(run_id, pin="", ms="100"):
        context = {
            "github.sha": "f" * 40,
            "github.run_id": run_id,
            "github.run_attempt": "1",
            "inputs.pin": pin,
            "vars.DRIFTGATE_URL": server.url,
            "secrets.DRIFTGATE_TOKEN": "",
        }
        steps = workflow_steps("github-server.yml", context, runner | {"MS": ms})
        next(steps)
        return steps

    pinned = next(start("1", pin="true"))
    assert (pinned.outputs["verdict"], " 180" in pinned.log) == ("pinned", True)
    good, slow = start("2"), start("3", ms="200")
    assert [next(run).outputs["verdict"] for run in (good, slow)] == ["pass", "drift"]


@pytest.mark.parametrize("own", ["", "team=search,"])
def test_the_server_workflow_adds_to_the_users_resource_attributes(own):
    Path("run-evals").write_text('#!/bin/sh\necho "$OTEL_RESOURCE_ATTRIBUTES"\n')
    context = {"github.sha": "f", "github.run_id": "7", "github.run_attempt": "1"}
    context |= {"vars.DRIFTGATE_URL": "", "secrets.DRIFTGATE_TOKEN": "", "inputs.pin": ""}
    variables = {"OTEL_RESOURCE_ATTRIBUTES": own.rstrip(",")}
    assert next(workflow_steps("github-server.yml", context, variables)).log == (
        f"{own}driftgate.project=my-service,deployment.environment.name=ci,driftgate.version=f.7.1\n"
    )


@pytest.mark.parametrize(
    ("inputs", "cause"),
    [
        ({"service-version": ""}, "--service-version is empty"),
        ({"command": ""}, "command is empty"),
        ({"pin": "yes"}, "true or false"),
        ({"tolerances": "latency_p50_ms=5%\n\n  latncy=5%\n"}, "'latncy'"),
        ({"period": '"; touch ran; echo "$(touch ran)\n::warning::x'}, "$(touch ran)"),
    ],
)
def test_a_bad_input_is_an_error_and_never_shell(runner, server, inputs, cause):
    job = run_action({"url": server.url, "project": "shop"} | inputs, runner)
    assert (job.code, job.outputs["verdict"]) == (5, "error")
    assert cause in job.log
    assert "\n::warning" not in job.log
    assert not Path("ran").exists()


def test_no_script_of_the_action_holds_an_expression():
    assert not [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step["run"]]


def test_actionlint_accepts_the_workflows_and_the_actions_steps():
    workflows = Path(".github/workflows")
    shutil.copytree(ROOT / "deploy/ci", workflows, ignore=shutil.ignore_patterns("gitlab*"))
    Path(".git").mkdir()
    Path(".driftgate").mkdir()
    shutil.copy(ROOT / "action.yml", ".driftgate")
    # actionlint reads an action's inputs but not its steps, so they are given as a workflow's.
    as_workflow = {
        "on": {
            "workflow_call": {"inputs": {name: {"type": "string"} for name in ACTION["inputs"]}}
        },
        "jobs": {"action": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}},
    }
    (workflows / "action.yml").write_text(yaml.safe_dump(as_workflow))
    command = [program("actionlint"), "-verbose", "-shellcheck", program("shellcheck")]
    done = subprocess.run(command, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "")
    assert "Found 0 errors in 3 files" in done.stderr


@pytest.mark.parametrize("job", ["drift", "drift-server"])
@pytest.mark.slow
def test_a_gitlab_recipe_pins_and_then_reports_drift(runner, server, tmp_path, job):
    copy = tmp_path / "copy"
    shutil.copytree(ROOT / "processor", copy / "processor", ignore=shutil.ignore_patterns("__py*"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    commit = "git init -q && git add . && git -c user.name=ci -c user.email=ci commit -qm copy"
    subprocess.run(commit, shell=True, cwd=copy, check=True)
    variables = runner | {
        "DRIFTGATE_GIT": copy.as_uri(),
        "DRIFTGATE_URL": server.url,
        "DRIFTGATE_TOKEN": "",
        "CI_COMMIT_SHA": "f" * 40,
    }

    pinned = run_gitlab_job(f"{job}:pin", variables | {"CI_JOB_ID": "1"})
    assert (pinned.code, pinned.log.count("the suite ran")) == (0, 3), pinned.log
    slower = run_gitlab_job(job, variables | {"CI_JOB_ID": "2", "MS": "200"})
    assert slower.code == 1, slower.log
    (suite,) = JUnitXml.fromstring(slower.summary.encode())
    assert {test.name: test.is_passed for test in suite}.items() >= {
        ("metric latency_p50_ms", False),
        ("metric error_rate", True),
    }
