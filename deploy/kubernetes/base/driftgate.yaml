# config/driftgate.yaml explains every setting.

# So that a baseline file is valid through a port-forward too. With an Ingress, give its URL.
public_url: http://driftgate.driftgate:4318

tokens:
  collector: {file: /etc/driftgate/tokens/ingest, roles: [ingest]}
  ci: {file: /etc/driftgate/tokens/ci, roles: [read, pin]}
  reader: {file: /etc/driftgate/tokens/read, roles: [read]}
