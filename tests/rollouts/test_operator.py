"""The shipped workloads under a stand-in for the OpenTelemetry Operator, with the real SDK."""

import os
import re
from string import Template
from unittest.mock import patch

import kubernetes_validate
import pytest
import yaml
from opentelemetry.sdk.resources import OTELResourceDetector

from driftgate.documents.requests import Selection, SnapshotOptions
from tests.rollouts.callers import DEPLOY, Argo, Flagger

ATTRIBUTES = "OTEL_RESOURCE_ATTRIBUTES"


def argo_pod(version, is_stable):
    """A Rollout owns its ReplicaSets, so the Operator finds no Deployment to name a pod after."""
    rollout = yaml.safe_load((DEPLOY / "argo/rollout.yaml").read_text())
    pod = rollout["spec"]["template"]
    pod["metadata"]["labels"]["rollouts-pod-template-hash"] = version
    return pod, f"{rollout['metadata']['name']}-{version}"


def flagger_pod(version, is_stable):
    """Flagger runs the stable release as a copy of the Deployment, under another name and label."""
    text = Template((DEPLOY / "flagger/deployment.yaml").read_text()).substitute(VERSION=version)
    deployment, suffix = yaml.safe_load(text), "-primary" if is_stable else ""
    kubernetes_validate.validate(deployment, kubernetes_validate.latest_version(), strict=True)
    pod = deployment["spec"]["template"]
    pod["metadata"]["labels"]["app"] += suffix
    return pod, deployment["metadata"]["name"] + suffix


def inject(pod, workload):
    """The Operator sets a service name, and appends the attributes that the container lacks."""
    (container,) = pod["spec"]["containers"]
    variables = {each["name"]: each for each in container["env"]}
    variables.setdefault("OTEL_SERVICE_NAME", {"name": "OTEL_SERVICE_NAME", "value": workload})
    own = variables.pop(ATTRIBUTES)["value"].split(",")
    keys = {pair.partition("=")[0] for pair in own}
    added = {"service.namespace": "prod", "service.version": container["image"].rpartition(":")[2]}
    pairs = [*own, *(f"{key}={value}" for key, value in added.items() if key not in keys)]
    container["env"] = [*variables.values(), {"name": ATTRIBUTES, "value": ",".join(pairs)}]


def resource_of(pod):
    """What the SDK reads, once Kubernetes has filled in labels and earlier variables."""
    environment = {}
    for each in pod["spec"]["containers"][0]["env"]:
        if "valueFrom" in each:
            path = each["valueFrom"]["fieldRef"]["fieldPath"]
            value = pod["metadata"]["labels"][re.fullmatch(r"metadata.labels\['(.+)'\]", path)[1]]
        else:
            value = re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], each["value"])
        environment[each["name"]] = value
    with patch.dict(os.environ, environment, clear=True):
        return dict(OTELResourceDetector().detect().attributes)


@pytest.mark.parametrize("has_operator", [True, False])
@pytest.mark.parametrize(("controller", "make_pod"), [(Argo, argo_pod), (Flagger, flagger_pod)])
@pytest.mark.parametrize(("ms", "outcome"), [(100.0, "PROMOTED"), (1000.0, "ROLLED_BACK")])
def test_a_canary_is_compared_with_the_stable_pods_whatever_their_service_name(
    controller, make_pod, has_operator, ms, outcome, server, service, release
):
    def run(version, ms):
        pod, workload = make_pod(version, is_stable=version == "6c9f")
        if has_operator:
            inject(pod, workload)
        release(None, ms, 500, project=None, resource=resource_of(pod))

    run("6c9f", 100.0)
    service.snapshot(Selection(project="shop"), SnapshotOptions())
    run("85d5", ms)
    run("6c9f", 100.0)

    assert controller(server.url, "85d5", spec="85d5").tick() == getattr(controller, outcome)
    assert [each.project for each in service.projects()] == ["shop"]
