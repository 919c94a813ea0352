"""A user's tail sampler goes in the backend's pipeline, where it must not reach driftgate."""

import pytest
import yaml

from tests.support.collector import ROOT


@pytest.mark.parametrize("name", ["collector.yaml", "collector-replicas.yaml"])
def test_driftgate_has_a_pipeline_of_its_own_straight_from_the_receiver(name):
    config = yaml.safe_load((ROOT / "config" / name).read_text())
    (exporter,) = (each for each in config["exporters"] if each.endswith("/driftgate"))
    pipelines = config["service"]["pipelines"].values()
    assert [each for each in pipelines if exporter in each["exporters"]] == [
        {"receivers": ["otlp"], "exporters": [exporter]}
    ]
