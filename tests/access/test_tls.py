"""TLS and mutual TLS, as the SDK's exporters, a Collector and the command line meet them."""

import codecs
import json
from datetime import UTC, datetime

import grpc
import httpx
import pytest
import trustme
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExportResult

from driftgate import Client
from driftgate.config import Tls
from driftgate.errors import DriftgateError
from driftgate.server.run import Certificates
from tests.access.tokens import TOKENS, bearer, secret
from tests.support.collector import collecting, needs_collector
from tests.support.grpcio import on_both_receivers
from tests.support.processes import wait_until
from tests.support.spans import request, span

both = pytest.mark.parametrize("mutual", [False, True], ids=["tls", "mutual"])


@pytest.fixture
def pem(tmp_path):
    """A file's path by its name. The stranger's certificate is signed by the server's own CA."""
    ca, clients = trustme.CA(), trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    clients.cert_pem.write_to_path(tmp_path / "clients.pem")
    for name, issuer in (("server", ca), ("client", clients), ("stranger", ca)):
        issued = issuer.issue_cert("127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    return lambda name: tmp_path / name


@pytest.fixture
def mutual():
    return True


@pytest.fixture
def on_windows():
    return False


@pytest.fixture
def access(pem, mutual, on_windows):
    files = {"cert_file": pem("server.pem"), "key_file": pem("server.key")}
    files |= {"client_ca_file": pem("clients.pem")} if mutual else {}
    for file in files.values() if on_windows else ():
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))
    return {"tokens": TOKENS, "tls": {key: str(file) for key, file in files.items()}}


@pytest.fixture
def export(server, pem, clock, monkeypatch):
    """Whether one span was delivered."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # They outrank `certificate_file`.
        monkeypatch.delenv(name, raising=False)

    def export(protocol, identity, token="only-ingest", *, seconds=30):
        cert, key = (identity and pem(f"{identity}.{kind}") for kind in ("pem", "key"))
        options = {"headers": bearer(token), "timeout": seconds}
        if protocol == "grpc":
            parts = (file and file.read_bytes() for file in (pem("ca.pem"), key, cert))
            credentials = grpc.ssl_channel_credentials(*parts)
            exporter = over_grpc.OTLPSpanExporter(
                server.grpc_address, credentials=credentials, **options
            )
        else:
            exporter = over_http.OTLPSpanExporter(
                f"{server.url}/v1/traces",
                certificate_file=str(pem("ca.pem")),
                client_certificate_file=cert and str(cert),
                client_key_file=key and str(key),
                **options,
            )
        tracer = TracerProvider(resource=Resource({"service.name": "shop"})).get_tracer("app")
        made = tracer.start_span("GET /items", start_time=clock.now() - 10**8)
        made.end(clock.now())
        try:
            return exporter.export([made]) == SpanExportResult.SUCCESS
        finally:
            exporter.shutdown()

    return export


def spans(service):
    return sum(each.spans for each in service.projects())


@both
@pytest.mark.parametrize("protocol", ["grpc", "http"])
@on_both_receivers
def test_the_sdk(export, protocol, mutual, service):
    identity = "client" if mutual else None
    assert export(protocol, identity)
    assert not export(protocol, identity, "stranger")
    for wrong in (None, "stranger") if mutual else ():
        assert not export(protocol, wrong, seconds=1)
    assert spans(service) == 1


@pytest.mark.parametrize("on_windows", [True])
def test_files_saved_on_windows(export):
    assert export("grpc", "client")
    assert export("http", "client")


@pytest.mark.parametrize("mutual", [False])
@on_both_receivers
def test_neither_port_speaks_plain_text(server):
    with pytest.raises(httpx.TransportError):
        httpx.get(f"{server.url.replace('https', 'http')}/healthz", trust_env=False)
    with grpc.insecure_channel(server.grpc_address) as channel, pytest.raises(grpc.RpcError) as why:
        channel.unary_unary("/any/Method")(b"", timeout=30)
    assert why.value.code() == grpc.StatusCode.UNAVAILABLE


@needs_collector
@both
@pytest.mark.parametrize("exporter", ["otlp_grpc", "otlp_http"])
def test_a_collector(exporter, mutual, server, pem, service, clock):
    tls = {"ca_file": pem("ca.pem")}
    tls |= {"cert_file": pem("client.pem"), "key_file": pem("client.key")} if mutual else {}
    listeners = {
        name: {"endpoint": f"${{env:COLLECTOR_{name.upper()}_ENDPOINT}}"}
        for name in ("grpc", "http")
    }
    config = {
        "receivers": {"otlp": {"protocols": listeners}},
        "exporters": {
            exporter: {
                "endpoint": server.grpc_address if exporter == "otlp_grpc" else server.url,
                "headers": {"authorization": "Bearer ${env:DRIFTGATE_INGEST_TOKEN}"},
                "tls": tls,
            }
        },
        "service": {"pipelines": {"traces": {"receivers": ["otlp"], "exporters": [exporter]}}},
    }
    pem("collector.yaml").write_text(json.dumps(config, default=str))
    with collecting(pem("collector.yaml"), DRIFTGATE_INGEST_TOKEN=secret("shop-team")) as collector:
        httpx.post(
            f"{collector.url}/v1/traces",
            content=b"".join(request([span(clock.now())], name) for name in ("shop", "payroll")),
            headers={"content-type": "application/x-protobuf"},
        ).raise_for_status()
        wait_until(lambda: len(service.projects()) == 2, "the export")
    assert [(each.project, each.spans) for each in service.projects()] == [
        ("(overflow)", 0),
        ("shop", 1),
    ]


def test_the_command_line_and_the_client(server, pem, cli, monkeypatch, clock):
    monkeypatch.setenv("DRIFTGATE_TOKEN", secret("admin"))
    pem("traces.pb").write_bytes(request([span(clock.now())]))

    def load(*flags, url=server.url):
        ran = cli("ingest", "traces.pb", "--url", url, *flags)
        return " ".join(ran.err.split()) if ran.code else "loaded"

    assert "Does it need https?" in load(url=server.url.replace("https", "http"))
    assert "A private CA goes in --ca-file" in load()
    assert "is not trusted" in load("--ca-file", "clients.pem")
    monkeypatch.setenv("DRIFTGATE_CA_FILE", "ca.pem")
    assert "mismatch" in load(url=server.url.replace("127.0.0.1", "localhost"))
    assert "Does it need --cert-file" in load()
    assert "needs --cert-file" in load("--key-file", "client.key")
    assert load("--cert-file", "client.pem", "--key-file", "client.key") == "loaded"

    pem("both.pem").write_text(pem("client.pem").read_text() + pem("client.key").read_text())
    files = {"ca_file": pem("ca.pem"), "cert_file": pem("both.pem")}
    with Client(server.url, secret("only-read"), **files) as client:
        assert client.figures("shop").source.url == server.url


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (("absent.pem", "server.key"), "absent.pem: No such file"),
        (("server.key", "server.pem"), "server.key holds no certificate"),
        (("server.pem", "server.pem"), "server.pem holds no private key"),
        (("server.pem", "client.key"), "client.key: key values mismatch"),
        (("server.pem", "locked.key"), "locked.key has a passphrase"),
        (("server.pem", "server.key", "server.key"), "server.key holds no certificate"),
    ],
)
def test_a_wrong_file_is_named(pem, files, cause):
    key = serialization.load_pem_private_key(pem("server.key").read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    locked = key.private_bytes(*form, serialization.BestAvailableEncryption(b"passphrase"))
    pem("locked.key").write_bytes(locked)
    with pytest.raises(DriftgateError, match=cause):
        Certificates(Tls(**dict(zip(Tls.model_fields, map(str, map(pem, files)), strict=False))))


def test_a_key_that_grpc_cannot_sign_with_is_refused_at_the_start(pem):
    key, now = Ed25519PrivateKey.generate(), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=server")
    signed = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now).sign(key, None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    file = pem("ed25519.pem")
    file.write_bytes(
        signed.public_bytes(form[0]) + key.private_bytes(*form, serialization.NoEncryption())
    )
    with pytest.raises(DriftgateError, match="RSA or ECDSA"):
        Certificates(Tls(cert_file=str(file), key_file=str(file)))


def test_a_key_in_place_of_its_path_is_not_repeated(pem):
    tls = Tls(cert_file=str(pem("server.pem")), key_file=pem("server.key").read_text())
    with pytest.raises(DriftgateError, match=r"^Give the path of a PEM file, not its contents\.$"):
        Certificates(tls)
