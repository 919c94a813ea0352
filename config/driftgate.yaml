# driftgate's settings: `driftgate serve --config config/driftgate.yaml`.
# None is needed. The values that are not commented out are the defaults.
# A flag beats its DRIFTGATE_* variable, which beats this file. An unknown key is an error.

# An SQLite file, or postgresql://user@host:5432/name.
store: ./driftgate.db

# A Collector listens on these same ports. Beside one, use 14317 and 14318, as collector.yaml expects.
grpc: 127.0.0.1:4317
http: 127.0.0.1:4318

# This server's identity in baselines. Without it, that is the URL that each caller uses.
# public_url: https://driftgate.example.com

# Turns the traces that a drift names into links. docs/causes.md has the form for each backend.
# trace_url: https://jaeger.example.com/trace/{trace_id}

# Who may call, by name. With any token here, every caller but a health probe needs one. A secret
# comes from `env`, `file` or `token` (inline). The roles are ingest, read and pin. See docs/access.md.
tokens:
  # collector: {env: DRIFTGATE_INGEST_TOKEN, roles: [ingest]}
  # ci: {file: /run/secrets/ci, roles: [read, pin], projects: [checkout]}

# Without tokens, a server listens beyond loopback only if this is true.
allow_anyone: false

# For both ports, as PEM files. With client_ca_file, callers need a certificate that it signed.
# tls: {cert_file: server.pem, key_file: server.key, client_ca_file: clients.pem}

# How long sketches are kept. Baselines never expire.
retention: 35d

# Distinct names: projects in all, environments in each project, and the rest in each environment.
# Spans past the first three are refused; names past the others are listed as (overflow).
# See docs/operations.md.
limits:
  projects: 10000
  environments: 1000
  versions: 50000
  operations: 1000
  models: 200
  tools: 500
  steps: 2000

# The sample of whole traces: the most spans in an hour for each version and for the whole server,
# and the most for each environment of a project in all. A span keeps these attributes of its
# resource, of which there may be 8.
sample:
  spans_an_hour: 20000
  server_spans_an_hour: 1000000
  spans: 500000
  resource_attributes: [cloud.region, cloud.availability_zone, k8s.cluster.name, k8s.pod.name]

# The resource attributes that name a span's project: the first entry that is complete.
project_attributes:
  - driftgate.project
  - service.namespace/service.name
  - service.name

# The resource attributes that name a span's version: the first that it has.
version_attributes:
  - driftgate.version
  - service.version
  - container.image.tag
  - container.image.tags
  - vcs.ref.head.revision

# Paths and span names that are not requests. A list here replaces the built-in one, which has
# /health, /healthz, /livez, /readyz, /ping, /metrics, gRPC health checks and their like.
# health_probes: [/healthz, /internal/status]

# US dollars for a million tokens or characters, or for a minute of audio. A price here outranks the
# cost on a span and the built-in price lists, and applies to calls that arrive from now on.
# Cached tokens without a price of their own cost as `input` does.
prices:
  # my-fine-tune: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
  # my-local-model: {input: 0, output: 0}
  # my-voice: {characters: 15}
  # my-transcriber: {audio_minute: 0.006}

# A span attribute that holds a call's cost in US dollars, besides those of known libraries.
# cost_attribute: app.cost_usd

# Your own metrics: a span's duration, or a numeric attribute. See docs/checks.md.
metrics:
  # retrieval_p95_ms: {span: retrieve, statistic: p95}
  # answer_score: {span: judge, attribute: app.score, statistic: mean, worse: lower}

policy:
  # A metric with fewer samples is not compared. 20 by default.
  # min_samples: 20

  # Whether a breach must also be beyond noise to count as drift. See docs/method.md.
  # confidence: on

  # A share (25%), an amount (50ms, 2pt), or both, of which the larger holds; then `worse` to let
  # improvements pass. `off` stops gating a metric, and `on` gates one that is only shown.
  tolerances:
    # latency_p95_ms: 30%, 50ms, worse
    # latency_p99_ms: on
    # answer_score: 0.05, worse

  # The same keys, for one project.
  projects:
    # checkout:
    #   tolerances:
    #     error_rate: 0.5pt
    #   # An operation can have its own tolerances, or be left out. See docs/checks.md.
    #   operations:
    #     GET /export: ignore
    #     POST /pay: {latency_p95_ms: 10%}
