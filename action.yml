name: driftgate
description: Fail when latency, cost or quality has drifted from a pinned baseline.
branding:
  icon: activity
  color: green

# An input that is left out is "(unset)". So an empty one, from a variable that was never set,
# is an error, and cannot widen the window.
inputs:
  command:
    description: A bash command that sends spans. It gets a throwaway server, so give no url.
    default: (unset)
  url:
    description: A long-lived driftgate server.
    default: (unset)
  token:
    description: That server's token.
  baseline:
    description: A baseline file. Needed with command; with url, it replaces the server's record.
    default: (unset)
  pin:
    description: true pins a new baseline, and checks nothing.
    default: "false"
  repeat:
    description: How many runs to pin (by default 3), or the most for a check. Needs command.
    default: (unset)
  force:
    description: true pins even if a gated metric or the cases would be lost.
    default: "false"
  project:
    description: As `driftgate projects` lists it.
    default: (unset)
  environment:
    description: Needed when the project has several.
    default: (unset)
  service-version:
    description: The version to read, such as the spans' driftgate.version or service.version.
    default: (unset)
  against-version:
    description: A control version to compare with, in place of a baseline. Needs url.
    default: (unset)
  period:
    description: The window's length, such as 15m.
    default: (unset)
  cases:
    description: Evaluation results, as JSON, JUnit XML or a folder of either.
    default: (unset)
  only:
    description: metrics or cases.
    default: (unset)
  tolerances:
    description: One METRIC=25% on each line.
  min-samples:
    description: The fewest samples that a metric needs.
    default: (unset)
  wait:
    description: How long to wait while more data could help, such as 5m. Needs url.
    default: (unset)
  config:
    description: A config file with the policy and prices. Needs command.
    default: (unset)
  working-directory:
    description: Where the command runs, and what paths are relative to.
    default: .
  python:
    description: Python 3.11 or later, for driftgate's own virtual environment.
    default: python3

outputs:
  verdict:
    description: pass, drift, inconclusive, source_mismatch, no_baseline, error, or pinned.
    value: ${{ steps.gate.outputs.verdict }}
  exit-code:
    description: 0 to 5, in that order. pinned is 0.
    value: ${{ steps.gate.outputs.exit-code }}

runs:
  using: composite
  steps:
    - name: Install driftgate
      shell: bash
      env:
        INPUT_PYTHON: ${{ inputs.python }}
      run: |
        if [[ ! -x $RUNNER_TEMP/driftgate/bin/driftgate ]]; then
          "$INPUT_PYTHON" -m venv "$RUNNER_TEMP/driftgate"
          "$RUNNER_TEMP/driftgate/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        fi

    - name: Run driftgate
      id: gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_URL: ${{ inputs.url }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_PIN: ${{ inputs.pin }}
        INPUT_REPEAT: ${{ inputs.repeat }}
        INPUT_FORCE: ${{ inputs.force }}
        INPUT_PROJECT: ${{ inputs.project }}
        INPUT_ENVIRONMENT: ${{ inputs.environment }}
        INPUT_SERVICE_VERSION: ${{ inputs.service-version }}
        INPUT_AGAINST_VERSION: ${{ inputs.against-version }}
        INPUT_PERIOD: ${{ inputs.period }}
        INPUT_CASES: ${{ inputs.cases }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_TOLERANCES: ${{ inputs.tolerances }}
        INPUT_MIN_SAMPLES: ${{ inputs.min-samples }}
        INPUT_WAIT: ${{ inputs.wait }}
        INPUT_CONFIG: ${{ inputs.config }}
      run: |
        finish() {
          printf 'verdict=%s\nexit-code=%s\n' "${verdicts[$1]}" "$1" >> "$GITHUB_OUTPUT"
          exit "$1"
        }
        flag() { [[ $2 == '(unset)' ]] || arguments+=("--$1=$2"); }

        verdicts=(pass drift inconclusive source_mismatch no_baseline error)
        if [[ ! $INPUT_PIN,$INPUT_FORCE =~ ^(true|false),(true|false)$ ]]; then
          echo "::error::pin and force must each be true or false."
          finish 5
        elif [[ -z $INPUT_COMMAND ]]; then
          echo "::error::command is empty. Is a variable unset?"
          finish 5
        fi

        if [[ $INPUT_PIN == true ]]; then
          verdicts[0]=pinned
          arguments=(snapshot)
          flag output "$INPUT_BASELINE"
          [[ $INPUT_FORCE == false ]] || arguments+=(--force)
          [[ $INPUT_COMMAND == '(unset)' || $INPUT_REPEAT != '(unset)' ]] || INPUT_REPEAT=3
        else
          arguments=(check)
          flag baseline "$INPUT_BASELINE"
          flag against-version "$INPUT_AGAINST_VERSION"
          flag only "$INPUT_ONLY"
          flag wait "$INPUT_WAIT"
          while read -r tolerance; do
            [[ -z $tolerance ]] || flag tolerance "$tolerance"
          done <<< "$INPUT_TOLERANCES"
        fi
        flag url "$INPUT_URL"
        flag project "$INPUT_PROJECT"
        flag environment "$INPUT_ENVIRONMENT"
        flag service-version "$INPUT_SERVICE_VERSION"
        flag period "$INPUT_PERIOD"
        flag cases "$INPUT_CASES"
        flag min-samples "$INPUT_MIN_SAMPLES"
        flag repeat "$INPUT_REPEAT"
        flag config "$INPUT_CONFIG"
        if [[ $INPUT_COMMAND != '(unset)' ]]; then
          arguments[0]=run
          arguments+=(-- bash -eo pipefail -c "$INPUT_COMMAND")
        fi
        [[ -z $INPUT_TOKEN ]] || export DRIFTGATE_TOKEN=$INPUT_TOKEN

        code=0
        "$RUNNER_TEMP/driftgate/bin/driftgate" "${arguments[@]}" || code=$?
        finish $((code > 5 ? 5 : code))
