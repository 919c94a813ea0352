# A Collector that keeps sending traces to your backend, and sends a copy to driftgate.
#
# Both listen on 4317 and 4318 by default, so on one host move driftgate:
#
#   driftgate serve --grpc 127.0.0.1:14317 --http 127.0.0.1:14318
#   BACKEND_ENDPOINT=your-backend:4317 otelcol --config config/collector.yaml
#   driftgate projects --url http://127.0.0.1:14318
#
# To extend a config that you already have, copy the `otlp_grpc/driftgate` exporter and the
# `traces/driftgate` pipeline. Before v0.144.0, `otlp_grpc` was called `otlp`.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT:-127.0.0.1:4317}
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT:-127.0.0.1:4318}

exporters:
  # Stands for the exporter that you have today.
  otlp_grpc/backend:
    endpoint: ${env:BACKEND_ENDPOINT}
    tls:
      insecure: ${env:BACKEND_INSECURE:-false}

  otlp_grpc/driftgate:
    endpoint: ${env:DRIFTGATE_OTLP_ENDPOINT:-127.0.0.1:14317}
    tls:
      insecure: true
    # For a driftgate that has tokens. docs/access.md covers TLS too.
    # headers: {authorization: "Bearer ${env:DRIFTGATE_INGEST_TOKEN}"}
    # driftgate's gRPC port takes gzip or none, not snappy or zstd.
    compression: gzip
    sending_queue:
      # Counted in spans. A full queue makes the Collector refuse its own senders, so leave room
      # for what arrives while driftgate restarts.
      sizer: items
      queue_size: 500000
      batch:
        flush_timeout: 200ms
        min_size: 2048
        max_size: 8192

service:
  pipelines:
    # A sampler belongs in this pipeline alone. Processors that add or redact attributes go in both.
    traces:
      receivers: [otlp]
      exporters: [otlp_grpc/backend]
    # driftgate needs the spans before any tail sampler, here or in an earlier Collector. One that
    # keeps errors and slow traces makes both look many times more common than they are.
    traces/driftgate:
      receivers: [otlp]
      exporters: [otlp_grpc/driftgate]
