# Checks a suite's spans against the baseline that a long-lived server records.
# Copy it to .github/workflows/. Set the repository variables DRIFTGATE_REPOSITORY (owner/name of
# a copy of driftgate), DRIFTGATE_REF (its commit) and DRIFTGATE_URL, and the secret DRIFTGATE_TOKEN.
name: drift

on:
  pull_request:
  workflow_dispatch:
    inputs:
      pin:
        description: Make this run the baseline
        type: boolean

permissions:
  contents: read

env:
  PROJECT: my-service
  # One for each attempt of each run, so that runs never blend. In a matrix, add its values.
  VERSION: ${{ github.sha }}.${{ github.run_id }}.${{ github.run_attempt }}

jobs:
  drift:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.DRIFTGATE_REPOSITORY }}
          ref: ${{ vars.DRIFTGATE_REF }}
          path: .driftgate

      # Install your suite's dependencies here.

      # Adds to any resource attributes that you already set. A pin takes three runs.
      - run: |
          export OTEL_RESOURCE_ATTRIBUTES="${OTEL_RESOURCE_ATTRIBUTES:+$OTEL_RESOURCE_ATTRIBUTES,}$RUN_ATTRIBUTES"
          ./run-evals
          if [ "$PIN" = true ]; then ./run-evals; ./run-evals; fi
        env:
          PIN: ${{ inputs.pin }}
          OTEL_EXPORTER_OTLP_ENDPOINT: ${{ vars.DRIFTGATE_URL }}
          OTEL_EXPORTER_OTLP_PROTOCOL: http/protobuf
          OTEL_EXPORTER_OTLP_HEADERS: Authorization=Bearer%20${{ secrets.DRIFTGATE_TOKEN }}
          RUN_ATTRIBUTES: driftgate.project=${{ env.PROJECT }},deployment.environment.name=ci,driftgate.version=${{ env.VERSION }}
          OTEL_METRICS_EXPORTER: none
          OTEL_LOGS_EXPORTER: none

      - uses: ./.driftgate
        with:
          url: ${{ vars.DRIFTGATE_URL }}
          token: ${{ secrets.DRIFTGATE_TOKEN }}
          project: ${{ env.PROJECT }}
          environment: ci
          service-version: ${{ env.VERSION }}
          pin: ${{ inputs.pin || false }}
