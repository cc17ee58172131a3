"""The default model is trained, exported and served with no TensorFlow, which still reads it."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from huggingface_hub.constants import HF_HOME

import shardline
from shardline._model.card import Card, read_card
from shardline._serving import network
from shardline._storage.folders import open_folder
from support import write
from trainer import COLOURS, tinted

NAMES = dict(zip(("red", "grün", "a" * 200), COLOURS.values(), strict=True))
SCRIPT = """
import sys, shardline
photos, out = sys.argv[1:]
shardline.run(photos, out, model="dinov2-small", size=28, head_only=True)
shardline.predict(out, photos)
shardline.evaluate(out, photos)
shardline.embed(f"{out}/dataset", f"{out}-embedded", model="dinov2-small", size=28)
print("tensorflow" in sys.modules)
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("lean")
    for label, (name, colour) in enumerate(NAMES.items()):
        for i in range(12):
            write(root / "photos" / name / f"{i}.jpg", tinted([label, i], colour))
    shutil.copytree(root / "photos", root / "two", ignore=shutil.ignore_patterns("red"))
    return root


def loads_tensorflow(root, photos, out):
    command = [sys.executable, "-c", SCRIPT, root / photos, root / out]
    environment = os.environ | {"XDG_CACHE_HOME": str(root / "cache"), "HF_HOME": HF_HOME}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip() == "True"


@pytest.fixture(scope="module")
def out(root):
    """Its graph was traced for a model with other classes."""
    assert loads_tensorflow(root, "two", "first")
    assert not loads_tensorflow(root, "photos", "out")
    return root / "out"


def test_tensorflow_and_keras_give_its_answers(root, out):
    rows = shardline.predict(out, root / "photos")["predictions"]
    model = tf.saved_model.load(out / "model")
    files = tf.constant([tf.io.read_file(row["path"]).numpy() for row in rows])
    served = model.signatures["serving_default"](files)
    assert [name.decode() for name in served["class_name"].numpy()] == [r["class"] for r in rows]
    assert {row["class"] for row in rows} == NAMES.keys()
    assert model.signatures["top"](files)["classes"].shape == (36, 3)

    assert served["known"].numpy().tolist() == [row["known"] for row in rows]

    pixels = np.random.default_rng(0).integers(256, size=(2, 28, 28, 3), dtype=np.uint8)
    folder = open_folder(str(out / "model"))
    ours = network.load_network(folder, read_card(folder))
    np.testing.assert_allclose(ours(pixels), model.logits(pixels), atol=2e-3)
    np.testing.assert_allclose(ours(pixels), shardline.load(out)(pixels), atol=2e-3)
    nearness = ours.answers(pixels).nearness
    np.testing.assert_allclose(nearness, model.answers(pixels)["nearness"], atol=1e-3)
    assert (nearness < 0).all()


def test_damaged_weights_give_no_answer(root, out, tmp_path):
    copy = shutil.copytree(out / "model", tmp_path / "out/model")
    with next(copy.glob("variables/*.data-*")).open("r+b") as file:
        file.seek(1_000_000)
        file.write(b"\1\2")
    with pytest.raises(shardline.ShardlineError, match="cannot load the model"):
        shardline.predict(tmp_path / "out", root / "photos")


def test_a_model_that_tensorflow_saved_again_still_answers(root, out, tmp_path):
    shardline.export(out, tmp_path, format="savedmodel", top=2)
    shutil.copytree(tmp_path / "1", tmp_path / "out/model")
    again, first = (
        shardline.predict(o, root / "two")["predictions"] for o in (tmp_path / "out", out)
    )
    assert [r["probability"] for r in again] == pytest.approx(
        [r["probability"] for r in first], abs=1e-3
    )


@pytest.mark.parametrize(("margins", "rounded"), [([9] * 14 + [1, 0.1], 16), ([1] * 16, 2)])
def test_only_clear_answers_are_taken_from_int8(margins, rounded):
    logits, asked = np.float32([[margin, 0] for margin in margins]), []

    def in_int8(images):
        asked.extend(images)
        return exact(images)._replace(logits=logits[images] - [0.5, 0])

    def exact(images):
        return network.Answers(logits[images], logits[images], np.ones(len(images)))

    card = Card("dinov2-small", True, 28, "full", ["a", "b"], False)
    found = network.rounded_where_sure(in_int8, exact, card, np.arange(16)).logits
    assert found[:, 0] == pytest.approx([8.5 if margin == 9 else margin for margin in margins])
    assert len(asked) == rounded
