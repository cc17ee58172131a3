"""What earlier releases wrote, in fixtures/, and what a later one might."""

import io
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import shardline
from shardline._base.errors import ShardlineError
from shardline._finishing.result import result_of
from shardline._jobs.restore import load_model
from shardline._model.dinov2.weights import queries_from_text
from shardline._run_folder import RunFolder
from shardline._training.plan import Options
from shardline._training.search.record import Record
from support import ROOT, cli, cli_json
from trainer import NOISY, checkpoint, exported_weights, noisy, run

FIRST = ROOT / "tests/fixtures/version1"
SECOND = ROOT / "tests/fixtures/version2"
SERIES = ROOT / "tests/fixtures/series1"
DATASET = FIRST / "dataset"
FLAGS = (*NOISY, "--batch-size", 4, "--epochs", 3, "--augment", "none", "--learning-rate", 0.1)


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(FIRST, tmp_path / "copy")


def with_version(number, text, key):
    return json.dumps(json.loads(text) | {key: number}).encode()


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


@pytest.mark.parametrize("earlier", [FIRST, SECOND], ids=["version1", "version2"])
def test_the_checkpoint_resumes_to_the_same_model(earlier, tmp_path, capsys):
    def weights(output):
        # Normalisation cancels this bias, so AdamW moves it by rounding errors alone.
        kernel, _bias, gamma, beta, _mean_with_bias, *rest = exported_weights(output)
        return [kernel, gamma, beta, *rest]

    others = shutil.ignore_patterns("dataset", "model")
    shutil.copytree(earlier, tmp_path, ignore=others, dirs_exist_ok=True)
    run("train", DATASET, tmp_path, *FLAGS)
    assert "Resuming from step 4\n" in capsys.readouterr().err
    for weight, expected in zip(weights(tmp_path), weights(earlier), strict=True):
        np.testing.assert_allclose(weight, expected, atol=1e-4)
    for weight, expected in zip(exported_weights(tmp_path), exported_weights(earlier), strict=True):
        np.testing.assert_allclose(weight, expected, atol=0.05)
    assert "best/dense/kernel" in checkpoint(tmp_path)


@pytest.mark.parametrize("earlier", [FIRST, SECOND], ids=["version1", "version2"])
def test_the_model_loads_into_keras(earlier):
    (batch,) = shardline.open(DATASET).batches("train", batch_size=12, size=8)
    model, served = load_model(earlier, noisy), tf.saved_model.load(earlier / "model")
    assert model.class_names == ["blue", "green", "red"]
    np.testing.assert_allclose(model(batch.images), served.logits(batch.images), atol=1e-5)


def test_the_model_answers_and_starts_a_new_run(tmp_path):
    assert run("evaluate", FIRST, DATASET, "--split", "train")["train"]["accuracy"] == 1
    flags = ("--weights", FIRST, "--freeze-backbone", "--learning-rate", 0, "--epochs", 1)
    result = run("train", DATASET, tmp_path, *NOISY, *flags, "--engine", "tf")
    assert result["metrics"]["train"]["accuracy"] == 1
    np.testing.assert_equal(exported_weights(tmp_path), exported_weights(FIRST))


def test_a_series_keeps_its_accepted_run_and_what_that_has_seen(tmp_path):
    out = shutil.copytree(SERIES / "out", tmp_path / "out")
    shutil.copytree(out / "run-0002", out / "run-0003", ignore=shutil.ignore_patterns("*.bin"))
    for name in ("run-0002", "run-0003"):
        shutil.copytree(SECOND / "model", out / name / "model")
    scored = run("evaluate", out, SERIES / "photos")["test"]
    assert (scored["count"], scored["seen"]) == (18, 18)

    folder = RunFolder(str(out / "run-0002"))
    result = result_of(folder, folder.read_json("scores")["training"])
    assert (len(result["history"]), result["metrics"]["test"]["count"]) == (8, 18)


def test_a_search_gives_its_recipe_and_queries():
    found = json.loads((SERIES / "search.json").read_text())
    assert found.keys() >= Record.__required_keys__
    assert Options(**found["options"]).model == "dinov2-small"
    queries = queries_from_text(found["queries"], "dinov2-small", len(found["blocks"]))
    assert queries.shape == (2, 384, 9)
    assert queries.any(axis=(0, 1)).tolist() == [False] + [True] * 8


def test_a_newer_dataset_is_refused(copy):
    path = copy / "dataset/manifest.json"
    path.write_bytes(with_version(2, path.read_bytes(), "format_version"))
    words = "has format version 2, and this Shardline reads version 1. Upgrade Shardline"
    assert words in cli("verify", path.parent, status=1).stderr
    assert words in cli("train", path.parent, copy, status=1).stderr
    with pytest.raises(ShardlineError, match=words):
        shardline.open(path.parent)


def test_a_newer_checkpoint_or_model_is_refused_and_kept(copy):
    words = "has version 3, but this Shardline reads up to version 2. Upgrade Shardline"
    (path,) = (copy / "checkpoints").iterdir()
    with np.load(path) as arrays:
        header = with_version(3, arrays["header"].tobytes(), "version")
    np.savez(path, header=np.frombuffer(header, np.uint8))
    newer = path.read_bytes()
    with pytest.raises(ShardlineError, match=words):
        run("train", DATASET, copy, *FLAGS)
    assert path.read_bytes() == newer

    card = copy / "model/assets.extra/shardline.json"
    card.write_bytes(with_version(2, card.read_bytes(), "version"))
    words = "has version 2, but this Shardline reads version 1. Upgrade Shardline"
    assert words in cli("evaluate", copy, DATASET, status=1).stderr
