name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: golang:bookworm
    timeout-minutes: 120
    env:
      CCACHE_DIR: /ccache
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: .ci/run
      - run: scripts/test -m slow

  wheels:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.10", "3.11", "3.12", "3.13"]
    runs-on: ${{ matrix.runner }}
    # Debian 12's glibc is the newest that Dataflow's workers accept.
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: PYTHON=/usr/local/bin/python3 scripts/wheel
      - name: Run the demo from the wheel
        run: |
          python3 -m venv /tmp/clean
          /tmp/clean/bin/pip install "$(ls dist/*.whl)[train]"
          /tmp/clean/bin/shardline demo /tmp/demo
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist/*.whl
