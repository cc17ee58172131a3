"""Runs that are stopped, killed, or given the wrong checkpoint."""

import json
import os
import shutil
import signal

import numpy as np
import pytest

from shardline import job
from shardline._base.errors import ShardlineError
from shardline._training import checkpoints
from trainer import NOISY, Child, checkpoint, colour_dataset, describe, run, two_workers, unfinished

# Six steps an epoch, with every source of randomness.
FLAGS = (*NOISY, "--batch-size", 4, "--epochs", 4, "--mixup", 0.5, "--cutmix", 1)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=7, validation=2)


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    output = tmp_path_factory.mktemp("finished")
    run("train", dataset, output, *FLAGS, "--checkpoint-every", 0)
    return output


def train_until(step, number, *arguments):
    """Signals this process once it has taken `step`, if it gets that far.

    SIGKILL comes as the step begins: after it, a peer might or might not have finished it too.
    """
    from shardline._training.run.learner import Learner

    train = Learner.train

    def train_then_signal(self, *rest):
        if number == signal.SIGKILL and self.step + 1 == step:
            os.kill(os.getpid(), number)
        sums = train(self, *rest)
        if self.step == step:
            os.kill(os.getpid(), number)
        return sums

    Learner.train = train_then_signal
    raise SystemExit(job.main([json.dumps(describe("train", *arguments))]))


def die_while_saving(step, *arguments):
    save = np.savez

    def save_half(file, **arrays):
        save(file, **arrays)
        if arrays["state/step"] == step:
            file.truncate(file.tell() // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    np.savez = save_half
    run("train", *arguments)


@pytest.mark.parametrize("engine", ["native", "tf"])
def test_a_killed_run_ends_with_the_weights_of_an_unbroken_one(dataset, tmp_path, engine):
    whole = run("train", dataset, tmp_path / "whole", *FLAGS, "--engine", engine)
    output = tmp_path / "broken"
    command = (dataset, output, *FLAGS, "--engine", engine)
    often = (*command, "--checkpoint-every", 0)

    assert Child(train_until, 4, signal.SIGTERM, *command).status() == 143
    assert checkpoint(output)["state/step"] == 4
    assert Child(train_until, 13, signal.SIGKILL, *often).status() == -signal.SIGKILL
    assert checkpoint(output)["state/step"] == 12
    assert Child(die_while_saving, 16, *often).status() == -signal.SIGKILL
    assert checkpoint(output)["state/step"] == 15
    assert not (output / "model").exists()

    resumed = run("train", *command)
    np.testing.assert_equal(checkpoint(output), checkpoint(tmp_path / "whole"))
    assert (resumed["history"], resumed["metrics"]) == (whole["history"], whole["metrics"])


def test_two_workers_survive_a_preemption_and_a_lost_worker(dataset, tmp_path, capsys):
    def statuses(step, number, *flags):
        chief, worker = two_workers()
        flags = (*FLAGS, *flags)
        children = [  # They share no disk.
            Child(train_until, None, None, dataset, tmp_path / "out", *flags, environment=chief),
            Child(train_until, step, number, dataset, tmp_path / "not", *flags, environment=worker),
        ]
        return [child.status() for child in children]

    assert statuses(3, signal.SIGTERM) == [143, 143]
    assert checkpoint(tmp_path / "out")["state/step"] == 3
    assert statuses(10, signal.SIGKILL, "--checkpoint-every", 0) == [134, -signal.SIGKILL]
    assert checkpoint(tmp_path / "out")["state/step"] == 9
    shutil.copytree(tmp_path / "out", tmp_path / "alone")
    shutil.copytree(tmp_path / "out", tmp_path / "other engine")

    assert statuses(5, signal.SIGKILL) == [0, 0]  # A run from the top would pass step 5, and die.
    assert checkpoint(tmp_path / "out")["state/step"] == 24
    assert json.loads((tmp_path / "out/metrics.json").read_text())["validation"]["count"] == 6

    run("train", dataset, tmp_path / "alone", *FLAGS)
    assert "Resuming from step 9\n" in capsys.readouterr().err

    run("train", dataset, tmp_path / "other engine", *FLAGS, "--engine", "tf")
    assert "the epoch starts again\nResuming from step 6\n" in capsys.readouterr().err


def test_a_damaged_checkpoint_gives_way_to_the_one_before(dataset, finished, tmp_path, capsys):
    output = unfinished(shutil.copytree(finished, tmp_path / "out"))
    older, newer = sorted((output / "checkpoints").iterdir())
    newer.write_bytes(newer.read_bytes()[:-500])
    run("train", dataset, output, *FLAGS)
    assert "Resuming from step 23" in capsys.readouterr().err
    np.testing.assert_equal(checkpoint(output), checkpoint(finished))

    older.write_bytes(b"")
    newer.write_bytes(b"not a checkpoint")
    with pytest.raises(ShardlineError, match=r"every checkpoint .* is damaged"):
        run("train", dataset, unfinished(output), *FLAGS)


def test_another_runs_checkpoint_is_refused(dataset, finished, tmp_path, monkeypatch):
    output = shutil.copytree(finished, tmp_path / "out")
    with pytest.raises(ShardlineError, match="seed was 0, now 1"):
        run("train", dataset, output, *FLAGS, "--seed", 1)
    with pytest.raises(ShardlineError, match="another dataset"):
        run("train", colour_dataset(tmp_path, train=7, validation=1), output, *FLAGS)
    with monkeypatch.context() as patch, pytest.raises(ShardlineError, match="has version"):  # noqa: PT012
        patch.setattr(checkpoints, "VERSION", 0)
        run("train", dataset, output, *FLAGS)
    np.testing.assert_equal(checkpoint(output), checkpoint(finished))

    run("train", dataset, output, *FLAGS, "--epochs", 1, "--restart")
    assert checkpoint(output)["state/step"] == 6
    assert len(list((output / "logs").iterdir())) == 1


def test_output_in_a_bucket(dataset, fake_gcs):
    output = fake_gcs / "runs/one"
    environment = {"STORAGE_EMULATOR_HOST": fake_gcs.endpoint}
    stopped = Child(
        train_until, 9, signal.SIGTERM, dataset, output, *FLAGS, environment=environment
    )
    assert stopped.status() == 143
    assert "checkpoints/step-000000000009.npz" in fake_gcs.files("runs/one")

    result = run("train", dataset, output, *FLAGS, "--checkpoint-every", 0)
    files = fake_gcs.files("runs/one")
    assert json.loads(files["metrics.json"]) == result["metrics"]
    assert sum(name.startswith("checkpoints/") for name in files) == 2
    assert sum(name.startswith("logs/") for name in files) == 4  # No epoch ran twice.
    photos = fake_gcs.upload(dataset.parent / "images/validation", "photos")
    assert len(run("predict", output, photos)["predictions"]) == 6
