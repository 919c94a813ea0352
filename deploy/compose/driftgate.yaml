# config/driftgate.yaml explains every setting.
tokens:
  collector: {env: DRIFTGATE_INGEST_TOKEN, roles: [ingest]}
  ci: {env: DRIFTGATE_CI_TOKEN, roles: [read, pin]}
  reader: {env: DRIFTGATE_READ_TOKEN, roles: [read]}
