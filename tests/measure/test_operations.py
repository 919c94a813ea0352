"""The names of versions, operations and tools."""

from random import Random
from uuid import UUID

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.config import Settings
from driftgate.documents.requests import Selection
from driftgate.measure.names import templated
from tests.support.calls import IN_A_RUN, call
from tests.support.ingest import Ingest
from tests.support.requests import counts, drifted, served
from tests.support.spans import request, span

TEMPLATES = {
    "GET /orders/7/items/123456": "GET /orders/{id}/items/{id}",
    "GET /users/3f2b8c1e-abcd-4e5f-8a9b-0c1d2e3f4a5b/cart": "GET /users/{id}/cart",
    "run_ABCDEFAB-ABCD-4ABC-ABCD-ABCDEFABCDEF": "run_{id}",
    "GET /blobs/507f1f77bcf86cd799439011.json": "GET /blobs/{id}.json",
    "deploy a1b2c3d": "deploy {id}",
    "GET /runs/01ARZ3NDEKTSV4RRFFQ69G5FAV": "GET /runs/{id}",
    "job-42": "job-{id}",
    "report_2026-08-06": "report_{id}",
    "ping 192.0.2.1:80": "ping {id}:{id}",
    "GET /größe?page=2": "GET /größe?page={id}",
    "GET /v1/gpt-4o/jobs/99": "GET /v1/gpt-4o/jobs/{id}",
}
KEPT = [
    "",
    "GET /v1/oauth2/s3/ec2",
    "GET /api/2.0/v1.12/utf-8",
    "decade facade deadbeef",
    "sign ed25519 sha256 base64",
    "grpc.reflection.v1alpha1.Reflection/List",
    "ask gpt-4o-2024-08-06",
    "ask claude-3-5-sonnet-20241022",
    "ask Meta-Llama-3.1-70B",
    "text-embedding-004",
]


@pytest.mark.parametrize(("name", "template"), [*TEMPLATES.items(), *zip(KEPT, KEPT, strict=True)])
def test_ids_are_replaced_and_other_words_are_kept(name, template):
    assert templated(name) == template
    assert templated(template) == template


def test_names_share_a_row_exactly_when_their_templates_agree(ingest, read, clock):
    random = Random(1)
    pieces = ["/", "-", ".", " /", "a", "v", "gpt", "1", "23", "4f5e6d7c", "é"]
    names = ["x" + "".join(random.choices(pieces, k=random.randrange(7))) for _ in range(1000)]
    expected = [templated(name) for name in names]
    figures = read(*(span(clock.now(), name=name) for name in names))
    assert counts(figures) == {name: expected.count(name) for name in set(expected)}


def test_an_id_makes_no_new_shape(ingest, read, clock):
    now, random, spans = clock.now(), Random(1), []
    for number in range(200):
        uuid = UUID(int=random.getrandbits(128), version=4)
        tool = {"gen_ai.tool.name": f"fetch_{uuid}"}
        spans += [
            served(now, name=f"GET /orders/{number}/{uuid}"),
            served(now, name="GET", attributes={"http.route": f"/carts/{number}"}),
            span(now, name=f"execute_tool fetch_{uuid}", attributes=tool, **IN_A_RUN),
        ]
    assert len(ingest.measure(request(spans)).plans) == 3
    figures = read(*spans)
    assert counts(figures) == {"GET /orders/{id}/{id}": 200, "GET /carts/{id}": 200}
    assert counts(figures, "tool") == {"fetch_{id}": 200}


def test_a_model_keeps_its_numbers_and_still_leaves_the_operation(read, clock):
    figures = read(call(clock.now(), model="tuned-2026"))
    assert (counts(figures), counts(figures, "model")) == ({"chat": 1}, {"tuned-2026": 1})


@pytest.mark.parametrize("order", [list, reversed])
def test_names_in_the_config_are_matched_with_or_without_their_ids(database, clock, show, order):
    metrics = {"one": "stage 2", "any": "GET /orders/{id}", "routed": "GET /cart"}
    settings = Settings(
        health_probes=["/status/200"], metrics={key: {"span": s} for key, s in metrics.items()}
    )
    names = ["stage 1", "stage 2", "stage 3", "GET /status/200", "GET /status/404"]
    spans = [span(clock.now(), name=name) for name in (*names, "GET /orders/1", "GET /orders/2")]
    for route in ("/cart", "/other"):
        spans.append(served(clock.now(), name="GET", attributes={"http.route": route}))
    Ingest(database, settings, clock).export(request(order(spans)))
    figures = show()
    assert [figures.metrics[key].samples for key in metrics] == [1, 2, 1]
    assert counts(figures)["GET /status/{id}"] == 1
    assert figures.totals.requests == len(spans) - 1


@pytest.mark.parametrize(
    ("name", "route", "operation"),
    [
        ("GET", "/items/:id", "GET /items/:id"),
        ("HTTP POST", "/items", "POST /items"),
        ("GET", None, "GET"),
        ("list items", "/items", "list items"),
    ],
)
def test_a_bare_method_gets_its_route(read, clock, name, route, operation):
    figures = read(served(clock.now(), name=name, attributes={"http.route": route}))
    assert counts(figures) == {operation: 1}


def test_a_slow_route_among_spans_named_get_is_drift_and_is_named(compare):
    def release(version, ms):
        routes = [("/items", 100.0)] * 860 + [("/pay", ms)] * 140
        return lambda now: request(
            [served(now, each, "GET", {"http.route": route}) for route, each in routes],
            version=version,
        )

    result = compare(release("1", 20.0), release("2", 80.0))
    assert result.verdict == "drift"
    assert "GET /pay" in drifted(result)


@pytest.mark.parametrize(
    ("resource", "version"),
    [
        ({"driftgate.version": "a", "service.version": "b"}, "a"),
        ({"container.image.tag": "c", "service.version": "b"}, "b"),
        ({"vcs.ref.head.revision": "d", "container.image.tag": "c"}, "c"),
        ({"container.image.tags": ["latest", "1.4.2", "1.4"]}, "1.4.2"),
        ({"container.image.tags": [], "vcs.ref.head.revision": "d"}, "d"),
    ],
)
def test_a_version_is_the_first_attribute_that_names_one(ingest, service, clock, resource, version):
    ingest.export(request([span(clock.now())], version=None, resource=resource))
    assert service.figures(Selection(project="shop", service_version=version)).totals.spans == 1


def test_the_config_chooses_the_attributes_of_a_version(database, service, clock):
    ingest = Ingest(database, Settings(version_attributes=["build"]), clock)
    ingest.export(request([span(clock.now())], resource={"build": 77}))
    assert service.figures(Selection(project="shop", service_version="77")).totals.spans == 1


@pytest.mark.parametrize("key", ["container.image.tag", "container.image.tags"])
def test_a_slow_image_is_drift_for_its_tag(compare, key):
    def release(tag, ms):
        resource = {key: [tag] if key.endswith("s") else tag}
        return lambda now: request(
            [span(now, ms, kind=Span.SPAN_KIND_SERVER) for _ in range(100)],
            version=None,
            resource=resource,
        )

    result = compare(release("blue", 100), release("green", 1000))
    assert result.verdict == "drift"
    assert "green" in result.summary
