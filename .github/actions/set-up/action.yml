name: Set up
description: Python, and on Linux room on the disk for many torches.
runs:
  using: composite
  steps:
    - if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/swift /opt/hostedtoolcache/CodeQL
      shell: bash
    - uses: actions/setup-python@v6
      with:
        python-version: "3.12"
