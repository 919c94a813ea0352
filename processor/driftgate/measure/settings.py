"""The part of the config that says how spans are read."""

from typing import Annotated, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from driftgate.documents.figures import Definition, StatisticName, Worse
from driftgate.gate.metrics import METRICS

Name = Annotated[str, Field(min_length=1)]
# Through text, which takes a quoted price and YAML's idea of `1e-3`, and refuses `yes`.
Dollars = Annotated[float, BeforeValidator(str), Field(ge=0, allow_inf_nan=False)]

_PROBES = "health healthz healthcheck health/live health/ready live livez liveness ready readyz"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Price(Section):
    """US dollars for a million tokens or characters, or for a minute of audio."""

    input: Dollars | None = None
    output: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    audio_input: Dollars | None = None
    audio_output: Dollars | None = None
    audio_cache_read: Dollars | None = None
    characters: Dollars | None = None
    audio_minute: Dollars | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        speech = self.characters is not None or self.audio_minute is not None
        if not speech and (self.input is None or self.output is None):
            raise ValueError("give both input and output, or characters, or audio_minute")
        return self


class CustomMetric(Section):
    """The duration of the spans named `span`, or their `attribute`, or that of any span."""

    span: Name | None = None
    attribute: Name | None = None
    statistic: StatisticName = "p50"
    worse: Worse = "higher"

    @property
    def definition(self) -> Definition:
        return Definition(**self.model_dump())

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.span is None and self.attribute is None:
            raise ValueError("give a span name, an attribute, or both")
        return self


class Limits(Section):
    projects: int = Field(default=10_000, ge=1)
    environments: int = Field(default=1_000, ge=1)
    versions: int = Field(default=50_000, ge=1)
    operations: int = Field(default=1_000, ge=1)
    models: int = Field(default=200, ge=1)
    tools: int = Field(default=500, ge=1)
    steps: int = Field(default=2_000, ge=1)


class SampleSettings(Section):
    """The limits of the trace sample, and the resource attributes that it keeps."""

    spans_an_hour: int = Field(default=20_000, ge=1)
    server_spans_an_hour: int = Field(default=1_000_000, ge=1)
    spans: int = Field(default=500_000, ge=1)
    resource_attributes: list[Name] = Field(
        default=["cloud.region", "cloud.availability_zone", "k8s.cluster.name", "k8s.pod.name"],
        max_length=8,
    )


class MeasureSettings(Section):
    project_attributes: list[Name] = [
        "driftgate.project",
        "service.namespace/service.name",
        "service.name",
    ]
    version_attributes: list[Name] = [
        "driftgate.version",
        "service.version",
        "container.image.tag",
        "container.image.tags",
        "vcs.ref.head.revision",
    ]
    health_probes: list[Name] = [
        *(f"/{path}" for path in _PROBES.split()),
        "/readiness",
        "/ping",
        "/metrics",
        "/-/healthy",
        "/-/ready",
        "/actuator/health",
        "/actuator/health/liveness",
        "/actuator/health/readiness",
        "grpc.health.v1.Health/Check",
        "grpc.health.v1.Health/Watch",
    ]
    cost_attribute: Name | None = None
    prices: dict[Name, Price] = {}
    metrics: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,63}$")], CustomMetric] = Field(
        default={}, max_length=64
    )
    limits: Limits = Limits()
    sample: SampleSettings = SampleSettings()

    @field_validator("metrics")
    @classmethod
    def _names_are_free(cls, metrics: dict[str, CustomMetric]) -> dict[str, CustomMetric]:
        if taken := sorted(metrics.keys() & METRICS):
            raise ValueError(f"{taken[0]} is a built-in metric; choose another name")
        return metrics

    @property
    def definitions(self) -> dict[str, Definition]:
        return {name: metric.definition for name, metric in self.metrics.items()}
