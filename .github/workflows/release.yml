# A tag publishes. A run by hand builds and checks the same files, and stops there.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency: release-${{ github.ref }}

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    outputs:
      all: ${{ steps.plan.outputs.all }}
      cpu: ${{ steps.plan.outputs.cpu }}
      cuda: ${{ steps.plan.outputs.cuda }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: python3 tools/matrix_outputs.py --check
      - id: plan
        run: python3 tools release plan --tag "$TAG" >>"$GITHUB_OUTPUT"
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}

  tests:
    needs: plan
    uses: ./.github/workflows/tests.yml

  cpu:
    needs: plan
    uses: ./.github/workflows/wheels.yml
    with:
      jobs: ${{ needs.plan.outputs.cpu }}

  cuda:
    needs: [plan, cpu]
    uses: ./.github/workflows/wheels.yml
    with:
      jobs: ${{ needs.plan.outputs.cuda }}

  every-torch:
    name: every torch, ${{ matrix.platform }} ${{ matrix.flavor }}
    needs: [plan, cpu, cuda]
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.all) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v8
        with:
          pattern: part-${{ matrix.platform }}-*
          merge-multiple: true
          path: dist
      - run: python -m pip install uv
      - run: python tools/check_wheel.py dist/${{ matrix.wheel }} --torch all

  sdist:
    needs: plan
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - run: python -m pip install build
      - name: Make the sdist, and a wheel from it alone
        run: python -m build --outdir dist
      - uses: actions/upload-artifact@v7
        with:
          name: part-sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  assemble:
    needs: [cpu, cuda, sdist]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "17"
      - uses: actions/setup-dotnet@v5
        with:
          dotnet-version: 8.0.x
        env:
          # Apart from the runner's later SDKs, which would ask NuGet for .NET 8's references.
          DOTNET_INSTALL_DIR: ${{ runner.temp }}/dotnet
      - uses: actions/download-artifact@v8
        with:
          pattern: part-*
          merge-multiple: true
          path: dist
      - run: python -m pip install -r tools/requirements-audit.txt -r tools/requirements-drop-ins.txt
      - run: python tools/audit --complete dist/*.whl
      - name: Pack every platform's libraries for Java and .NET
        run: |
          python tools host_packages java dist/opwheel-*.whl --output build/maven
          python tools host_packages dotnet dist/opwheel-*.whl --output build/nuget
          cp build/maven/org/opwheel/opwheel-djl/*/*.{jar,pom} build/nuget/*.nupkg dist
      - run: python tools drop_ins --output dist
      - run: python tools release seal dist
      - uses: actions/upload-artifact@v7
        with:
          name: python
          path: |
            dist/opwheel*.whl
            dist/*.tar.gz
      # Apart from what goes to PyPI, where their names are other people's.
      - uses: actions/upload-artifact@v7
        with:
          name: drop-ins
          path: dist/*+opwheel-*.whl
      - uses: actions/upload-artifact@v7
        with:
          name: hosts
          path: |
            dist/*.jar
            dist/*.pom
            dist/*.nupkg
      - uses: actions/upload-artifact@v7
        with:
          name: checksums
          path: dist/SHA256SUMS

  # The jobs that may publish run none of the repository's code. They pass over files that are there
  # already, so that they can be run again. The job after each shows that those are the same files.
  testpypi:
    if: github.event_name == 'push'
    needs: [tests, every-torch, assemble]
    runs-on: ubuntu-24.04
    environment: testpypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: python
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          repository-url: https://test.pypi.org/legacy/
          skip-existing: true

  from-testpypi:
    name: from TestPyPI, ${{ matrix.platform }}
    needs: [plan, testpypi]
    strategy:
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.cpu) }}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v8
        with:
          name: checksums
          path: build
      - run: python -m pip install uv
      - run: python tools release fetch https://test.pypi.org/simple/ build/SHA256SUMS dist --platform ${{ matrix.platform }}
      - run: python tools/check_wheel.py dist/${{ matrix.wheel }} --torch newest

  pypi:
    needs: from-testpypi
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: python
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          skip-existing: true

  from-pypi:
    needs: pypi
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/set-up
      - uses: actions/download-artifact@v8
        with:
          name: checksums
          path: build
      - run: python tools release fetch https://pypi.org/simple/ build/SHA256SUMS dist

  github-release:
    needs: from-pypi
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: "{python,drop-ins,hosts,checksums}"
          merge-multiple: true
          path: dist
      - run: sha256sum --check SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
