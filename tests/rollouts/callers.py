"""Stand-ins for the two controllers. They run the shipped YAML, with each controller's traps."""

import json
import re
from collections import Counter
from pathlib import Path
from string import Template

import httpx
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
_SHIPPED_URL = "http://driftgate.driftgate:4318"
_CLIENT = httpx.Client(follow_redirects=True, limits=httpx.Limits(max_keepalive_connections=0))


def _strict_json(text):
    def refuse(constant):
        raise ValueError(constant)

    return json.loads(text, parse_constant=refuse)


def _call(url, method, body, headers=None):
    """None stands for no reply."""
    try:
        return _CLIENT.request(method, url, json=body, headers=headers)
    except httpx.TransportError:
        return None


class Argo:
    """One AnalysisRun of the example Rollout's step. `state` is the run's phase.

    `spec` stands for the hash by which each controller tells one revision from another.
    """

    PROMOTED, ROLLED_BACK = "Successful", "Failed"

    def __init__(self, url, version, *, spec="85d5", knows_success_limit=True, **body):
        template = yaml.safe_load((DEPLOY / "argo/analysis-template.yaml").read_text())
        rollout = yaml.safe_load((DEPLOY / "argo/rollout.yaml").read_text())
        step = rollout["spec"]["strategy"]["canary"]["steps"][-1]["analysis"]
        assert step["templates"] == [{"templateName": template["metadata"]["name"]}]
        args = {
            each["name"]: spec
            if each.get("valueFrom") == {"podTemplateHashValue": "Latest"}
            else each.get("value")
            for each in (*template["spec"]["args"], *step["args"])
        } | {"url": url, "version": version}
        (metric,) = template["spec"]["metrics"]
        filled = re.sub(
            r"{{args\.(\w+)}}", lambda found: json.dumps(args[found[1]])[1:-1], json.dumps(metric)
        )
        self.metric = json.loads(filled)
        self.web = self.metric["provider"]["web"]
        self.web["jsonBody"] |= body
        if not knows_success_limit:
            del self.metric["consecutiveSuccessLimit"]
        self.state, self.replies = "Running", []
        self._phases, self._errors, self._successes = Counter(), 0, 0

    def retarget(self, path):
        self.web["url"] = str(httpx.URL(self.web["url"]).join(path))

    def tick(self):
        if self.state == "Running":
            phase = self._measure()
            self._errors = self._errors + 1 if phase == "Error" else 0
            self._successes = self._successes + 1 if phase == "Successful" else 0
            self._phases[phase] += phase != "Error"
            self.state = self._assess()
        return self.state

    def _measure(self):
        headers = {each["key"]: each["value"] for each in self.web.get("headers", [])}
        reply = _call(self.web["url"], self.web.get("method", "GET"), self.web["jsonBody"], headers)
        self.replies.append(reply)
        if reply is None or not reply.is_success:
            return "Error"
        try:
            result = _strict_json(reply.text)
        except ValueError:
            return "Successful"  # Whatever the conditions say.
        failed, passed = (
            self._holds(f"{kind}Condition", result) for kind in ("failure", "success")
        )
        if failed is None and passed is None:
            return "Successful"
        if failed or (failed is None and not passed):
            return "Failed"
        return "Inconclusive" if passed is False else "Successful"

    def _holds(self, condition, result):
        if condition not in self.metric:
            return None
        key, value = re.fullmatch(r'result\.(\w+) == "(\w+)"', self.metric[condition]).groups()
        return result.get(key) == value

    def _assess(self):
        limit = self.metric.get
        if self._errors > limit("consecutiveErrorLimit", 4):
            return "Error"
        if self._phases["Inconclusive"] > limit("inconclusiveLimit", 0):
            return "Inconclusive"
        if self._phases["Failed"] > limit("failureLimit", 0):
            return "Failed"
        wanted = limit("consecutiveSuccessLimit")
        if wanted and self._successes >= wanted:
            return "Successful"
        if self._phases.total() >= self.metric["count"]:
            return "Inconclusive" if wanted else "Successful"
        return "Running"


class Flagger:
    """The example Canary, at its full weight. Only a reply's status counts."""

    PROMOTED, ROLLED_BACK = "Promoting", "Failed"

    def __init__(self, url, version, *, spec="85d5", **metadata):
        self._payload = {"name": "shop", "namespace": "a", "phase": "Progressing", "checksum": spec}
        text = Template((DEPLOY / "flagger/canary.yaml").read_text().replace(_SHIPPED_URL, url))
        canary = yaml.safe_load(text.substitute(VERSION=json.dumps(version)[1:-1]))
        self.hooks = {hook["type"]: hook for hook in canary["spec"]["analysis"]["webhooks"]}
        for hook in self.hooks.values():
            hook["metadata"] |= metadata
            assert all(isinstance(value, str) for value in hook["metadata"].values())
        self.state, self.replies = "Running", []

    def retarget(self, path):
        for hook in self.hooks.values():
            hook["url"] = str(httpx.URL(hook["url"]).join(path))

    def tick(self):
        if self.state == "Running":
            if self._succeeds(self.hooks["rollback"]):
                self.state = self.ROLLED_BACK
            elif self._succeeds(self.hooks["confirm-promotion"]):
                self.state = self.PROMOTED
        return self.state

    def _succeeds(self, hook):
        reply = _call(hook["url"], "POST", self._payload | {"metadata": hook["metadata"]})
        self.replies.append(reply)
        return reply is not None and reply.status_code <= 202
