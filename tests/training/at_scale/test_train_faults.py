"""Training under faults: outages, failing logs, lost terminals and peers, and a second run."""

import contextlib
import json
import os
import shutil
import signal
import time

import numpy as np
import pytest

from faulty_http import Gateway
from shardline import job
from shardline._base.errors import ShardlineError, UsageError
from shardline._storage.folders import open_folder
from support import write
from trainer import NOISY, Child, checkpoint, colour_dataset, describe, run, two_workers

FLAGS = (*NOISY, "--batch-size", 4, "--epochs", 12)  # Six steps an epoch.


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=7, validation=2)


@pytest.fixture(scope="module")
def unbroken(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("unbroken")
    run("train", dataset, output, *FLAGS)
    return checkpoint(output)


@pytest.fixture
def gateway(fake_gcs, monkeypatch):
    with Gateway(fake_gcs.endpoint) as server:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.url)
        monkeypatch.setenv("SHARDLINE_GCS_RETRY_SECONDS", "0.002")
        yield server


@contextlib.contextmanager
def after_step(step, action):
    from shardline._training.run.learner import Learner

    train = Learner.train

    def train_then_act(self, *rest):
        sums = train(self, *rest)
        if self.step == step:
            action()
        return sums

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Learner, "train", train_then_act)
        yield


def main(*arguments):
    return job.main([json.dumps(describe("train", *arguments))])


def download(bucket, prefix, folder):
    for name, content in bucket.files(prefix).items():
        write(folder / name, content)
    return folder


@pytest.mark.parametrize(
    ("checkpoint_every", "first_to_wait"), [(0, "cannot write gs://"), (600, "is unavailable")]
)
def test_training_rides_out_an_outage(
    dataset, unbroken, fake_gcs, gateway, tmp_path, capfd, checkpoint_every, first_to_wait
):
    url = fake_gcs.upload(dataset, "ds")
    with after_step(6, lambda: gateway.fail_for(3)):  # Before a checkpoint, or before validation.
        run("train", url, fake_gcs / "out", *FLAGS, "--checkpoint-every", checkpoint_every)
    assert first_to_wait in capfd.readouterr().err
    np.testing.assert_equal(checkpoint(download(fake_gcs, "out", tmp_path)), unbroken)


def test_a_bucket_that_refuses_logs_holds_nothing_up(dataset, fake_gcs, gateway, capsys):
    with after_step(5, lambda: gateway.fail_for(600)), after_step(7, lambda: gateway.fail_for(0)):
        run("train", dataset, fake_gcs / "out", *FLAGS, "--epochs", 2)
    assert "TensorBoard's logs are behind" in capsys.readouterr().err
    assert len(fake_gcs.files("out/logs")) == 1


def test_an_outage_that_lasts_saves_and_asks_for_a_retry(
    dataset, unbroken, fake_gcs, gateway, tmp_path
):
    command = (fake_gcs.upload(dataset, "ds"), tmp_path, *FLAGS, "--outage", 1)
    with after_step(5, lambda: gateway.fail_for(600)):
        assert main(*command) == 134
    assert 0 < checkpoint(tmp_path)["state/step"] < 72
    gateway.fail_for(0)
    run("train", *command)
    np.testing.assert_equal(checkpoint(tmp_path), unbroken)


def test_logs_that_fail_end_nothing_and_catch_up(dataset, unbroken, tmp_path, capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (tmp_path / "logs").touch()
    with after_step(20, (tmp_path / "logs").unlink):
        run("train", dataset, tmp_path, *FLAGS)
    assert capsys.readouterr().err.count("TensorBoard's logs are behind") == 1
    assert len(EventAccumulator(str(tmp_path / "logs")).Reload().Scalars("train/loss")) == 12
    np.testing.assert_equal(checkpoint(tmp_path), unbroken)


def damage(dataset):
    """In place, as a failing disk would."""
    (shard,) = dataset.glob("train-*.tfrecord")
    with shard.open("r+b") as file:
        file.write(bytes(shard.stat().st_size))


def test_a_read_error_saves_first(dataset, unbroken, tmp_path):
    copy, output = shutil.copytree(dataset, tmp_path / "ds"), tmp_path / "out"
    with after_step(5, lambda: damage(copy)), pytest.raises(ShardlineError, match="train-00000"):
        run("train", copy, output, *FLAGS)
    assert 0 < checkpoint(output)["state/step"] < 72
    run("train", dataset, output, *FLAGS)
    np.testing.assert_equal(checkpoint(output), unbroken)


def hang_up():
    os.kill(os.getpid(), signal.SIGHUP)


def hang_up_under_nohup():
    assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    hang_up()


def close_the_pipe():
    reader, writer = os.pipe()
    os.dup2(writer, 2)
    os.close(reader)


def fill_the_log_disk():
    os.dup2(os.open("/dev/full", os.O_WRONLY), 2)


def terminate_and_hang():
    from shardline._training.run import interrupts

    interrupts._GRACE_SECONDS[signal.SIGTERM] = 0.1
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(200)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def main_with(action, step, *arguments):
    if action is hang_up_under_nohup:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with after_step(step, action):
        raise SystemExit(main(*arguments))


@pytest.mark.parametrize(
    ("action", "status", "steps"),
    [
        (hang_up, 129, [7]),
        (close_the_pipe, 141, [7]),
        (terminate_and_hang, 143, range(1, 7)),
        (hang_up_under_nohup, 0, [72]),
        (fill_the_log_disk, 0, [72]),
    ],
)
def test_what_befalls_the_process(dataset, tmp_path, action, status, steps):
    assert Child(main_with, action, 7, dataset, tmp_path, *FLAGS).status() == status
    assert checkpoint(tmp_path)["state/step"] in steps


def slow_chief(*arguments):
    from shardline._training.checkpoints import Checkpoints

    save = Checkpoints.save
    Checkpoints.save = lambda *given: time.sleep(1.5) or save(*given)
    raise SystemExit(main(*arguments))


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


def damage_own_copy():
    from pathlib import Path

    damage(Path(os.environ["OWN_COPY"]))


@pytest.mark.parametrize(
    ("action", "statuses"),
    [(terminate, [143, 143]), (damage_own_copy, [134, 1]), (die, [134, -signal.SIGKILL])],
)
def test_the_chief_saves_whatever_ends_a_worker(dataset, tmp_path, action, statuses):
    copy, output = shutil.copytree(dataset, tmp_path / "ds"), tmp_path / "out"
    first, second = two_workers()
    flags = (*FLAGS, "--epochs", 100)
    chief = Child(slow_chief, dataset, output, *flags, environment=first)
    second["OWN_COPY"] = str(copy)
    worker = Child(main_with, action, 7, copy, output, *flags, environment=second)

    assert worker.status() == statuses[1]
    if action is not die:
        assert checkpoint(output)["state/step"] > 0  # By the time that the worker has left.
    assert chief.status() == statuses[0]
    assert checkpoint(output)["state/step"] > 0


@pytest.fixture(params=["disk", "bucket"])
def output(request, tmp_path):
    return request.getfixturevalue("fake_gcs") / "out" if request.param == "bucket" else tmp_path


def test_a_second_run_is_refused_and_a_killed_one_blocks_nothing(dataset, output, capsys):
    command = (dataset, output, *FLAGS, "--epochs", 2, "--checkpoint-every", 0)
    environment = {"STORAGE_EMULATOR_HOST": os.environ["STORAGE_EMULATOR_HOST"]}
    assert Child(main_with, die, 4, *command, environment=environment).status() == -signal.SIGKILL

    def start_a_rival():
        with pytest.raises(ShardlineError, match=rf"another run \(process {os.getpid()} on"):
            run("train", *command, "--restart")
        refused.append(True)

    refused = []
    with after_step(6, start_a_rival):
        run("train", *command)
    assert refused
    said = capsys.readouterr().err
    assert "Resuming from step 3" in said
    assert "Waiting" not in said
    assert ".lock" not in open_folder(str(output)).names()


def test_a_batch_that_cannot_fit_is_refused(dataset, tmp_path):
    with pytest.raises(UsageError, match=r"needs over [\d,]+ GB of memory"):
        run("train", dataset, tmp_path / "out", "--batch-size", 1_000_000, "--size", 1024)
    assert not (tmp_path / "out").exists()
