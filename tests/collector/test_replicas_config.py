"""The test Collector has no load-balancing exporter, so its plain one stands in for that."""

import time

import yaml

from driftgate.client import Client
from tests.faults.senders import send_once
from tests.support.collector import ROOT, collecting, needs_collector
from tests.support.processes import wait_until
from tests.support.server import serving
from tests.support.spans import request, span


@needs_collector
def test_all_but_the_routing_keys_run_in_a_real_collector(tmp_path):
    config = yaml.safe_load((ROOT / "config" / "collector-replicas.yaml").read_text())
    outer = config["exporters"].pop("load_balancing/driftgate")
    assert outer.pop("routing_key") == "traceID"
    del outer["resolver"]
    inner = outer.pop("protocol")["otlp"] | {"endpoint": "${env:BACKEND_ENDPOINT}"}
    config["exporters"] = {"otlp_grpc/inner": inner, "otlp_grpc/outer": inner | outer}
    pipelines = config["service"]["pipelines"]
    del pipelines["traces"]
    pipelines["traces/driftgate"]["exporters"] = ["otlp_grpc/outer"]
    (tmp_path / "collector.yaml").write_text(yaml.safe_dump(config))

    with (
        serving(tmp_path) as server,
        collecting(tmp_path / "collector.yaml", BACKEND_ENDPOINT=server.grpc_address) as collector,
        Client(server.url) as client,
    ):
        send_once("grpc", collector, request([span(time.time_ns()) for _ in range(10)]))
        wait_until(client.projects, "the Collector's batch")
        assert client.figures("shop").totals.spans == 10
