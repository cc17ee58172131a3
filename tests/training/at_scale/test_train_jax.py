"""The JAX back end, against TensorFlow's results."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import shardline
from support import PROGRAM, ROOT, cli, cli_json, write
from trainer import (
    COLOURS,
    SMOOTH,
    checkpoint,
    colour_dataset,
    describe,
    exported_weights,
    loopback_addresses,
    pack,
    run,
    smooth,
    tinted,
)

COUNTS = {"train": 39, "validation": 3, "test": 9}  # Five steps, and the last is short.
FLAGS = (*SMOOTH, "--batch-size", 8, "--learning-rate", 0.05, "--label-smoothing", 0.1)
ENVIRONMENT = {"PYTHONPATH": str(ROOT / "tests/helpers"), "JAX_PLATFORMS": "cpu"}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=13, validation=1, test=3)


def start(*arguments, **variables):
    command = [PROGRAM, "train", "--json", "--backend=jax", *map(str, arguments)]
    environment = os.environ | ENVIRONMENT | variables
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)


def finish(process):
    try:
        printed, _ = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0
    return json.loads(printed)


def workers(count):
    cluster = {"worker": loopback_addresses(count)}
    tasks = ({"type": "worker", "index": index} for index in range(count))
    return [json.dumps({"cluster": cluster, "task": task}) for task in tasks]


def assert_same_model(output, other):
    for ours, expected in zip(exported_weights(output), exported_weights(other), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=0, atol=1e-4)


def assert_same_figures(result, expected):
    for split, figures in expected["metrics"].items():
        for name, value in figures.items():
            ours = result["metrics"][split][name]
            assert ours == (value if name == "per_class" else pytest.approx(value, abs=1e-4)), name


@pytest.mark.parametrize(
    ("devices", "hosts", "hardware"),
    [(1, 1, "1 CPU"), (4, 1, "4 CPU devices"), (1, 4, "4 CPU devices on 4 workers")],
)
def test_five_steps_give_tensorflows_weights_and_figures(
    dataset, tmp_path, devices, hosts, hardware
):
    flags = (*FLAGS, "--epochs", 1, "--steps-per-call", 3)
    variables = {"JAX_NUM_CPU_DEVICES": str(devices)}
    processes = [
        start(dataset, tmp_path / f"host{host}", *flags, TF_CONFIG=config, **variables)
        for host, config in enumerate(workers(hosts))
    ]
    expected = run("train", dataset, tmp_path / "tensorflow", *flags)
    result, *others = map(finish, processes)
    assert not any(others)
    assert result["hardware"] == f"{hardware}, float32, JAX, native input"
    assert {split: row["count"] for split, row in result["metrics"].items()} == COUNTS
    assert_same_figures(result, expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["host0", "tensorflow"]
    assert checkpoint(tmp_path / "host0")["state/step"] == 5
    assert np.abs(exported_weights(tmp_path / "host0")[-1]).max() > 1e-3  # It started at zero.
    assert_same_model(tmp_path / "host0", tmp_path / "tensorflow")


class PauseError(Exception):
    pass


def test_a_checkpoint_from_either_resumes_on_the_other(dataset, tmp_path, capfd):
    def train(output, backend, pause_after=None):
        def note(row):
            seen.append((backend, row["epoch"]))
            if row["epoch"] == pause_after:
                raise PauseError

        options = {"size": 8, "batch_size": 8, "epochs": 3, "learning_rate": 0.05, "ema": 0.9}
        return shardline.train(
            dataset, output, model=model, backend=backend, callbacks=[note], **options
        )

    def model(classes, size):  # A closure, as in a notebook.
        return smooth(classes, size)

    seen = []
    for epoch, backend in enumerate(("tensorflow", "jax"), 1):
        with pytest.raises(PauseError):
            train(tmp_path / "mixed", backend, pause_after=epoch)
    mixed = train(tmp_path / "mixed", "tensorflow")
    assert seen == [("tensorflow", 1), ("jax", 2), ("tensorflow", 3)]
    said = capfd.readouterr().err
    assert "Resuming from step 5\n" in said
    assert "Resuming from step 10\n" in said
    assert_same_figures(mixed, train(tmp_path / "unbroken", "tensorflow"))
    assert_same_model(tmp_path / "mixed", tmp_path / "unbroken")


def test_several_labels_from_a_fitted_head_with_accumulation_and_a_trace(tmp_path):
    rows = []
    for i in range(45):
        names = [name for bit, name in enumerate(COLOURS) if i % 7 >> bit & 1] or ["red"]
        write(tmp_path / f"{i}.jpg", tinted(i, *(COLOURS[name] for name in names)))
        rows.append(",".join([f"{i}.jpg", *names]))
    labels = write(tmp_path / "labels.csv", "\n".join(rows).encode())
    dataset = pack(labels, tmp_path / "dataset", "--split=train=1")
    flags = (*SMOOTH, "--weights=pretrained", "--batch-size=8", "--accumulate=2", "--epochs=1")
    flags += ("--optimizer=sgd", "--profile")
    process = start(dataset, tmp_path / "jax", *flags, JAX_NUM_CPU_DEVICES="2")
    expected = run("train", dataset, tmp_path / "tensorflow", *flags)
    ours = finish(process)["metrics"]["train"]
    assert sum(row["count"] for row in ours["per_class"].values()) == sum(
        r.count(",") for r in rows
    )
    for name in ("count", "map", "f1", "loss"):
        assert ours[name] == pytest.approx(expected["metrics"]["train"][name], abs=0.005)
    for backend in ("jax", "tensorflow"):
        (trace,) = (tmp_path / backend).glob("logs/plugins/profile/*/*.xplane.pb")
        assert trace.stat().st_size > 1000


def test_an_earlier_run_is_the_start_and_its_features_are_trained_on(dataset, tmp_path):
    run("train", dataset, tmp_path / "earlier", *FLAGS, "--epochs", 1)
    flags = ("--weights", tmp_path / "earlier", "--freeze-backbone", "--augment=none", "--epochs=2")
    flags += ("--batch-size", 8)
    process = start(dataset, tmp_path / "jax", *flags)
    run("train", dataset, tmp_path / "tensorflow", *flags)
    finish(process)
    assert_same_model(tmp_path / "jax", tmp_path / "tensorflow")


def test_a_model_with_tensorflows_ops_is_told_where_to_go(dataset, tmp_path):
    flags = ("--model=zoo:with_tensorflow_ops", "--size=8", "--backend=jax")
    refusal = cli_json("train", dataset, tmp_path, *flags, env=os.environ | ENVIRONMENT, status=2)
    assert "take --backend tensorflow" in refusal["error"]


HIDE_TENSORFLOW = b"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "tensorflow" else find(name, *rest)
"""


def test_without_tensorflow_it_trains_and_another_machine_exports(dataset, tmp_path):
    write(tmp_path / "hide/sitecustomize.py", HIDE_TENSORFLOW)
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": f"{tmp_path}/hide:{ROOT}/tests/helpers"}
    command = ("train", dataset, tmp_path / "out", *FLAGS, "--epochs", 1)
    said = cli(*command, "--backend=jax", env=environment, status=1).stderr
    assert "Epoch 1/1" in said
    assert "needs the Python package tensorflow" in said
    trained = checkpoint(tmp_path / "out")["best/dense/kernel"]
    run(*command)
    np.testing.assert_array_equal(exported_weights(tmp_path / "out")[-2], trained)


def test_the_accelerators_proof_runs_on_a_cpu_without_tensorflow(tmp_path):
    write(tmp_path / "hide/sitecustomize.py", HIDE_TENSORFLOW)
    environment = os.environ | ENVIRONMENT | {"PYTHONPATH": f"{tmp_path}/hide"}
    command = [sys.executable, "-m", "benchmarks.accelerator", "--backend=jax", "--seconds=1"]
    table = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert (table.count("| passed"), table.count("images/s")) == (6, 2)


FAILING_WORKER = """
import sys
from shardline import job
from shardline._model import startup
startup.load("jax")
from shardline._training import saver
saver.STALL_SECONDS = 2
sys.exit(job.main(sys.argv[1:]))
"""


def test_the_chief_saves_before_a_failed_worker_leaves(dataset, tmp_path):
    damaged = shutil.copytree(dataset, tmp_path / "damaged")
    (shard,) = damaged.glob("validation-*.tfrecord")
    shard.write_bytes(bytes(shard.stat().st_size))
    processes = []
    for source, config in zip((dataset, damaged), workers(2), strict=True):
        job = cli("train", source, tmp_path / "out", *FLAGS, "--backend=jax", "--dry-run").stdout
        environment = os.environ | ENVIRONMENT | {"TF_CONFIG": config}
        processes.append(
            subprocess.Popen([sys.executable, "-c", FAILING_WORKER, job], env=environment)
        )
    try:
        assert processes[1].wait(300) == 1
        assert checkpoint(tmp_path / "out")["state/step"] > 0
        assert processes[0].wait(300) == 134
    finally:
        for process in processes:
            process.kill()


SLOW_TO_FINISH = """
import functools, sys, time
from shardline import job
from shardline._model import startup
startup.load("jax")
import jax
from shardline._jobs import train
WAIT = 15
jax.distributed.initialize = functools.partial(
    jax.distributed.initialize, shutdown_timeout_seconds=WAIT
)
def late(*arguments):
    from shardline._finishing.finish import finish
    time.sleep(2 * WAIT)
    finish(*arguments)
train.finish = late
sys.exit(job.main(sys.argv[1:]))
"""


@pytest.mark.slow
def test_four_hosts_retrain_though_the_comparison_outlasts_the_wait_at_shutdown(tmp_path):
    def add_photos(numbers):
        for label, (name, colour) in enumerate(COLOURS.items()):
            for i in numbers:
                write(tmp_path / f"photos/{name}/{i}.jpg", tinted([label, i], colour))

    command = ("run", tmp_path / "photos", tmp_path / "out", *FLAGS, "--epochs", 4)
    add_photos(range(30))
    run(*command)
    add_photos(range(30, 40))
    job = json.dumps(describe(*command, "--backend=jax", "--json"))
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", SLOW_TO_FINISH, job],
            env=os.environ | ENVIRONMENT | {"TF_CONFIG": config},
            stdout=subprocess.PIPE,
        )
        for config in workers(4)
    ]
    chiefs, *_ = [finish(process) for process in processes]
    assert chiefs["hardware"].startswith("4 CPU devices on 4 workers")
    assert chiefs["accepted"]
    assert chiefs["comparison"]["images"] >= 5
