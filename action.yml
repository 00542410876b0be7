name: doccheck
description: Lint, format-check and run docstring examples, with annotations and a job summary.
inputs:
  command:
    description: check, run, lint or merge.
    default: check
  paths:
    description: What to check, or the reports to merge, with spaces between. Shell patterns are expanded.
    default: .
  args:
    description: Further flags, quoted as in a shell.
    default: ""
  python:
    description: The interpreter in which the project is installed. doccheck itself goes into one of its own.
    default: python
  report:
    description: Where to write the JSON report.
    default: doccheck.json
runs:
  using: composite
  steps:
    - name: Install doccheck
      shell: bash
      env:
        PROJECT_PYTHON: ${{ inputs.python }}
      run: |
        "$PROJECT_PYTHON" -m venv "$RUNNER_TEMP/doccheck"
        "$RUNNER_TEMP/doccheck/bin/python" -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Run doccheck
      shell: bash
      # Inputs travel as variables, so that none of them is ever read as shell code.
      env:
        COMMAND: ${{ inputs.command }}
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
        PROJECT_PYTHON: ${{ inputs.python }}
        REPORT: ${{ inputs.report }}
      run: |
        words=("$COMMAND" --output-format github --json "$REPORT" --summary "$GITHUB_STEP_SUMMARY")
        case "$COMMAND" in check | run) words+=(--python "$PROJECT_PYTHON") ;; esac
        while IFS= read -r -d '' word; do words+=("$word"); done < <(xargs -r printf '%s\0' <<<"$ARGS")
        "$RUNNER_TEMP/doccheck/bin/doccheck" "${words[@]}" $PATHS
