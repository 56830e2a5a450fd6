name: Tests

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  suite:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2022]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - if: runner.os == 'Windows'
        run: python tools release prepare cpu >>"$GITHUB_ENV"
      - run: python -m pip install --no-cache-dir -r tools/requirements-dev.txt
      - name: Build and install the wheel
        run: |
          python -m pip wheel . -v --no-deps --no-build-isolation -w dist
          python -m pip install --no-deps dist/*.whl
      - name: Test the stable binding
        run: python -m pytest -q
      - name: Test the pinned binding
        run: |
          torch=$(python -c 'import torch; print(torch.__version__, end="")')
          OPWHEEL_LIBRARY=$(opwheel path --torch "$torch" | tr -d '\r')
          export OPWHEEL_LIBRARY
          python -m pytest -q

  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: make lint test-release
