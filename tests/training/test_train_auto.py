"""--model auto: what it chooses, when it stops, and the real default backbone."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import shardline
from shardline._base.errors import ShardlineError
from shardline._model import models, presets
from support import class_folders, write
from trainer import COLOURS, smooth, tinted

PHOTO = (128, 96)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for label, (name, colour) in enumerate(COLOURS.items()):
        for i in range(12):
            write(root / name / f"{i}.jpg", tinted([label, i], colour, size=PHOTO))
    return root


@pytest.fixture(scope="module")
def dataset(photos, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dataset")
    shardline.pack(photos, folder, split="train=0.75,validation=0.25", stratify=True)
    return folder


@pytest.fixture
def offline(monkeypatch):
    def load(card, *_):
        raise presets.NoWeightsError(f"cannot load the preset {card.model}: no network")

    monkeypatch.setattr(presets, "load", load)


@pytest.fixture
def quick_backbone(monkeypatch):
    """Stands in for whichever preset is chosen."""
    monkeypatch.setattr(models, "builder_for", lambda *_: models.from_function(smooth))


def test_no_flags_fit_a_head_and_next_week_computes_only_new_features(photos, tmp_path, capsys):
    source = shutil.copytree(photos, tmp_path / "photos")
    first = shardline.run(source, tmp_path / "out")
    said = capsys.readouterr().err
    assert "Chose hf://facebook/dinov2-small at 112 px, because" in said
    assert "36 to compute" in said
    assert (first["weights"], first["exported_epoch"]) == ("pretrained", 0)
    assert first["metrics"]["train"]["accuracy"] == 1

    files = [tinted([9, i], colour, size=PHOTO) for i, colour in enumerate(COLOURS.values())]
    serve = tf.saved_model.load(tmp_path / "out/model").signatures["serving_default"]
    assert serve(tf.constant(files))["class_name"].numpy().tolist() == [b"blue", b"green", b"red"]

    write(source / "red/new.jpg", files[2])
    second = shardline.run(source, tmp_path / "out")
    assert second["output"].endswith("run-0002")
    assert f"36 are in {tmp_path}/out/features, and 1 to compute" in capsys.readouterr().err


@pytest.mark.usefixtures("quick_backbone")
def test_epochs_go_on_from_the_head_and_the_better_is_exported(dataset, tmp_path):
    ruin = {"learning_rate": 1, "weight_decay": 10}
    rows = []
    head = shardline.train(dataset, tmp_path / "out", callbacks=[rows.append])
    assert rows == head["history"] == [head["head"]]

    ruined = shardline.train(dataset, tmp_path / "out", epochs=2, **ruin)
    assert (len(ruined["history"]), ruined["exported_epoch"]) == (2, 0)
    assert ruined["metrics"] == head["metrics"]
    evaluated = shardline.evaluate(tmp_path / "out", dataset)["validation"]
    assert evaluated["loss"] == pytest.approx(head["metrics"]["validation"]["loss"], abs=1e-4)
    assert shardline.train(dataset, tmp_path / "out", **ruin)["exported_epoch"] == 0


@pytest.mark.usefixtures("quick_backbone")
def test_an_epoch_that_validates_better_than_the_head_is_exported(dataset, tmp_path, monkeypatch):
    from shardline._training.features import regression

    blank = regression.Fit(np.zeros((6, 3), np.float32), np.zeros(3, np.float32), 1.0)
    monkeypatch.setattr(regression, "fit_head", lambda *_: blank)
    result = shardline.train(dataset, tmp_path, epochs=3, batch_size=8, learning_rate=0.05)
    assert result["exported_epoch"] > 0
    assert result["metrics"]["validation"]["accuracy"] > result["head"]["validation/accuracy"]


@pytest.mark.usefixtures("offline")
def test_without_the_weights_it_stops_and_names_small(dataset, tmp_path):
    with pytest.raises(ShardlineError, match=r"no network.*--model small"):
        shardline.train(dataset, tmp_path, epochs=1)
    assert not list(tmp_path.iterdir())
    assert shardline.train(dataset, tmp_path, epochs=1, model="small", size=8)["model"] == "small"


def test_options_that_a_fitted_head_would_ignore_are_refused(dataset, tmp_path):
    with pytest.raises(shardline.UsageError, match=r"--mixup, --learning-rate\. Add --epochs"):
        shardline.train(dataset, tmp_path, learning_rate=0.1, mixup=0.2, no_flip=True)


@pytest.mark.usefixtures("offline")
def test_tiny_images_take_small_with_no_download(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 5, "b": 5}, (40, 40))
    assert shardline.run(source, tmp_path / "out", epochs=1, size=16)["model"] == "small"
    used = json.loads((tmp_path / "out/options.json").read_text())
    assert (used["weights"], used["select_by"]) == ("none", "accuracy")
    assert used["learning_rate"] == pytest.approx(0.005 * 0.5**0.5)
