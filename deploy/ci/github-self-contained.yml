# Checks a suite's spans against a committed baseline. No server is needed.
# Copy it to .github/workflows/, and set the repository variables DRIFTGATE_REPOSITORY
# (owner/name of a copy of driftgate) and DRIFTGATE_REF (its commit).
name: drift

on:
  pull_request:
  workflow_dispatch:
    inputs:
      pin:
        description: Pin three runs as a new baseline, to download and commit
        type: boolean

permissions:
  contents: read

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

      - uses: ./.driftgate
        with:
          command: ./run-evals
          baseline: baseline.json
          pin: ${{ inputs.pin || false }}

      - if: inputs.pin
        uses: actions/upload-artifact@v4
        with:
          name: baseline
          path: baseline.json
