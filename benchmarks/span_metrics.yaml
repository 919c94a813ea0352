# The Collector doing driftgate's nearest job: latency histograms over the same dimensions.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT}
        max_recv_msg_size_mib: 64
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT}
        max_request_body_size: 67108864

connectors:
  span_metrics:
    histogram:
      exponential:
        max_size: 160
    # Service, span name, kind and status are built in.
    dimensions:
      - name: deployment.environment.name
      - name: service.version
      - name: gen_ai.request.model
      - name: gen_ai.tool.name
    metrics_flush_interval: ${env:FLUSH_INTERVAL}

exporters:
  prometheus:
    endpoint: ${env:PROMETHEUS_ENDPOINT}
    metric_expiration: 24h

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [span_metrics]
    metrics:
      receivers: [span_metrics]
      exporters: [prometheus]
