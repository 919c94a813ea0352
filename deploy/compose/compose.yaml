# A Collector, driftgate and PostgreSQL on one host. docs/operations.md has the steps.
name: driftgate

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  collector:
    <<: *confined
    image: otel/opentelemetry-collector:0.165.0
    command: [--config=/etc/collector.yaml]
    environment:
      COLLECTOR_GRPC_ENDPOINT: 0.0.0.0:4317
      COLLECTOR_HTTP_ENDPOINT: 0.0.0.0:4318
      DRIFTGATE_OTLP_ENDPOINT: driftgate:4317
      DRIFTGATE_INGEST_TOKEN: ${DRIFTGATE_INGEST_TOKEN:?}
    volumes: ["./collector.yaml:/etc/collector.yaml:ro"]
    # It asks its own senders for no token, so only this host may reach it.
    ports: ["127.0.0.1:4317:4317", "127.0.0.1:4318:4318"]
    depends_on:
      driftgate: {condition: service_healthy}

  driftgate:
    <<: *confined
    image: driftgate:0.1.0
    pull_policy: build
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    environment:
      DRIFTGATE_CONFIG: /etc/driftgate/driftgate.yaml
      DRIFTGATE_STORE: postgresql://driftgate@postgres/driftgate
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      DRIFTGATE_INGEST_TOKEN: ${DRIFTGATE_INGEST_TOKEN:?}
      DRIFTGATE_CI_TOKEN: ${DRIFTGATE_CI_TOKEN:?}
      DRIFTGATE_READ_TOKEN: ${DRIFTGATE_READ_TOKEN:?}
    volumes: ["./driftgate.yaml:/etc/driftgate/driftgate.yaml:ro"]
    ports: ["127.0.0.1:14318:4318"]
    mem_limit: 2g
    stop_grace_period: 30s # Requests under way get 20 s to finish.
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import http.client as h; c = h.HTTPConnection("127.0.0.1:4318"); c.request("GET", "/readyz"); assert c.getresponse().status == 200
      interval: 10s
      start_period: 1m
    depends_on:
      postgres: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: driftgate
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP: during its first start, the image runs a server that has only a socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=driftgate]
      interval: 5s
      start_period: 1m

volumes:
  postgres:
