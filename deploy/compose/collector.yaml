# Sends traces to driftgate alone. config/collector.yaml also keeps your own backend.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT}
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT}

exporters:
  otlp_grpc/driftgate:
    endpoint: ${env:DRIFTGATE_OTLP_ENDPOINT}
    tls:
      insecure: true
    headers:
      authorization: Bearer ${env:DRIFTGATE_INGEST_TOKEN}
    sending_queue:
      sizer: items
      queue_size: 500000
      batch: {flush_timeout: 200ms, min_size: 2048, max_size: 8192}

service:
  pipelines:
    # Keep tail samplers out of this pipeline: they make errors and slow requests look more common.
    traces:
      receivers: [otlp]
      exporters: [otlp_grpc/driftgate]
