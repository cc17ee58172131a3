"""What the first release wrote, in fixtures/version1, and what a later one might."""

import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image

import shardline
from shardline import manifest
from shardline.errors import ShardlineError
from support import ROOT, cli, cli_json
from trainer import NOISY, exported_weights, run

FIRST = ROOT / "tests/fixtures/version1"
DATASET = FIRST / "dataset"
FLAGS = (*NOISY, "--batch-size", 4, "--epochs", 3, "--augment", "none", "--learning-rate", 0.1)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIRST, tmp_path / "copy")


def with_version_2(text, key):
    return json.dumps(json.loads(text) | {key: 2}).encode()


def test_the_dataset_opens_whole(tmp_path):
    cli("verify", DATASET, "--decode")
    assert cli_json("inspect", DATASET, "--extract", tmp_path / "back")["packed"] == 15
    assert len(list(tmp_path.rglob("*.jpg"))) == 15

    dataset = shardline.open(DATASET)
    assert dataset.classes == ["blue", "green", "red"]
    for split, count in ("train", 12), ("validation", 3):
        (batch,) = dataset.batches(split, batch_size=count, size=8)
        assert sorted(batch.ids) == list(range(count))
        strongest_channel = batch.images.mean(axis=(1, 2)).argmax(axis=1)
        np.testing.assert_array_equal(2 - strongest_channel, batch.labels)
        for record in dataset.records(split, batch.ids):
            assert Image.open(io.BytesIO(record.encoded)).size == (40, 32)
            assert f"{dataset.classes[record.labels[0]]}/" in record.filename


def test_the_checkpoint_resumes_to_the_same_model(copy, capsys):
    shutil.rmtree(copy / "model")
    run("train", DATASET, copy, *FLAGS)
    assert "Resuming from step 4\n" in capsys.readouterr().err
    for weight, expected in zip(exported_weights(copy), exported_weights(FIRST), strict=True):
        np.testing.assert_allclose(weight, expected, atol=0.05)


def test_the_model_answers_and_starts_a_new_run(tmp_path):
    assert run("evaluate", FIRST, DATASET, "--split", "train")["train"]["accuracy"] == 1
    flags = ("--weights", FIRST, "--freeze-backbone", "--learning-rate", 0, "--epochs", 1)
    result = run("train", DATASET, tmp_path, *flags, "--engine", "tf")
    assert result["metrics"]["train"]["accuracy"] == 1
    np.testing.assert_equal(exported_weights(tmp_path), exported_weights(FIRST))


def test_a_newer_dataset_is_refused(copy):
    path = copy / "dataset/manifest.json"
    path.write_bytes(with_version_2(path.read_bytes(), "format_version"))
    words = "has format version 2, and this Shardline reads version 1. Upgrade Shardline"
    assert words in cli("verify", path.parent, status=1).stderr
    assert words in cli("train", path.parent, copy, status=1).stderr
    with pytest.raises(ShardlineError, match=words):
        manifest.parse(path.read_bytes(), "dataset")  # As without the native module.


def test_a_newer_checkpoint_or_model_is_refused_and_kept(copy):
    words = "has version 2, but this Shardline reads version 1. Upgrade Shardline"
    (path,) = (copy / "checkpoints").iterdir()
    with np.load(path) as arrays:
        header = with_version_2(arrays["header"].tobytes(), "version")
    np.savez(path, header=np.frombuffer(header, np.uint8))
    newer = path.read_bytes()
    with pytest.raises(ShardlineError, match=words):
        run("train", DATASET, copy, *FLAGS)
    assert path.read_bytes() == newer

    card = copy / "model/assets.extra/shardline.json"
    card.write_bytes(with_version_2(card.read_bytes(), "version"))
    assert words in cli("evaluate", copy, DATASET, status=1).stderr
