# Plays the user's own backend: writes what it receives to a file, as JSON Lines.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:COLLECTOR_GRPC_ENDPOINT}
      http:
        endpoint: ${env:COLLECTOR_HTTP_ENDPOINT}

exporters:
  file:
    path: ${env:TRACES_FILE}
    flush_interval: 100ms

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [file]
