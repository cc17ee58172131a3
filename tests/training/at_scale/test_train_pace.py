"""What keeps accelerators busy: scoring, saving, the default batch and the connections."""

import contextlib
import io
import json
import socket
import threading

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

from shardline import job
from shardline._base.errors import ShardlineError
from shardline._model import startup
from shardline._training.backends.tensorflow import hardware
from shardline._training.checkpoints import Checkpoints
from shardline._training.evaluation.metrics import Tally
from shardline._training.evaluation.scoring import Scorer
from shardline._training.plan import Plan
from shardline._training.run.learner import Sums
from shardline._training.run.monitor import Monitor
from shardline.loading import Batch
from support import write
from trainer import (
    SMOOTH,
    Child,
    checkpoint,
    colour_dataset,
    describe,
    exported_weights,
    planned,
    run,
    unfinished,
)

FLAGS = (*SMOOTH, "--batch-size", 8, "--learning-rate", 0.05)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=7, validation=2)


def runtime(*flags):
    return Plan.from_json(planned("train", "in", "out", *flags)).runtime


def on_four_devices(function, *arguments):
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 4)
    return function(*arguments)


def scored_on_devices(logits, truth):
    """Twice, in padded batches of 64."""
    devices = hardware.detect(runtime("--device=cpu", "--xla=on"))
    scorer = Scorer(logits.shape[1], truth.ndim == 2)
    scoring = devices.gathering(scorer, scorer.cells)
    ids = np.arange(256)
    parts = (logits[ids % len(logits)], truth[ids % len(logits)], ids < len(logits), ids)
    batches = tf.data.Dataset.from_tensor_slices(Batch(*parts)).batch(64, drop_remainder=True)
    for _ in range(2):
        tally = Tally([str(i) for i in range(scorer.classes)], scorer.multi_label)
        for batch in devices.strategy.experimental_distribute_dataset(batches):
            rows = [part.numpy() for part in scoring(batch, 1.0)]
            tally.add_scores(*rows)
        if scorer.multi_label:
            tally.add_counts(scoring.take_counts())
    return tally.to_json(), sum(part.shape[1] for part in rows)


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_devices_send_a_few_numbers_that_give_scikit_learns_figures(multi_label):
    random = np.random.default_rng(0)
    hot = np.eye(50, dtype=np.int32)[np.arange(230) % 50]
    hot |= multi_label & (random.random(hot.shape) < 0.05)
    logits = np.float32(3 * hot + random.normal(size=hot.shape) - 2)
    labels = hot.argmax(axis=1).astype(np.int32)
    truth = hot if multi_label else labels
    ours, width = Child(on_four_devices, scored_on_devices, logits, truth).result()
    theirs = {
        "accuracy": metrics.accuracy_score(labels, logits.argmax(axis=1)),
        "top5": metrics.top_k_accuracy_score(labels, logits, k=5, labels=range(50)),
        "loss": metrics.log_loss(labels, tf.nn.softmax(np.float64(logits)), labels=range(50)),
    }
    if multi_label:
        theirs = {
            "accuracy": metrics.accuracy_score(hot, logits > 0),
            "map": metrics.average_precision_score(hot, logits),
            "macro_f1": metrics.f1_score(hot, logits > 0, average="macro"),
        }
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, abs=2e-4)
    assert ours["count"] == 230
    assert width <= 14


@pytest.mark.parametrize("engine", ["native", "tf"])
def test_a_large_train_split_is_sampled_and_says_so(dataset, tmp_path, engine):
    command = ("train", dataset, tmp_path, *FLAGS, "--epochs", 1, "--engine", engine)
    figures = run(*command, "--score-train", 5)["metrics"]
    assert (figures["train"]["count"], figures["train"]["sampled_from"]) == (5, 21)
    assert figures["validation"]["count"] == 6
    assert "a random 5 of 21 images" in (tmp_path / "report.html").read_text()
    assert "`shardline evaluate --split train` covers" in job.run(describe(*command)).text
    assert run("evaluate", tmp_path, dataset, "--split=train")["train"]["count"] == 21
    unfinished(tmp_path)
    whole = run(*command, "--score-train", "all")["metrics"]["train"]
    assert (whole["count"], whole.get("sampled_from")) == (21, None)


def test_a_failure_in_scoring_costs_no_training(dataset, tmp_path, monkeypatch, capsys):
    def fail_on_train(tally, split, records):
        if split == "train":
            raise ShardlineError("preempted")

    monkeypatch.setattr(Tally, "check_count", fail_on_train)
    with pytest.raises(ShardlineError, match="preempted"):
        run("train", dataset, tmp_path, *FLAGS, "--epochs", 1)
    assert not (tmp_path / "metrics.json").exists()
    monkeypatch.undo()
    assert "Epoch 1/1" in capsys.readouterr().err
    run("train", dataset, tmp_path, *FLAGS, "--epochs", 1)
    assert "Epoch 1/1" not in capsys.readouterr().err
    assert exported_weights(tmp_path)


def test_validation_can_be_less_frequent(dataset, tmp_path):
    flags = ("--epochs", 5, "--validate-every", 3, "--patience", 2)
    result = run("train", dataset, tmp_path, *FLAGS, *flags)
    assert [row["epoch"] for row in result["history"] if "validation/loss" in row] == [3, 5]
    assert result["exported_epoch"] in (3, 5)


def test_the_time_left_counts_evaluation(capsys):
    monitor = Monitor(None, 1, 12, evaluation_left=lambda epoch: 3000)
    for step in (1, 2):
        monitor.stepped(step, 1, 1.0, Sums(10, 1, 1), Sums(10, 1, 1))
    assert "1m 50s left" in capsys.readouterr().err  # Ten steps, and then 30 images a second.


def test_training_goes_on_while_a_checkpoint_is_written(dataset, tmp_path, monkeypatch):
    save, trained = Checkpoints.save, threading.Event()
    written = []

    def slow_save(self, state):
        assert trained.wait(120)
        save(self, state)
        written.append(int(state.state["step"]))

    def note(row):
        if row["epoch"] == 3:
            trained.set()

    monkeypatch.setattr(Checkpoints, "save", slow_save)
    description = describe(
        "train", dataset, tmp_path, *FLAGS, "--epochs=3", "--checkpoint-every=1e-9"
    )
    job.run(description | {"callbacks": [note]})
    assert written == [1, 9]


def test_checkpoints_share_the_best_weights_and_outlive_their_loss(dataset, tmp_path, capsys):
    command = ("train", dataset, tmp_path, *FLAGS, "--epochs", 2, "--checkpoint-every", 0)
    run(*command, "--learning-rate", 0)  # So the first epoch stays the best.
    (best,) = (tmp_path / "best").iterdir()
    assert best.name.startswith("epoch-1-")
    for path in (tmp_path / "checkpoints").iterdir():
        with np.load(path) as arrays:
            assert json.loads(arrays["header"].tobytes())["best"] == best.name
            assert all(name.startswith(("header", "state/")) for name in arrays)
    best.write_bytes(b"")
    unfinished(tmp_path)
    assert run(*command, "--learning-rate", 0)["exported_epoch"] == 2
    assert f"cannot use {best}" in capsys.readouterr().err


def batch_size_after(*arguments):
    run("train", *arguments, *SMOOTH, "--epochs", 1, "--device", "cpu")
    return json.loads((arguments[1] / "options.json").read_text())["batch_size"]


def test_the_default_batch_grows_with_the_devices_and_then_stays(dataset, tmp_path, capsys):
    assert Child(on_four_devices, batch_size_after, dataset, tmp_path).result() == 4 * 32
    trained = checkpoint(tmp_path)
    assert batch_size_after(dataset, unfinished(tmp_path)) == 4 * 32
    assert "Epoch 1/1" not in capsys.readouterr().err
    np.testing.assert_equal(checkpoint(tmp_path), trained)


def warnings_of(*arguments):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        assert batch_size_after(*arguments) == 32
    return said.getvalue()


def test_a_small_share_for_each_device_is_warned_of(dataset, tmp_path):
    said = Child(on_four_devices, warnings_of, dataset, tmp_path, "--batch-size", 32).result()
    assert "each device gets 8 images a step" in said


def test_gpu_workers_ask_for_nccl():
    def asked(kind, *flags):
        return hardware.communication(kind, runtime(*flags)).implementation.name

    assert [asked("GPU"), asked("GPU", "--collectives=ring"), asked("CPU")] == [
        "NCCL",
        "RING",
        "RING",
    ]


def test_a_pod_whose_servers_never_start_is_given_up(dataset, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as up, socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{host.getsockname()[1]}" for host in (up, down)]
        spec = tf.train.ClusterSpec({"worker": addresses})
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(spec)
        monkeypatch.setattr(hardware, "tpu_resolver", lambda name: resolver)
        with pytest.raises(ShardlineError, match=f"{addresses[1]} did not answer within 1 sec"):
            hardware.detect(runtime("--tpu=pod", "--connect-timeout=1"))


@pytest.mark.parametrize(("chip", "backend"), [("0x0063", "tensorflow"), ("0x006f", "jax")])
def test_auto_takes_jax_for_a_tpu_that_tensorflow_cannot_drive(
    tmp_path, monkeypatch, chip, backend
):
    write(tmp_path / "0000:00:04.0/vendor", b"0x1ae0\n")
    write(tmp_path / "0000:00:04.0/device", f"{chip}\n".encode())
    monkeypatch.setattr(startup, "_PCI_DEVICES", tmp_path)
    assert startup.choose_backend(runtime("--tpu=local")) == backend
    assert startup.choose_backend(runtime()) == "tensorflow"
