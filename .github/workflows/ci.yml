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
      - run: scripts/sanitize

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

  images:
    needs: wheels
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        build:
          - -f docker/Dockerfile
          - -f docker/Dockerfile --target launcher
          - -f docker/trainer.Dockerfile --build-arg HARDWARE=gpu
          - -f docker/trainer.Dockerfile --build-arg HARDWARE=jax-tpu
          - -f docker/trainer.Dockerfile --target pod
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: wheel-ubuntu-24.04-3.11
          path: dist
      - run: docker build ${{ matrix.build }} .

  serving:
    needs: wheels
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          name: wheel-ubuntu-24.04-3.11
          path: dist
      - name: Export the demo's model
        run: |
          pip install "$(ls dist/*.whl)[train]"
          shardline demo demo
          shardline export demo served --format savedmodel --top 1
      - name: Ask TensorFlow Serving about a ring
        run: |
          docker run --detach --publish 8080:8080 --volume "$PWD/served:/model" \
            --entrypoint /usr/bin/tensorflow_model_server tensorflow/serving \
            --model_name=default --model_base_path=/model --rest_api_port=8080
          url=http://localhost:8080/v1/models/default
          curl --fail --retry 30 --retry-delay 2 --retry-all-errors "$url"
          base64 -w0 demo/images/ring/000.jpg | jq -R '{instances: [{b64: .}]}' |
            curl --fail-with-body --data @- "$url:predict" |
            jq --exit-status '.predictions[0].classes == ["ring"]'

  release:
    if: startsWith(github.ref, 'refs/tags/v')
    needs: [checks, wheels, images, serving]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/*.whl --generate-notes --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
