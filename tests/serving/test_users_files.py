"""We replace only files that we wrote, and someone else's model or folder runs no code."""

import json
import os
import shutil
import sys

import keras
import pytest
import tensorflow as tf

import shardline
from shardline import ShardlineError, UsageError
from shardline._storage.folders import open_folder
from support import cli, unpacked, write
from trainer import colour_dataset

TINY = {"model": "trainer:smooth", "size": 8, "epochs": 1}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=4, test=2)


@pytest.fixture(scope="module")
def output(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    shardline.train(dataset, folder, **TINY)
    return folder


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    [
        *("metrics.json", "report.html", "dataset.json", "comparison.json", "options.json"),
        *("speed.json", "model/saved_model.pb", "model/weights.h5"),
    ],
)
def test_training_stops_at_a_file_that_it_would_replace(name, dataset, tmp_path):
    before = files_in(unpacked(tmp_path, {name: b'{"mine": 1}'}))
    for command in ("train", dataset), ("run", dataset.parent / "images"):
        said = cli(*command, tmp_path, "--restart", status=2).stderr
        assert f"{tmp_path / name.partition('/')[0]} is in the way" in said
    assert files_in(tmp_path) == before


def test_a_model_whose_checkpoints_were_deleted_is_kept(dataset, output, tmp_path):
    kept = shutil.copytree(output, tmp_path / "out", ignore=shutil.ignore_patterns("checkpoints"))
    before = files_in(kept)
    with pytest.raises(ShardlineError, match="--restart"):
        shardline.train(dataset, kept, **TINY, seed=1)
    assert files_in(kept) == before
    shardline.train(dataset, kept, **TINY, seed=1, restart=True)
    assert json.loads((kept / "options.json").read_text())["seed"] == 1


def test_embed_replaces_its_own_files_and_no_others(dataset, output, tmp_path):
    def embed():
        shardline.embed(dataset, tmp_path, weights=output)

    labels = write(tmp_path / "train.csv", b"path,label\r\na.jpg,cat\r\n")
    with pytest.raises(UsageError, match=r"train\.csv is in the way"):
        embed()
    assert files_in(tmp_path) == {labels: b"path,label\r\na.jpg,cat\r\n"}
    labels.unlink()
    embed()
    embed()
    (tmp_path / ".shardline-checksums").unlink()  # As release 0.2.0 left the folder.
    embed()
    labels.write_bytes(labels.read_bytes().replace(b",red", b",crimson"))
    with pytest.raises(UsageError, match="changed since"):
        embed()


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.onnx", "a.tflite", "a.keras"])
def test_a_named_file_is_replaced_only_if_it_is_ours(name, dataset, output, tmp_path):
    def command():
        if name.endswith(("csv", "jsonl")):
            return shardline.evaluate(output, dataset, per_image=tmp_path / name)
        return shardline.export(output, tmp_path / name)

    file = write(tmp_path / name, b"path,label\na.jpg,cat\n")
    with pytest.raises(UsageError, match="is in the way"):
        command()
    assert file.read_bytes() == b"path,label\na.jpg,cat\n"
    file.write_bytes(b"")  # As mktemp leaves it.
    assert command().keys() == command().keys()


def test_two_writers_in_one_folder_keep_apart(tmp_path):
    folder = open_folder(str(tmp_path))
    with folder.create("a.csv") as first, folder.create("b.csv") as second:
        first.write_text("a")
        second.write_text("b")
    assert files_in(tmp_path) == {tmp_path / "a.csv": b"a", tmp_path / "b.csv": b"b"}


def test_a_failed_export_leaves_no_version_to_serve(output, tmp_path, fake_gcs, monkeypatch):
    copy = shutil.copyfile
    graphs = []

    def out_of_room(source, target):
        if str(source).endswith("model/saved_model.pb") and not str(source).startswith(str(output)):
            graphs.append(list(tmp_path.glob("[0-9]*")))
            raise OSError(28, "No space left on device")
        return copy(source, target)

    monkeypatch.setattr(shutil, "copyfile", out_of_room)
    for served in tmp_path, fake_gcs / "served":
        with pytest.raises(ShardlineError, match="No space"):
            shardline.export(output, served, format="savedmodel")
    assert graphs == [[], []]  # Nor was one there meanwhile.
    assert not list(tmp_path.iterdir())
    assert not fake_gcs.files("served")


def test_a_new_version_goes_into_no_folder_that_is_there(output, tmp_path):
    write(tmp_path / "1/notes.txt", b"mine")
    assert shardline.export(output, tmp_path, format="savedmodel")["file"] == str(tmp_path / "2")


@pytest.fixture
def theirs(output, tmp_path, monkeypatch):
    """A downloaded folder in the working directory. Its code leaves a file called `ran`."""
    folder = shutil.copytree(output, tmp_path / "theirs")
    for name in ("theirs/helper.py", "random.py", "json.py", "jax.py"):
        write(tmp_path / name, b"open('ran', 'w')")
    for file in (folder / "options.json", folder / "model/assets.extra/shardline.json"):
        file.write_text(file.read_text().replace("trainer:smooth", "theirs.helper:build"))
    monkeypatch.chdir(tmp_path)
    yield folder
    assert not (tmp_path / "ran").exists()


def test_nothing_in_the_working_directory_is_imported(theirs, dataset):
    assert "0.jpg: " in cli("predict", theirs, dataset.parent / "images/test/red/0.jpg").stdout


def test_a_function_that_only_a_card_names_is_not_imported(theirs, dataset, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(theirs.parent)])
    assert isinstance(shardline.load(theirs), keras.Model)
    assert shardline.train(dataset, "new", weights=theirs, epochs=1)["weights"] == str(theirs)
    with pytest.raises(UsageError, match=r"add --model theirs\.helper:build"):
        shardline.train(dataset, theirs)

    (theirs / "model/assets.extra/keras.json").unlink()
    with pytest.raises(ShardlineError, match="only if you name it"):
        shardline.load(theirs)
    with pytest.raises(UsageError, match="only if you name it"):
        shardline.train(dataset, "other", weights=theirs, epochs=1)


def test_a_function_that_the_user_names_is_found_in_the_working_directory(dataset, tmp_path):
    write(tmp_path / "mine.py", b"raise SystemExit('mine was imported')")
    flags = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}, "status": 1}
    assert "mine was" in cli("train", dataset, "out", "--model=mine:build", **flags).stderr


@pytest.mark.parametrize("op", ["WriteFile", "SaveV2"])
def test_a_graph_writes_no_file(op, theirs, dataset):
    def logits(pixels):
        if op == "WriteFile":
            tf.io.write_file("ran", "")
        else:
            tf.raw_ops.SaveV2(prefix="ran", tensor_names=["a"], shape_and_slices=[""], tensors=[1])
        return tf.zeros((tf.shape(pixels)[0], 3))

    module = tf.Module()
    module.logits = tf.function(logits, [tf.TensorSpec((None, 8, 8, 3), tf.uint8)], autograph=False)
    tf.saved_model.save(module, str(theirs / "model"))
    if op == "WriteFile":
        with pytest.raises(ShardlineError, match="the op WriteFile"):
            shardline.evaluate(theirs, dataset)
    else:
        assert shardline.evaluate(theirs, dataset)["test"]["count"] == 6
    assert not list(theirs.parent.glob("ran.*"))
