name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  tests:
    runs-on: ${{ matrix.system }}-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - { system: ubuntu, python: "3.11", command: bash .ci/run }
          - { system: ubuntu, python: "3.10", command: pipx run tox -e py310 }
          - { system: ubuntu, python: "3.14", command: pipx run tox -e py314 }
          - { system: macos, python: "3.13", command: pipx run tox -e py313 }
          - { system: windows, python: "3.13", command: pipx run tox -e py313 }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: ${{ matrix.command }}

  examples-cpu:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install torch==2.13.0 ".[ops]"
      # The first use builds the CPU kernels, which should not count against an example's timeout.
      - run: python -c "import torch, doccheck_ops; doccheck_ops.clip_by_global_norm_(torch.ones(1), 1.0)"
      - uses: ./
        with:
          paths: doccheck ops docs README.md
          args: --emulate-gpu
          report: cpu.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-cpu
          path: cpu.json

  # Runs only where the repository variable GPU_RUNNER names a runner label.
  examples-gpu:
    if: ${{ vars.GPU_RUNNER != '' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install ".[ops]"
      # The examples that run on the CPU need its kernels here too.
      - run: python -c "import torch, doccheck_ops; doccheck_ops.clip_by_global_norm_(torch.ones(1), 1.0)"
      - uses: ./
        with:
          command: run
          paths: doccheck ops docs README.md
          args: --device gpu
          report: gpu.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report-gpu
          path: gpu.json

  gate:
    needs: [examples-cpu, examples-gpu]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          pattern: report-*
          path: reports
          merge-multiple: true
      # Without a GPU runner the gate could never pass, so it then only counts what ran on no GPU.
      - uses: ./
        with:
          command: merge
          paths: reports/cpu.json ${{ vars.GPU_RUNNER != '' && 'reports/gpu.json' || '' }}
          args: --html examples.html ${{ vars.GPU_RUNNER != '' && '--fail-unrun' || '' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: examples
          path: examples.html
