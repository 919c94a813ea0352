"""The environment that sends a command's spans, all of them, to one local address."""

from collections.abc import Mapping
from urllib.parse import urlsplit

_OTLP = "OTEL_EXPORTER_OTLP_"
_FOR_THE_OLD_BACKEND = ("HEADERS", "CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")
_THINNING = ("OTEL_SDK_DISABLED", "OTEL_TRACES_SAMPLER", "OTEL_TRACES_SAMPLER_ARG")
_QUEUED_SPANS = 65_536  # An SDK silently drops a burst past its queue, of 2,048 by default.


def exporting_to(url: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """`url` must take both gRPC and HTTP: the protocol stays the SDK's choice, or the user's."""
    variables = {name: value for name, value in inherited.items() if name not in _THINNING}
    variables.setdefault("OTEL_BSP_MAX_QUEUE_SIZE", str(_QUEUED_SPANS))
    for signal in ("METRICS", "LOGS"):
        _keep_away(variables, signal)
    _redirect_traces(variables, url)
    _bypass_proxies(variables, urlsplit(url).hostname or "")
    return variables


def _redirect_traces(variables: dict[str, str], url: str) -> None:
    for setting in _FOR_THE_OLD_BACKEND:
        variables.pop(f"{_OTLP}{setting}", None)
        variables.pop(f"{_OTLP}TRACES_{setting}", None)
    variables[f"{_OTLP}ENDPOINT"] = url
    variables[f"{_OTLP}TRACES_INSECURE"] = "true"
    # This one is used as it is, so it has a path for HTTP and none for gRPC.
    if own := variables.pop(f"{_OTLP}TRACES_ENDPOINT", None):
        has_path = "/" in own.split("://")[-1].rstrip("/")
        variables[f"{_OTLP}TRACES_ENDPOINT"] = f"{url}/v1/traces" if has_path else url
    exporters = _exporters(variables, "TRACES")
    if not any(name.startswith("otlp") for name in exporters):
        exporters.append("otlp")
    variables["OTEL_TRACES_EXPORTER"] = ",".join(exporters)


def _keep_away(variables: dict[str, str], signal: str) -> None:
    """driftgate takes only traces. A signal that has an endpoint of its own carries on there."""
    if variables.get(f"{_OTLP}{signal}_ENDPOINT"):
        for setting in _FOR_THE_OLD_BACKEND:
            if shared := variables.get(f"{_OTLP}{setting}"):
                variables.setdefault(f"{_OTLP}{signal}_{setting}", shared)
    else:
        others = [name for name in _exporters(variables, signal) if not name.startswith("otlp")]
        variables[f"OTEL_{signal}_EXPORTER"] = ",".join(others) or "none"


def _exporters(variables: dict[str, str], signal: str) -> list[str]:
    names = map(str.strip, variables.get(f"OTEL_{signal}_EXPORTER", "").split(","))
    return [name for name in names if name and name.lower() != "none"]


def _bypass_proxies(variables: dict[str, str], host: str) -> None:
    """Programs differ in which spelling they read, and each hides the next."""
    general = variables.get("no_proxy") or variables.get("NO_PROXY")
    for name in ("no_proxy", "NO_PROXY", *({"no_grpc_proxy"} & variables.keys())):
        hosts = variables.get(name) or general
        variables[name] = hosts if hosts == "*" else ",".join(filter(None, [hosts, host]))
