"""Weights that come back: from a checkpoint, for --weights, and as a Keras model."""

import dataclasses
import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import shardline
import zoo
from shardline._base.errors import ShardlineError, UsageError
from shardline._jobs.restore import load_model
from shardline._model import models
from shardline._model.card import ARCHITECTURE, Card
from shardline._model.graph import saved_model as export
from shardline._storage.folders import open_folder
from shardline._training.plan import Plan
from shardline._training.run import assembly
from trainer import Child, checkpoint, colour_dataset, exported_weights, planned, run, unfinished

IMAGES = np.random.default_rng(1).integers(0, 256, (4, 32, 32, 3), np.uint8)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=3, validation=1)


def card_for(model, classes="abc", pretrained=False):
    return Card(model, pretrained, 32, "center", list(classes), False)


def exported(output, model, function=None, pretrained=False):
    """Exports a model with weights unlike any that it is built with, and returns its logits."""
    card = card_for(model, pretrained=pretrained)
    classifier = models.build(card, 7, builder=function and models.from_function(function))
    random = np.random.default_rng(0)
    weights = [w + random.uniform(0, 0.01, w.shape) for w in classifier.network.get_weights()]
    weights = [w.astype(np.float32) for w in weights]
    export.export(classifier, weights, card, [open_folder(f"{output}/model")])
    return classifier.infer(weights, IMAGES).numpy()


def logits_of(output, function=None):
    return load_model(output, function)(IMAGES).numpy()


def test_a_loaded_model_agrees_learns_and_saves(dataset, tmp_path):
    run("train", dataset, tmp_path, "--size", 32, "--epochs", 1, "--precision", "bfloat16")
    model = load_model(tmp_path)
    assert model.class_names == ["blue", "green", "red"]
    served = tf.saved_model.load(tmp_path / "model")
    np.testing.assert_allclose(model(IMAGES), served.logits(IMAGES), atol=1e-5)

    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    losses = model.fit(IMAGES, np.array([0, 1, 2, 0]), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    model.save(tmp_path / "tuned.keras")
    again = keras.saving.load_model(tmp_path / "tuned.keras")
    np.testing.assert_array_equal(again(IMAGES), model(IMAGES))


def test_a_model_from_a_lambda_loads_in_another_process_from_a_bucket(fake_gcs):
    output = str(fake_gcs / "runs/lambda")
    expected = exported(output, "__main__:<lambda>", lambda n, size: zoo.softmax_op(n, size))
    child = Child(logits_of, output, environment={"STORAGE_EMULATOR_HOST": fake_gcs.endpoint})
    np.testing.assert_allclose(child.result(), expected, atol=1e-5)


def test_a_model_with_code_of_its_own_needs_its_function(tmp_path):
    expected = exported(tmp_path, "__main__:<lambda>", zoo.gated)
    with pytest.raises(ShardlineError, match=r"serialise it. Give the function .* model="):
        load_model(tmp_path)
    np.testing.assert_allclose(load_model(tmp_path, zoo.gated)(IMAGES), expected, atol=1e-5)

    def changed(n):
        network = zoo.gated(n)
        network.gate.activation = keras.activations.relu
        return network

    with pytest.raises(ShardlineError, match="does not give the SavedModel's answers"):
        load_model(tmp_path, changed)

    card = tmp_path / "model/assets.extra/shardline.json"
    card.write_text(card_for("zoo:gated").to_json())
    with pytest.raises(ShardlineError, match="Give the function"):
        load_model(tmp_path)

    (tmp_path / "model" / ARCHITECTURE).write_text("{}")
    with pytest.raises(ShardlineError, match=r"keras\.json is damaged"):
        load_model(tmp_path)


def test_logits_that_no_cut_reaches_survive_saving(tmp_path):
    classifier = models.build(card_for("zoo:softmax_within"), 0)
    expected = classifier.infer(classifier.network.get_weights(), IMAGES)
    classifier.as_keras_model(32).save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras")(IMAGES), expected
    )


@pytest.mark.slow
@pytest.mark.parametrize("model", ["EfficientNetB0", "VGG16", "ConvNeXtTiny", "MobileNetV3Small"])
def test_a_keras_application_loads_with_no_download(model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:  # Stands in for the download.
        patch.setattr("keras.src.utils.file_utils.get_file", lambda *a, **k: None)
        patch.setattr(keras.Model, "load_weights", lambda *a, **k: None)
        expected = exported(tmp_path, model, pretrained=True)
    monkeypatch.setattr("keras.src.utils.file_utils.get_file", None)
    np.testing.assert_allclose(logits_of(tmp_path), expected, rtol=1e-3, atol=1e-4)
    (tmp_path / "model" / ARCHITECTURE).unlink()  # As the first release left it.
    np.testing.assert_allclose(logits_of(tmp_path), expected, rtol=1e-3, atol=1e-4)


def test_a_run_starts_from_the_weights_of_a_lambda(dataset, tmp_path):
    earlier = dataclasses.replace(card_for("__main__:<lambda>"), classes=["red", "x", "y", "blue"])
    classifier = models.build(earlier, 1, builder=models.from_function(zoo.plain))
    stem, head, _ = weights = classifier.network.get_weights()
    export.export(classifier, weights, earlier, [open_folder(f"{tmp_path}/first/model")])

    flags = ("--weights", tmp_path / "first", "--learning-rate", 0, "--epochs", 1)
    run("train", dataset, tmp_path / "second", *flags)
    new_stem, new_head, _ = exported_weights(tmp_path / "second")
    np.testing.assert_equal((new_stem, new_head[:, [0, 2]]), (stem, head[:, [3, 0]]))


def test_a_job_builds_from_its_function(dataset):
    described = Plan.from_json(planned("train", dataset, "out", "--size", 32))
    options = dataclasses.replace(described.options, model="a name that nothing imports")
    job = dataclasses.replace(
        described, options=options, model_function=lambda n, size: zoo.plain(n, size)
    )
    tf.random.set_seed(None)
    model = assembly.build_model(job, shardline.open(dataset), "float32")
    assert model.weights_from == "none"
    assert model.classifier.names == ["conv2d/kernel", "dense/kernel", "dense/bias"]
    assert tf.compat.v1.get_seed(None) == (None, None)


def test_weights_follow_their_names_when_the_code_is_reordered(dataset, tmp_path, monkeypatch):
    flags = ("--model", "zoo:gated", "--size", 32, "--batch-size", 5, "--epochs", 2)
    whole = tmp_path / "whole"
    run("train", dataset, whole, *flags, "--checkpoint-every", 0)
    expected = logits_of(whole, zoo.gated)
    resumed = shutil.copytree(whole, tmp_path / "resumed", ignore=shutil.ignore_patterns("model"))
    max((resumed / "checkpoints").iterdir()).unlink()

    # The stem and the head have the same shape, and now come in the other order.
    monkeypatch.setattr(zoo, "gated", lambda n: zoo.Gated(n, head_first=False))
    for _ in range(2):  # The second time, it exports the checkpoint's best weights.
        run("train", dataset, resumed, *flags)
        np.testing.assert_equal(checkpoint(resumed), checkpoint(whole))
    np.testing.assert_allclose(logits_of(resumed, zoo.gated), expected, atol=1e-6)
    names = [json.loads((o / "model" / ARCHITECTURE).read_text()) for o in (whole, resumed)]
    assert names[0]["weights"] != names[1]["weights"]
    np.testing.assert_allclose(logits_of(whole, zoo.gated), expected, atol=1e-6)

    monkeypatch.setattr(zoo, "gated", zoo.own_matrix)
    with pytest.raises(UsageError, match="head/kernel is gone"):
        run("train", dataset, tmp_path / "next", "--weights", whole, "--model", "zoo:gated")
    with pytest.raises(ShardlineError, match="head/kernel is gone"):
        run("train", dataset, unfinished(whole), *flags)
