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
      - run: python -m pip install build wheel -r tools/requirements-audit.txt -r tools/requirements-drop-ins.txt
      - run: python tools release trim dist
      - run: python tools/audit --complete dist/*.whl
      - name: Pack every platform's libraries for Java and .NET
        run: |
          home=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          python tools host_packages java dist/*.whl --output build/maven --home "$home"
          python tools host_packages dotnet dist/*.whl --output build/nuget --home "$home"
          cp build/maven/org/opwheel/opwheel-djl/*/*.{jar,pom} build/nuget/*.nupkg dist
      - run: python tools drop_ins --output dist
      - run: python -m build --sdist --outdir dist
      - run: python tools release seal dist | tee build/NOTES.md "$GITHUB_STEP_SUMMARY"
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
      - uses: actions/upload-artifact@v7
        with:
          name: notes
          path: build/NOTES.md

  # The jobs that may publish run none of the repository's code. They pass over files that are there
  # already, so that they can be run again. The job after each shows that those are the same files.
  testpypi:
    if: github.event_name == 'push'
    needs: [tests, assemble]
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
      - uses: actions/download-artifact@v8
        with:
          name: notes
      - run: sha256sum --check SHA256SUMS
        working-directory: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes --notes-file NOTES.md
        env:
          GH_TOKEN: ${{ github.token }}

  # Nothing of Python's waits for these two. Maven Central holds a staged upload until it is told.
  stage-hosts:
    needs: from-testpypi
    runs-on: ubuntu-24.04
    environment: stage-hosts
    outputs:
      deployment: ${{ steps.central.outputs.deployment }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: hosts
          path: dist
      - name: Sign the jars, and bundle them
        run: |
          folder=org/opwheel/opwheel-djl/${GITHUB_REF_NAME#v}
          mkdir -p "$folder"
          cp dist/*.{jar,pom} "$folder"
          gpg --batch --import <<<"$SIGNING_KEY"
          for file in "$folder"/*; do
            gpg --batch --pinentry-mode loopback --passphrase-fd 0 --armor --detach-sign "$file" <<<"$PASSPHRASE"
            for sum in md5 sha1; do
              "${sum}sum" <"$file" | cut -d ' ' -f 1 >"$file.$sum"
            done
          done
          zip --quiet --recurse-paths bundle.zip org
        env:
          SIGNING_KEY: ${{ secrets.SIGNING_KEY }}
          PASSPHRASE: ${{ secrets.SIGNING_PASSPHRASE }}
      - name: Stage them on Maven Central, which validates them
        id: central
        timeout-minutes: 30
        run: |
          ask() {
            curl --silent --show-error --fail-with-body --request POST --oauth2-bearer "$TOKEN" --output answer "$@" || { cat answer; exit 1; }
          }
          ask --form bundle=@bundle.zip "$CENTRAL/upload?publishingType=USER_MANAGED"
          deployment=$(<answer)
          while true; do
            ask "$CENTRAL/status?id=$deployment"
            case $(jq --raw-output .deploymentState answer) in
              PENDING | VALIDATING) sleep "$PAUSE" ;;
              VALIDATED) break ;;
              *) cat answer; exit 1 ;;
            esac
          done
          echo "deployment=$deployment" >>"$GITHUB_OUTPUT"
        env:
          CENTRAL: https://central.sonatype.com/api/v1/publisher
          PAUSE: 10
          TOKEN: ${{ secrets.CENTRAL_TOKEN }}
      - run: dotnet nuget push 'dist/*.nupkg' --source https://apiint.nugettest.org/v3/index.json --api-key "$KEY" --skip-duplicate
        env:
          KEY: ${{ secrets.NUGETTEST_KEY }}

  hosts:
    needs: [stage-hosts, from-pypi]
    runs-on: ubuntu-24.04
    environment: hosts
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: hosts
          path: dist
      - id: nuget
        uses: NuGet/login@v1
        with:
          user: ${{ secrets.NUGET_USER }}
      - run: dotnet nuget push 'dist/*.nupkg' --source https://api.nuget.org/v3/index.json --api-key "$KEY" --skip-duplicate
        env:
          KEY: ${{ steps.nuget.outputs.NUGET_API_KEY }}
      # Last, since it alone cannot be done twice.
      - name: Publish what was staged on Maven Central
        run: curl --silent --show-error --fail-with-body --request POST --oauth2-bearer "$TOKEN" "$CENTRAL/deployment/$DEPLOYMENT"
        env:
          CENTRAL: https://central.sonatype.com/api/v1/publisher
          DEPLOYMENT: ${{ needs.stage-hosts.outputs.deployment }}
          TOKEN: ${{ secrets.CENTRAL_TOKEN }}
