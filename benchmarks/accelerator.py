"""Proves this machine's GPU or TPU, and prints a table that you can send us.

    python -m benchmarks.accelerator [--backend jax|tensorflow] [--tpu]

It needs the built package, Keras, and JAX or TensorFlow. It draws its own images, and downloads
nothing. With no accelerator it goes through the same steps on the CPU, with a small model. It exits
with status 1 if a check fails.
"""

import argparse
import dataclasses
import importlib.metadata
import importlib.util
import itertools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import shardline
from shardline import _engine
from shardline._run_folder import RunFolder
from shardline._training import backends
from shardline._training.checkpoints import Checkpoint, Checkpoints, History, under
from shardline._training.optimization import defaults
from shardline._training.plan import Plan, make_plan
from shardline._training.run.inputs import Inputs
from shardline._training.run.model import Model

STEPS, STOPPED_AFTER = 5, 2
# Of the length of the CPU's change to the weights. A GPU multiplies float32 in 10 bits.
TOLERANCES = {"float32": 0.05, "float16": 0.15, "bfloat16": 0.3}
CHECKED = {"model": "small", "size": 32, "batch_size": 64, "optimizer": "sgd", "warmup_epochs": 0}
TIMED = {"model": "resnet50_v1.5", "size": 224, "augment": "imagenet"}
IMAGES_A_DEVICE = 128


class Trainee:
    """The trainer's own step, inputs and checkpoints. A process can have one kind of device."""

    def __init__(self, folder: Path, **flags: Any) -> None:
        # An earlier check's checkpoint must not change the plan.
        flags |= {"restart": True, "dry_run": True}
        request = shardline.train(folder / "dataset", folder / "out", **flags)
        self.plan = Plan.from_json(make_plan(request["request"]))
        self.devices = backends.detect(self.plan.runtime, self.plan.runtime.backend)
        self.dataset = shardline.open(self.plan.dataset)
        self.inputs = Inputs(self.dataset, self.plan, self.devices)

    def learner(self, saved: dict[str, np.ndarray] | None = None) -> Any:
        classifier = Model(self.plan, self.dataset, self.devices).built.classifier
        from shardline._training.run import assembly
        from shardline._training.run.learner import Learner

        options = defaults.settle(self.plan.options, defaults.Start(warm=False), 1000, False)
        step = assembly.make_step(classifier, options, self.dataset, self.inputs)
        return Learner(step, self.devices, saved)

    def through_a_file(self, learner: Any) -> dict[str, np.ndarray]:
        options = dataclasses.asdict(self.plan.options)
        stored = Checkpoints(RunFolder(self.plan.output), self.dataset.fingerprint, options)
        stored.discard()
        stored.save(Checkpoint(learner.snapshot(), self.inputs.order, History(), options))
        return stored.latest().state


class Steps(NamedTuple):
    kind: str
    devices: int
    change: np.ndarray  # To the weights.
    resumed: np.ndarray  # The same, with a stop on the way.


def take_steps(folder: Path, **flags: Any) -> Steps:
    trainee = Trainee(folder, **CHECKED, **flags)

    def weights_after(learner: Any, stop: int) -> np.ndarray:
        batches = trainee.inputs.training(learner.step)
        while learner.step < stop:
            learner.train(batches, 1)
        matrices = [w for w in under("weight/", learner.snapshot()).values() if w.ndim > 1]
        return np.concatenate([matrix.ravel() for matrix in matrices])

    first = trainee.learner()
    start = weights_after(first, 0)
    weights_after(first, STOPPED_AFTER)
    saved = trainee.through_a_file(first)
    ends = (weights_after(learner, STEPS) - start for learner in (first, trainee.learner(saved)))
    return Steps(trainee.devices.kind, trainee.devices.replicas, *ends)


class OneBatch:
    """In place of a dataset. It costs the host only the copy to the devices."""

    def __init__(self, trainee: Trainee) -> None:
        self._dataset, self._size = trainee.dataset, trainee.plan.options.size

    def batches(self, batch_size: int, **_: int) -> Iterator[shardline.Batch]:
        return itertools.repeat(
            next(self._dataset.batches("train", batch_size, self._size, pad=True))
        )

    def tf_batches(self, **arguments: int) -> Any:
        import tensorflow as tf

        return tf.data.Dataset.from_tensors(next(self.batches(**arguments))).repeat()


def time_steps(folder: Path, seconds: float, **flags: Any) -> list[tuple[float, float]]:
    """Images a second, and the share of the time that was not spent waiting for them."""
    trainee, figures = Trainee(folder, **flags), []
    learner, steps = trainee.learner(), trainee.devices.steps_per_call
    synthetic = trainee.devices.distribute(OneBatch(trainee), trainee.plan.options.batch_size)
    for batches in (trainee.inputs.training(0), iter(synthetic)):
        for _ in range(2):  # These compile, and use up what was loaded meanwhile.
            learner.train(batches, steps)
        started, images, waited = time.monotonic(), 0.0, 0.0
        while (elapsed := time.monotonic() - started) < seconds:
            sums = learner.train(batches, steps)
            images, waited = images + sums.images, waited + sums.waited
        figures.append((images / elapsed, 1 - waited / elapsed))
    return figures


def apart(work: Callable[..., Any], *arguments: Any, **flags: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments, **flags).result()


def drawn(count: int) -> Iterator[dict[str, Any]]:
    """JPEGs that are about as large as ImageNet's, with stripes whose width is their class."""
    random, across = np.random.default_rng(0), np.arange(500)[None, :, None]
    grain = random.normal(0, 12, (2 * 375, 500, 3))
    for number in range(min(count, 128)):
        stripes = 128 + 80 * np.sin(across / (4 + number % 8 * 3) + random.uniform(0, 6, 3))
        pixels = np.uint8((stripes + grain[number : number + 375]).clip(0, 255))
        row = {"bytes": _engine.native().encode_jpeg(pixels, 90), "label": str(number % 8)}
        yield from [row] * (count // 128)


def report(name: str, found: np.ndarray, expected: np.ndarray, tolerance: float) -> bool:
    error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    verdict = "passed" if error <= tolerance else "FAILED"
    print(f"| {name} | {verdict}: off by {error:.2%}, of {tolerance:.0%} allowed |", flush=True)
    return bool(error <= tolerance)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    installed = "tensorflow" if importlib.util.find_spec("tensorflow") else "jax"
    parser.add_argument("--backend", choices=("jax", "tensorflow"), default=installed)
    parser.add_argument("--tpu", action="store_true", help="use this machine's TPU")
    parser.add_argument("--seconds", type=float, default=15, help="to time each kind of input for")
    arguments = parser.parse_args()
    on_cpu = {"backend": arguments.backend, "device": "cpu", "precision": "float32"}
    here = {"backend": arguments.backend} | ({"tpu": "local"} if arguments.tpu else {})
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("keras", "numpy"))
    print(f"| Shardline {shardline.__version__} | {arguments.backend}, {', '.join(versions)} |")
    print("|---|---|")
    passed = True
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shardline.pack(drawn(2048), folder / "dataset", split="train=1", progress=False)
        expected = apart(take_steps, folder, **on_cpu).change
        for precision, tolerance in TOLERANCES.items():
            if arguments.tpu and precision == "float16":
                continue
            found = apart(take_steps, folder, precision=precision, **here)
            passed &= report(
                f"{STEPS} steps in {precision}, against the CPU", found.change, expected, tolerance
            )
            passed &= report(
                f"Stopping and resuming in {precision}", found.resumed, found.change, tolerance / 5
            )
        print(f"| Devices | {found.devices} {found.kind}, and {os.cpu_count()} cores |")
        timed = TIMED | {"batch_size": IMAGES_A_DEVICE * found.devices}
        timed = CHECKED if found.kind == "CPU" else timed
        figures = apart(time_steps, folder, arguments.seconds, **timed, **here)
        for name, (speed, busy) in zip(("Our loader", "One batch, repeated"), figures, strict=True):
            print(f"| {name}, {timed['model']} | {speed:,.0f} images/s; busy {busy:.0%} |")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
