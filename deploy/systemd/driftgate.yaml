# config/driftgate.yaml explains every setting.

# Beside a Collector on the same host, as config/collector.yaml expects.
grpc: 127.0.0.1:14317
http: 127.0.0.1:14318

tokens:
  collector: {file: /run/credentials/driftgate.service/ingest, roles: [ingest]}
  ci: {file: /run/credentials/driftgate.service/ci, roles: [read, pin]}
  reader: {file: /run/credentials/driftgate.service/read, roles: [read]}
