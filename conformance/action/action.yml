name: Otolith semantic conventions check
description: Checks OpenTelemetry data, or the queries that read it, against the semantic conventions.

inputs:
  run:
    description: A Bash command whose OTLP exports are checked, such as `pytest`.
  files:
    description: Files or URLs of telemetry to check, one on each line.
  queries:
    description: Files or folders of alert rules, dashboards and configurations, one on each line.
  registries:
    description: Registry folders to add, one on each line.
  baseline:
    description: A file of accepted findings.
  fail-on:
    description: violation, improvement, information or none.
    default: violation
  sarif:
    description: Where to write the findings as SARIF.
    default: otolith.sarif
  otolith:
    description: The path of an `otolith` binary. Without it, the Action's own source is built with Cargo.

runs:
  using: composite
  steps:
    # Inputs travel as variables, so that none of them is read as part of a script.
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/check"'
      env:
        OTOLITH_RUN: ${{ inputs.run }}
        OTOLITH_FILES: ${{ inputs.files }}
        OTOLITH_QUERIES: ${{ inputs.queries }}
        OTOLITH_REGISTRIES: ${{ inputs.registries }}
        OTOLITH_BASELINE: ${{ inputs.baseline }}
        OTOLITH_FAIL_ON: ${{ inputs.fail-on }}
        OTOLITH_SARIF: ${{ inputs.sarif }}
        OTOLITH_BINARY: ${{ inputs.otolith }}
