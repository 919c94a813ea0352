"""`driftgate serve`."""

from typing import Annotated

from driftgate.cli.source import Config, Store, connection_flag, settings_from


def serve(
    config: Config = None,
    store: Store = None,
    grpc: Annotated[
        str | None, connection_flag("grpc", "HOST:PORT", "OTLP/gRPC; 127.0.0.1:4317 by default.")
    ] = None,
    http: Annotated[
        str | None,
        connection_flag("http", "HOST:PORT", "OTLP/HTTP and the API; 127.0.0.1:4318 by default."),
    ] = None,
    public_url: Annotated[
        str | None, connection_flag("public-url", "URL", "This server's identity in baselines.")
    ] = None,
    allow_anyone: Annotated[
        bool, connection_flag("allow-anyone", None, "Listen beyond loopback without tokens.")
    ] = False,
) -> None:
    """Receive spans and answer checks. The store is ./driftgate.db by default."""
    settings = settings_from(
        config,
        store=store,
        grpc=grpc,
        http=http,
        public_url=public_url,
        allow_anyone="true" if allow_anyone else None,
    )

    from driftgate.cli.logs import log_to_stderr
    from driftgate.server import run

    with log_to_stderr():
        run.serve(settings)
