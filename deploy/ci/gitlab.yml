# Two recipes for .gitlab-ci.yml. Keep `.driftgate`, and one pair of jobs.
# Set the CI/CD variable DRIFTGATE_GIT to a copy of driftgate and its commit: https://...git@COMMIT

.driftgate:
  image: python:3.12
  before_script:
    - tools=$(mktemp -d)
    - python3 -m venv "$tools"
    - '"$tools/bin/pip" install --quiet --disable-pip-version-check "git+${DRIFTGATE_GIT:?}"'
    - driftgate() { "$tools/bin/driftgate" "$@"; }
    # Install your suite's dependencies here.

# Self-contained: a committed baseline, and no server.

drift:
  extends: .driftgate
  script:
    - driftgate run -b baseline.json --format junit -- ./run-evals > driftgate.xml
  artifacts:
    when: always
    reports:
      junit: driftgate.xml

drift:pin:
  extends: .driftgate
  when: manual
  script:
    - driftgate run -o baseline.json --repeat 3 -- ./run-evals
  artifacts:
    paths: [baseline.json]

# Against a long-lived server. Set the variables DRIFTGATE_URL and DRIFTGATE_TOKEN too.

.driftgate-server:
  extends: .driftgate
  variables:
    PROJECT: my-service
    # A job's id is new for each retry too, so runs never blend.
    VERSION: $CI_COMMIT_SHA.$CI_JOB_ID
    OTEL_EXPORTER_OTLP_ENDPOINT: $DRIFTGATE_URL
    OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
    OTEL_EXPORTER_OTLP_HEADERS: Authorization=Bearer%20$DRIFTGATE_TOKEN
    RUN_ATTRIBUTES: driftgate.project=$PROJECT,deployment.environment.name=ci,driftgate.version=$VERSION
    OTEL_METRICS_EXPORTER: none
    OTEL_LOGS_EXPORTER: none

drift-server:
  extends: .driftgate-server
  script:
    # Adds to any resource attributes that you already set.
    - &attributes export OTEL_RESOURCE_ATTRIBUTES="${OTEL_RESOURCE_ATTRIBUTES:+$OTEL_RESOURCE_ATTRIBUTES,}$RUN_ATTRIBUTES"
    - ./run-evals
    - driftgate check -p "$PROJECT" --environment ci --service-version "$VERSION" --format junit > driftgate.xml
  artifacts:
    when: always
    reports:
      junit: driftgate.xml

drift-server:pin:
  extends: .driftgate-server
  when: manual
  script:
    - *attributes
    - for _ in 1 2 3; do ./run-evals; done
    - driftgate snapshot -p "$PROJECT" --environment ci --service-version "$VERSION"
