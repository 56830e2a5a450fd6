# cibuildwheel builds, repairs, audits and tests each wheel, as pyproject.toml says. One that then
# passes beside every torch is a part of the release. A CUDA flavor that fails is only left out.
name: Wheels

on:
  workflow_call:
    inputs:
      jobs:
        description: A list from `python tools release plan`
        type: string
        required: true

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    name: ${{ matrix.platform }} ${{ matrix.flavor }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(inputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.flavor != 'cpu' }}
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - if: matrix.platform == 'linux-x86_64'
        uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Get opwheel's own wheel, which a flavor's test needs
        if: matrix.flavor != 'cpu'
        uses: actions/download-artifact@v8
        with:
          name: part-${{ matrix.platform }}-cpu
          path: dist
      - run: python -m pip install "cibuildwheel==4.4.*"
      - run: python tools release prepare ${{ matrix.flavor }} >>"$GITHUB_ENV"
        # A job is cancelled after six hours, and that would end the release.
        timeout-minutes: 45
      - run: python -m cibuildwheel ${{ matrix.project }} --config-file pyproject.toml --output-dir build/wheelhouse
        timeout-minutes: 300
      - uses: actions/upload-artifact@v7
        with:
          name: built-${{ matrix.platform }}-${{ matrix.flavor }}
          path: build/wheelhouse/${{ matrix.wheel }}
          if-no-files-found: error

  every-torch:
    name: every torch, ${{ matrix.platform }} ${{ matrix.flavor }}
    needs: wheel
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(inputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    continue-on-error: ${{ matrix.flavor != 'cpu' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v8
        with:
          pattern: built-${{ matrix.platform }}-*
          merge-multiple: true
          path: dist
      - run: python -m pip install uv
      - run: python tools/check_wheel.py dist/${{ matrix.wheel }} --torch all
        timeout-minutes: 300
      - uses: actions/upload-artifact@v7
        with:
          name: part-${{ matrix.platform }}-${{ matrix.flavor }}
          path: dist/${{ matrix.wheel }}
          if-no-files-found: error
