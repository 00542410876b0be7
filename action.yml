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
        # doccheck needs Python 3.10, while the project's may be older. Then it takes another one of the runner's.
        cached=("${RUNNER_TOOL_CACHE:-}"/Python/3.{14,13,12,11,10}.*/*/bin/python)
        for python in "$PROJECT_PYTHON" python3.{14,13,12,11,10} "${cached[@]}" python3 ""; do
          if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then break; fi
        done
        if [ -z "$python" ]; then
          echo "::error::doccheck needs Python 3.10 or later on the runner, besides the project's own"
          exit 2
        fi
        "$python" -m venv "$RUNNER_TEMP/doccheck"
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
        if ! xargs -r printf '%s\0' <<<"$ARGS" >"$RUNNER_TEMP/doccheck-args"; then
          echo "::error::the input 'args' has a quote that is never closed"
          exit 2
        fi
        while IFS= read -r -d '' word; do words+=("$word"); done <"$RUNNER_TEMP/doccheck-args"
        "$RUNNER_TEMP/doccheck/bin/doccheck" "${words[@]}" $PATHS
