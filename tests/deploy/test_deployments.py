"""Each deployment is read by its own client, and its settings start the image's server."""

import gzip
import json
import os
import platform
import random
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.client import Client
from driftgate.errors import DriftgateError
from tests.deploy.image import Image
from tests.deploy.programs import DEPLOY, ROOT, client, documented, program, run, shell
from tests.faults.senders import send_once
from tests.server.test_receivers import PROTOBUF
from tests.support.calls import call
from tests.support.collector import BINARY, collecting, needs_collector
from tests.support.postgres import PASSWORD, needs_postgres
from tests.support.processes import wait_until
from tests.support.spans import request, span

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("image"),  # One worker, so that the image is built once.
    pytest.mark.skipif(platform.system() != "Linux", reason="the image is for Linux"),
]

WARM_UP = ["-c", "from driftgate.ingest.warm_up import warm_up; warm_up()"]


@pytest.fixture(scope="module")
def image():
    # Not under pytest's own folder, which only the user who runs the tests may enter.
    with tempfile.TemporaryDirectory(prefix="driftgate-image-") as folder:
        Path(folder).chmod(0o755)
        yield Image(Path(folder))


def traffic(ms=100, count=50):
    now = time.time_ns()
    return request([call(now, ms=ms * random.uniform(0.99, 1.01)) for _ in range(count)])


def export(http, token, body):
    headers = PROTOBUF | {"Authorization": f"Bearer {token}"}
    return httpx.post(f"http://{http}/v1/traces", content=body, headers=headers).status_code


def gates_a_release(http, ingest, ci, read):
    """Each token does its own job, and no other's."""
    url = f"http://{http}"
    assert httpx.get(f"{url}/api/v1/projects").status_code == 401
    assert [export(http, token, traffic()) for token in (ci, read, ingest)] == [403, 403, 200]
    with Client(url, ci) as pipeline, Client(url, read) as reader:
        with pytest.raises(DriftgateError, match="pin"):
            reader.snapshot("shop")
        pipeline.snapshot("shop")
        export(http, ingest, traffic(ms=200))
        assert (pipeline.check("shop").verdict, reader.check("shop").verdict) == ("drift", "drift")


def test_the_image_compiles_nothing_whatever_it_is_asked(image):
    """Whatever it compiled would be saved in this cache."""
    cache = image.folder("/var/cache/unused")
    store = image.folder("/var/lib/driftgate")
    names = [span(time.time_ns(), random.random(), f"GET /v{n % 3}") for n in range(3000)]
    as_json = MessageToJson(ExportTraceServiceRequest.FromString(traffic())).encode()
    (store / "traces.json.gz").write_bytes(gzip.compress(b"[%s, %s]" % (as_json, as_json)))
    (store / "traces.pb").write_bytes(request(names))
    environment = {"XDG_CACHE_HOME": cache}

    def driftgate(words):
        return run(*image.command([*image.entrypoint, *words.split()], environment))

    assert image.user != 0
    assert subprocess.run(image.command(["touch", "/opt/driftgate/x"])).returncode == 1
    driftgate("ingest traces.json.gz traces.pb --store driftgate.db")
    with image.serving(environment) as (_, http):
        assert export(http, "none", traffic(count=3000)) == 200
        driftgate(f"snapshot -p shop --url http://{http}")
        for page in ("", "project?project=shop", "metrics"):
            httpx.get(f"http://{http}/{page}", timeout=60).raise_for_status()
        (backup,) = re.findall('"(.*)"', documented("SQLite")[0])
        run(*image.command(["python", "-m", "sqlite3", "driftgate.db", backup]))
    assert "6,050 spans" in driftgate("show -p shop --store backup.db")
    driftgate("demo")
    assert [file.name for file in cache.rglob("*.nbc")] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates an older x86-64")
def test_the_images_kernels_run_on_another_processor(image):
    cache = image.folder("/var/cache/unused")
    emulated = [program("qemu-x86_64"), "-cpu", "SandyBridge", "/opt/driftgate/bin/python"]
    run(*image.command([*emulated, *WARM_UP], {"XDG_CACHE_HOME": cache}))
    assert list(cache.iterdir()) == []


@needs_collector
@needs_postgres
def test_compose_takes_spans_through_its_collector_into_postgresql(image, postgres, tmp_path):
    shutil.copytree(DEPLOY, tmp_path / "deploy", ignore=shutil.ignore_patterns(".env"))
    make_secrets, start = documented("Compose")[0].split("docker compose ")
    config = [client("docker-compose"), *start.replace("up -d", "config --format json").split()]
    refused = subprocess.run(config, cwd=tmp_path, env={}, capture_output=True, text=True)
    assert (refused.returncode, "is missing a value" in refused.stderr) == (1, True)
    shell(make_secrets, cwd=tmp_path)
    services = json.loads(run(*config, cwd=tmp_path, env={}))["services"]
    ours, theirs = services["driftgate"], services["collector"]
    variables = ours["environment"]

    assert (Path(ours["build"]["context"]) / ours["build"]["dockerfile"]).is_file()
    assert variables["PGPASSWORD"] == services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    assert {port["host_ip"] for each in (ours, theirs) for port in each["ports"]} == {"127.0.0.1"}
    assert theirs["image"].rpartition(":")[2] in run(BINARY, "components")
    (volume,), (pipeline,) = ours["volumes"], theirs["volumes"]
    assert theirs["command"] == [f"--config={pipeline['target']}"]
    run(BINARY, "validate", f"--config={pipeline['source']}", env=theirs["environment"])
    image.put(volume["target"], Path(volume["source"]).read_text())
    image.folder("/var/lib/driftgate").chmod(0o555)

    tokens = [variables[f"DRIFTGATE_{name}_TOKEN"] for name in ("INGEST", "CI", "READ")]
    with postgres.database() as url:
        variables |= {"DRIFTGATE_STORE": url.replace(f":{PASSWORD}", ""), "PGPASSWORD": PASSWORD}
        with image.serving(variables) as (grpc, http):
            _, *probe = (w.replace("127.0.0.1:4318", http) for w in ours["healthcheck"]["test"])
            run(*image.command(probe))
            gates_a_release(http, *tokens)
            routed = {"DRIFTGATE_OTLP_ENDPOINT": grpc}
            with (
                collecting(pipeline["source"], **theirs["environment"] | routed) as collector,
                Client(f"http://{http}", tokens[2]) as reader,
            ):
                send_once("grpc", collector, traffic(count=7))
                wait_until(lambda: reader.figures("shop").totals.spans == 107, "the Collector")


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgresql", marks=needs_postgres)])
def test_a_pod_starts_from_what_kustomize_builds(image, backend, store):
    folder = DEPLOY / "kubernetes" / {"sqlite": "base"}.get(backend, backend)
    built = list(yaml.safe_load_all(run(client("kubectl"), "kustomize", folder)))
    for resource in built:
        kubernetes_validate.validate(resource, kubernetes_validate.latest_version(), strict=True)
    named = {(each["kind"], each["metadata"]["name"]): each for each in built}
    assert "Secret" not in {kind for kind, _ in named}
    template = named["Deployment", "driftgate"]["spec"]["template"]
    pod, service = template["spec"], named["Service", "driftgate"]
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsUser"] == image.user

    # The rollout examples reach it by the Service's name.
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    assert {each["port"]: ports[each["targetPort"]] for each in service["spec"]["ports"]} == {
        int(port): int(port) for port in image.settings["EXPOSE"].split()
    }
    assert service["spec"]["selector"] == template["metadata"]["labels"]
    url = "http://{name}.{namespace}:4318".format(**service["metadata"])
    for example in ("argo/analysis-template.yaml", "flagger/canary.yaml"):
        assert url in (DEPLOY / example).read_text()

    create = re.search(r"kubectl -n .*?done\)", documented("Kubernetes")[0], re.S)[0]
    create = create.replace("kubectl", client("kubectl"))
    # With no kubeconfig, a client's dry run contacts nothing.
    secret = json.loads(shell(f"{create} --dry-run=client -o json", env={"PATH": os.defpath}))
    tokens = {key: shell(f"base64 -d <<< {value}") for key, value in secret["data"].items()}
    image.folder("/var/lib/driftgate").chmod(0o555)
    volumes = {each["name"]: each for each in pod["volumes"]}
    for mount in container["volumeMounts"]:
        volume, files = volumes[mount["name"]], {}
        if "secret" in volume:
            files = {secret["metadata"]["name"]: tokens}[volume["secret"]["secretName"]]
        elif "configMap" in volume:
            files = named["ConfigMap", volume["configMap"]["name"]]["data"]
        else:
            assert ("PersistentVolumeClaim", volume["persistentVolumeClaim"]["claimName"]) in named
            image.folder(mount["mountPath"])
        for name, text in files.items():
            image.put(f"{mount['mountPath']}/{name}", text)

    variables = {each["name"]: each.get("value", store) for each in container["env"]}
    with image.serving(variables) as (_, http):
        for kind in ("startup", "liveness", "readiness"):
            probe = container[f"{kind}Probe"]["httpGet"]
            assert ports[probe["port"]] == 4318
            assert httpx.get(f"http://{http}{probe['path']}").status_code == 200
        gates_a_release(http, tokens["ingest"], tokens["ci"], tokens["read"])


def test_the_systemd_unit_is_valid_and_its_command_serves(image):
    unit = (DEPLOY / "systemd" / "driftgate.service").read_text()
    for folder in ("/etc/systemd/system", "/etc/driftgate"):
        image.folder(folder)
    _, *install, _ = documented("systemd")[0].splitlines()  # The image has the same /opt/driftgate.
    shell(image.inside("\n".join(install)), cwd=ROOT)
    for file in ("/etc/systemd/system/driftgate.service", "/etc/driftgate/driftgate.yaml"):
        image.put(file, Path(image.inside(file)).read_text())
    verify = [program("systemd-analyze"), "verify", "--recursive-errors=no"]  # Warnings fail too.
    run(*verify, image.inside("/etc/systemd/system/driftgate.service"))

    def values(key):
        return re.findall(rf"(?m)^{key}=(.*)", unit)

    tokens = {}
    for name, _, source in (each.partition(":") for each in values("LoadCredential")):
        tokens[name] = Path(image.inside(source)).read_text().strip()
        image.put(f"/run/credentials/driftgate.service/{name}", tokens[name])
    state = image.folder(f"/var/lib/{values('StateDirectory')[0]}")
    cache = image.folder(f"/var/cache/{values('CacheDirectory')[0]}")
    assert image.inside(values("WorkingDirectory")[0]) == str(state)
    variables = dict(each.split("=") for each in values("Environment"))
    command = values("ExecStart")[0].split()

    run(*image.command(["python", *WARM_UP], variables))  # As the first start would.
    compiled = {file: file.stat().st_mtime_ns for file in cache.rglob("*.nbc")}
    with image.serving(variables, command) as (_, http):
        gates_a_release(http, tokens["ingest"], tokens["ci"], tokens["read"])
    assert compiled
    assert compiled == {file: file.stat().st_mtime_ns for file in cache.rglob("*.nbc")}
    assert (state / "driftgate.db").exists()
