"""The loader's options, through `train` and into the exported model."""

import io
import json
import signal

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from test_train_resume import train_until

import shardline
from support import cli, encode, picture
from trainer import SMOOTH, Child, checkpoint, colour_dataset, planned, run, two_workers


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=15, validation=2)


def test_a_size_that_is_not_square_reaches_the_exported_model(dataset, tmp_path):
    flags = ("--size", "16x32", "--eval-crop", "pad", "--cutmix", 1, "--epochs", 2)
    result = run("train", dataset, tmp_path, *flags, "--batch-size", 8)
    assert run("evaluate", tmp_path, dataset)["validation"]["loss"] == pytest.approx(
        result["metrics"]["validation"]["loss"], abs=1e-4
    )
    assert shardline.load(tmp_path).input_shape == (None, 16, 32, 3)
    assert planned("train", dataset, "next", "--weights", tmp_path)["options"]["size"] == [
        16,
        32,
    ]

    model = tf.saved_model.load(tmp_path / "model")
    tagged, padded = [], []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        tagged.append(encode(picture(1, (128, 64)), exif=exif, quality=95))
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(tagged[-1])))
        padded.append(np.asarray(ImageOps.pad(upright, (32, 16), Image.Resampling.BILINEAR)))
    got = np.log(model.serve(tagged)["probabilities"])
    expected = tf.nn.log_softmax(model.logits(np.stack(padded))).numpy()
    distances = np.abs(got[:, None] - expected[None]).sum(axis=2)
    assert distances.argmin(axis=1).tolist() == list(range(8))


def test_the_flags_reach_the_loader(dataset, tmp_path, monkeypatch):
    asked = {}
    tf_batches = shardline.Dataset.tf_batches

    def noting(self, split, **options):
        asked[split, options["training"]] = options
        return tf_batches(self, split, **options)

    monkeypatch.setattr(shardline.Dataset, "tf_batches", noting)
    flags = ("--policy", "trivial", "--erase", 0.5, "--sample", "sqrt", "--subset", "40%")
    result = run("train", dataset, tmp_path, *SMOOTH, *flags, "--batch-size", 6, "--epochs", 1)
    wanted = {"policy": "trivial", "erase": 0.5, "sample": "sqrt", "subset": 0.4}
    assert asked["train", True].items() > (wanted | {"order": "elastic"}).items()
    assert json.loads((tmp_path / "options.json").read_text()).items() > wanted.items()
    assert checkpoint(tmp_path)["state/step"] == 3
    assert {s: m["count"] for s, m in result["metrics"].items()} == {"train": 18, "validation": 6}


def test_what_does_not_go_together_is_refused(dataset, tmp_path):
    refusal = cli("train", dataset, tmp_path, "--engine", "tf", "--erase", 0.1, status=2).stderr
    assert "--erase needs the native loader" in refusal
    assert "224x160" in cli("train", dataset, tmp_path, "--size", "224x", status=2).stderr
    both = ("--sample", "balanced", "--class-weights", "balanced")
    assert "Use one of them" in cli("train", dataset, tmp_path, *both, status=2).stderr


def noting_ids(log, step, *arguments):
    """Trains, writing the ids of each batch that a step takes."""
    from shardline._training.run.inputs import Inputs

    training = Inputs.training

    class Noted:
        def __init__(self, batches):
            self._batches = batches

        def __next__(self):
            batch = next(self._batches)
            (ids,) = getattr(batch.ids, "values", [batch.ids])
            tf.print(ids, output_stream=f"file://{log}", summarize=-1)
            return batch

    Inputs.training = lambda *given: Noted(training(*given))
    train_until(step, signal.SIGTERM, *arguments)


def test_a_run_stopped_on_two_workers_ends_its_epoch_on_one(dataset, tmp_path):
    command = (dataset, tmp_path / "out", *SMOOTH, "--batch-size", 8, "--epochs", 1)
    workers = [
        Child(noting_ids, tmp_path / f"{i}.ids", 2, *command, environment=environment)
        for i, environment in enumerate(two_workers())
    ]
    assert [worker.status() for worker in workers] == [143, 143]
    assert Child(noting_ids, tmp_path / "alone.ids", None, *command).status() == 0

    seen = {
        log.stem: [int(id) for id in log.read_text().replace("[", " ").replace("]", " ").split()]
        for log in tmp_path.glob("*.ids")
    }
    assert [len(seen[name]) for name in ("0", "1", "alone")] == [8, 8, 32]
    assert sorted(id for ids in seen.values() for id in ids if id >= 0) == list(range(45))
