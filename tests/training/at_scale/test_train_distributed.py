"""Several devices, several workers, and a coordinator with remote hosts as on a TPU Pod."""

import copy
import itertools
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from shardline._base.errors import ShardlineError, UsageError
from shardline._training.backends.cluster import cluster_from_environment
from steps import distribute, fixed_batches, learner_for
from trainer import (
    NOISY,
    SMOOTH,
    Child,
    colour_dataset,
    describe,
    exported_weights,
    loopback_addresses,
    run,
    two_workers,
)

# One shard a split, so fewer than hosts. Validation is smaller than a replica's batch.
COUNTS = {"train": 21, "validation": 3, "test": 9}
FLAGS = (*NOISY, "--batch-size", 8, "--epochs", 2)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=7, validation=1, test=3)


def two_devices():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def weights_after_five_steps(*flags):
    learner, devices = learner_for(*SMOOTH, "--device", "cpu", "--learning-rate", 0.05, *flags)
    batches = distribute(fixed_batches(), devices)
    assert sum(learner.train(batches, 1).images for _ in range(5)) == 35
    replicas, weights = devices.replicas, learner.get_weights()
    devices.disband()
    return replicas, weights


def on_two_devices(function, *arguments):
    two_devices()
    return function(*arguments)


@pytest.mark.parametrize("flags", [("--optimizer", "adamw"), ("--optimizer", "sgd", "--xla", "on")])
def test_two_devices_and_two_workers_give_the_weights_of_one(flags):
    children = [Child(weights_after_five_steps, *flags, environment=e) for e in two_workers()]
    children.append(Child(on_two_devices, weights_after_five_steps, *flags))
    _, expected = weights_after_five_steps(*flags)
    assert np.abs(expected[-1]).max() > 1e-3  # The biases started at zero.
    for replicas, weights in (child.result() for child in children):
        assert replicas == 2
        for weight, value in zip(weights, expected, strict=True):
            np.testing.assert_allclose(weight, value, rtol=0, atol=1e-5)


def check_exact(result, dataset, output):
    assert {split: metrics["count"] for split, metrics in result["metrics"].items()} == COUNTS
    assert {row["count"] for row in result["metrics"]["test"]["per_class"].values()} == {3}
    alone = run("evaluate", output, dataset)["test"]
    assert result["metrics"]["test"]["loss"] == pytest.approx(alone["loss"], abs=0.01)


@pytest.mark.parametrize("engine", ["native", "tf"])
def test_two_devices_count_every_image_once(dataset, tmp_path, engine):
    flags = (*FLAGS, "--engine", engine, "--device", "cpu")
    result = Child(on_two_devices, run, "train", dataset, tmp_path, *flags).result()
    assert result["hardware"].startswith("2 CPU devices")
    check_exact(result, dataset, tmp_path)


@pytest.mark.parametrize("engine", ["native", "tf"])
def test_two_workers_count_every_image_once_and_only_the_chief_writes(dataset, tmp_path, engine):
    children = [
        Child(run, "train", dataset, tmp_path / name, *FLAGS, "--engine", engine, environment=e)
        for name, e in zip(("chief", "worker"), two_workers(), strict=True)
    ]
    chief, worker = (child.result() for child in children)
    assert "on 2 workers" in chief["hardware"]
    assert worker == {}  # It has left by the time that there is a result.
    assert [path.name for path in tmp_path.iterdir()] == ["chief"]
    check_exact(chief, dataset, tmp_path / "chief")


def test_a_worker_that_has_finished_and_left_is_not_taken_for_lost(monkeypatch):
    from shardline._training.backends.tensorflow import hardware

    def part(leaves_after):
        """The other worker is gone once it has ended that many exchanges."""
        exchanges = itertools.count(1)

        def exchange(flag):
            if next(exchanges) >= leaves_after:  # Its part of the last one may never arrive.
                raise tf.errors.UnavailableError(None, None, "Socket closed")

        monkeypatch.setattr(devices, "all_reduce_any", exchange)
        devices.last_barrier()
        return next(exchanges) - 1

    devices = hardware.Hardware(tf.distribute.get_strategy(), "CPU", hosts=2)
    whole = part(leaves_after=math.inf)
    assert part(leaves_after=whole) == whole
    with pytest.raises(tf.errors.UnavailableError):
        part(leaves_after=whole - 1)


def overflowing(num_classes, size):
    """In float16, its gradient overflows for white images and for no others."""
    import keras

    pixels = keras.Input((size, size, 3))
    brightness = keras.layers.GlobalAveragePooling2D()(pixels)
    return keras.Model(
        pixels, keras.layers.Dense(num_classes, kernel_initializer="zeros")(brightness)
    )


def states_around_an_overflow():
    flags = ("--model", "test_train_distributed:overflowing", "--size", 8, "--device", "cpu")
    learner, devices = learner_for(*flags, "--precision", "float16")
    batches = fixed_batches(steps=3)
    batches.images[:] = 1
    batches.images[1, 4:] = 255  # The second replica's half of the second step.
    batches_left = distribute(batches, devices)
    states = []
    for _ in range(3):
        learner.train(batches_left, 1)
        copies = [devices.strategy.experimental_local_results(w) for w in learner.weights]
        np.testing.assert_equal(*([copy[i].numpy() for copy in copies] for i in range(2)))
        states.append(learner.snapshot())
    return states


def test_an_overflow_on_one_replica_does_not_reach_the_weights():
    before, during, after = Child(on_two_devices, states_around_an_overflow).result()
    for name in before:
        if name.startswith(("weight", "slot")):
            np.testing.assert_array_equal(during[name], before[name])
            assert not np.array_equal(after[name], during[name])
    assert during["loss_scale"] == after["loss_scale"] == before["loss_scale"] / 2


HOST = """
import json, sys
sys.modules["shardline"] = None
import tensorflow as tf
cluster = {"worker": json.loads(sys.argv[1])}
tf.distribute.Server(cluster, "worker", int(sys.argv[2]), protocol="grpc").join()
"""


def coordinate(description, addresses):
    """As with --tpu NAME, but on the hosts' CPUs. The input works only if it runs there."""
    from shardline import _native, job
    from shardline._dataset import Dataset
    from shardline._training.backends.tensorflow import hardware

    def connect(name, timeout):
        tf.config.experimental_connect_to_cluster(tf.train.ClusterSpec({"worker": addresses}))
        devices = [f"/job:worker/replica:0/task:{i}/device:CPU:0" for i in range(2)]
        # TPUStrategy is the only one that offers a pipeline a host; this one has the code for it.
        strategy = tf.distribute.MirroredStrategy(devices[:1], tf.distribute.ReductionToOneDevice())
        strategy.extended._initialize_multi_worker(devices)
        return hardware.Hardware(strategy, "CPU", hosts=2, remote=True)

    def seen_from_the_hosts(dataset, *arguments, **options):
        dataset = copy.copy(dataset)
        dataset.path = Path(dataset.path).name  # Found from their working folder, not from ours.
        return tf_batches(dataset, *arguments, **options)

    _native.Loader = None
    tf_batches = Dataset.tf_batches
    Dataset.tf_batches = seen_from_the_hosts
    hardware.connect_to_tpu = connect
    return job.run(description).json


def test_the_pod_arrangement(dataset, tmp_path):
    addresses = loopback_addresses(2)
    description = describe("train", dataset, tmp_path, *FLAGS, "--tpu=pod", "--steps-per-call", 2)
    command = [sys.executable, "-c", HOST, json.dumps(addresses)]
    hosts = [subprocess.Popen([*command, str(i)], cwd=dataset.parent) for i in range(2)]
    try:
        result = Child(coordinate, description, addresses).result()
    finally:
        for host in hosts:
            host.kill()
            host.wait()
    assert result["hardware"] == "2 CPU devices on 2 remote hosts, float32, tf input"
    assert all(np.isfinite(weight).all() for weight in exported_weights(tmp_path))
    check_exact(result, dataset, tmp_path)


def test_a_missing_tpu_is_an_error_and_not_a_cpu_run(dataset, tmp_path):
    command = ("train", dataset, tmp_path, "--tpu", "local")
    assert "cannot use the TPU local" in Child(failure_of, *command).result()


def failure_of(*arguments):
    with pytest.raises(ShardlineError) as caught:
        run(*arguments)
    return str(caught.value)


def task(role, index, **cluster):
    return json.dumps({"cluster": cluster, "task": {"type": role, "index": index}})


@pytest.mark.parametrize(
    ("config", "is_chief"),
    [
        (task("master", 0, master=["a:1"], worker=["b:1"], ps=[]), True),
        (task("worker", 0, chief=["a:1"], worker=["b:1"]), False),
        (task("worker", 0, worker=["a:1", "b:1"]), True),
        (task("worker", 1, worker=["a:1", "b:1"]), False),
        (task("chief", 0, chief=["a:1"]), None),
        ('{"environment": "cloud"}', None),
        ("", None),
    ],
)
def test_tf_config(monkeypatch, config, is_chief):
    monkeypatch.setenv("TF_CONFIG", config)
    assert getattr(cluster_from_environment(), "is_chief", None) is is_chief


@pytest.mark.parametrize(
    "config",
    ["{", "[]", task("evaluator", 0, worker=["a:1"]), task("worker", 2, worker=["a:1", "b:1"])],
)
def test_a_wrong_tf_config_is_refused(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(UsageError, match="TF_CONFIG"):
        cluster_from_environment()
