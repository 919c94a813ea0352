# A Collector in front of several driftgate replicas that share one PostgreSQL: docs/replicas.md.
#
# It needs the contrib or k8s distribution. In older releases, `load_balancing` is called
# `loadbalancing` and `otlp_grpc` is called `otlp`.
#
#   BACKEND_ENDPOINT=your-backend:4317 DRIFTGATE_REPLICAS=driftgate-headless \
#     otelcol-contrib --config config/collector-replicas.yaml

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

  load_balancing/driftgate:
    # A span that is sent again goes to the replica that saw it first.
    routing_key: traceID
    resolver:
      dns:
        # A name with one address for each ready replica, such as a headless Service.
        hostname: ${env:DRIFTGATE_REPLICAS}
        port: "4317"
    protocol:
      otlp:
        tls:
          insecure: true
        # For replicas that ask for a token:
        # headers:
        #   authorization: Bearer ${env:DRIFTGATE_INGEST_TOKEN}
        compression: gzip
        # One replica's own queue would be lost when that replica leaves. With these off, a
        # failure comes back to the queue below, and is routed again.
        sending_queue:
          enabled: false
        retry_on_failure:
          enabled: false
    timeout: 10s
    retry_on_failure:
      enabled: true
      # At least 5 s after jitter. By then every replica knows which spans the others took, so a
      # retry counts once even if the set of replicas has changed.
      initial_interval: 10s
    sending_queue:
      enabled: true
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
      exporters: [load_balancing/driftgate]
