"""Enough of GitHub's and GitLab's runners to run the shipped files' own steps."""

import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from string import Template

import yaml

from tests.ci.conftest import ROOT

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c"]


def recipe(name):
    return yaml.safe_load((ROOT / "deploy/ci" / name).read_text())


@dataclass
class Job:
    code: int = 0
    log: str = ""
    summary: str = ""
    outputs: dict = field(default_factory=dict)


def expand(text, context):
    """Names, and `a || b`. A name that the context lacks is an error."""

    def value(expression):
        values = (context[name.strip()] for name in expression[1].split("||"))
        return next(filter(None, values), "")

    context = context | {"false": "false"}
    return re.sub(r"\$\{\{(.*?)\}\}", value, str(text))


def run_action(inputs, variables):
    assert inputs.keys() <= ACTION["inputs"].keys()
    defaults = {name: each.get("default", "") for name, each in ACTION["inputs"].items()}
    context = {f"inputs.{name}": value for name, value in (defaults | inputs).items()}
    job = Job()
    for step in ACTION["runs"]["steps"]:
        outputs = _run_step(step, context, variables | {"GITHUB_ACTION_PATH": str(ROOT)}, job)
        context |= {f"steps.{step.get('id')}.outputs.{name}": value for name, value in outputs}
        assert outputs or not job.code, job.log
    job.outputs = {name: expand(each["value"], context) for name, each in ACTION["outputs"].items()}
    return job


def workflow_steps(name, context, variables):
    """Yields after each step, so that two runs can take turns. The last one is the gate's."""
    workflow = recipe(name)
    shared = {key: expand(value, context) for key, value in workflow.get("env", {}).items()}
    context = context | {f"env.{key}": value for key, value in shared.items()}
    for step in workflow["jobs"]["drift"]["steps"]:
        if "run" in step:
            job = Job()
            _run_step(step, context, variables | shared, job)
            assert job.code == 0, job.log
            yield job
        elif step["uses"] == "./.driftgate":
            inputs = {key: expand(value, context) for key, value in step["with"].items()}
            yield run_action(inputs, variables | shared)


def _run_step(step, context, variables, job):
    with tempfile.NamedTemporaryFile("r") as output, tempfile.NamedTemporaryFile("r") as summary:
        variables = variables | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_OUTPUT": output.name,
            "GITHUB_STEP_SUMMARY": summary.name,
            **{name: expand(value, context) for name, value in step.get("env", {}).items()},
        }
        folder = expand(step.get("working-directory", "."), context)
        done = _bash(expand(step["run"], context), variables, folder)
        job.code, job.log = done.returncode, job.log + done.stdout
        job.summary += summary.read()
        return [line.split("=", 1) for line in output.read().splitlines()]


def run_gitlab_job(name, variables):
    jobs = recipe("gitlab.yml")
    job = jobs[name]
    while parent := job.pop("extends", None):
        job = jobs[parent] | job
    for key, value in job.get("variables", {}).items():
        variables = variables | {key: Template(value).substitute(variables)}
    done = _bash("\n".join([*job["before_script"], *job["script"]]), variables, ".")
    report = job.get("artifacts", {}).get("reports", {}).get("junit")
    return Job(done.returncode, done.stdout, Path(report).read_text() if report else "")


def _bash(script, variables, folder):
    return subprocess.run(
        [*BASH, script],
        cwd=folder,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
