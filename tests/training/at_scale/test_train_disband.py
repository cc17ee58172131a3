"""Once the hosts have disbanded, the others leave and the chief works alone."""

import json
import os
import subprocess
import sys

import pytest

from trainer import describe, two_workers

HOST = """
import json, sys
from shardline._training import backends
from shardline._model import startup
from shardline._training.plan import Runtime

startup.load(sys.argv[1])
import keras

devices = backends.current().detect(Runtime(**json.loads(sys.argv[2])["request"]["runtime"]))
word = devices.broadcast("chief's" if devices.is_chief else "worker's")
devices.disband()
if devices.is_chief:
    sys.stdin.read()  # Until the worker has left.
    devices.barrier()
    with devices.on_this_machine():
        print(word, int(keras.ops.sum(keras.ops.ones(3))))
"""


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_the_chief_outlives_a_worker(backend):
    command = [sys.executable, "-c", HOST, backend, json.dumps(describe("train", "in", "out"))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    chief, worker = (
        subprocess.Popen(command, env=os.environ | {"JAX_PLATFORMS": "cpu"} | variables, **pipes)
        for variables in two_workers()
    )
    with chief, worker:
        try:
            assert worker.wait(200) == 0
            assert chief.communicate(timeout=200)[0].endswith("chief's 3\n")
            assert chief.returncode == 0
        finally:
            chief.kill()
            worker.kill()
