"""--model auto: its search, when it stops, and the real default backbone."""

import json
import shutil
import time

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw

import shardline
from shardline._base.errors import ShardlineError
from shardline._model import models
from shardline._model.card import Card
from shardline._model.dinov2 import weights
from shardline._model.dinov2.on_cpu import Frozen
from shardline._model.dinov2.on_onnx import TOKEN_STEP
from shardline._training import plan
from shardline._training.search import attention, climb, trials
from support import class_folders, cli, encode, picture, write
from trainer import COLOURS, SMOOTH, exported_weights, planned, run, smooth, tinted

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
    def download(*_, **__):
        raise OSError("no network")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)


@pytest.fixture
def quick_backbone(monkeypatch):
    """Stands in for the default, with no search."""
    make_plan = plan.make_plan

    def with_another_model(*arguments, **facts):
        made = make_plan(*arguments, **facts)
        return made | {"options": made["options"] | {"model": "mobilenet", "tune": 1}, "steps": []}

    monkeypatch.setattr("shardline._jobs.train.make_plan", with_another_model)
    monkeypatch.setattr(models, "builder_for", lambda *_: models.from_function(smooth))


def test_no_flags_search_and_next_week_computes_only_new_features(photos, tmp_path, capsys):
    source, out = shutil.copytree(photos, tmp_path / "photos"), tmp_path / "out"
    first = shardline.run(source, out, split="train=0.6,test=0.4")
    recipe = [tried["recipe"] for tried in first["search"] if tried["taken"]][-1]
    assert f"Chose {recipe}" in capsys.readouterr().err
    assert recipe in (out / "report.html").read_text()
    assert (first["weights"], first["exported_epoch"]) == ("pretrained", 0)
    assert first["metrics"]["train"]["accuracy"] == 1
    card = json.loads((out / "model/assets.extra/shardline.json").read_text())
    assert (card["revision"], card["eval_crop"]) == (
        weights.BACKBONES[card["model"]].revision,
        "full",
    )

    files = [tinted([9, i], colour, size=PHOTO) for i, colour in enumerate(COLOURS.values())]
    serve = tf.saved_model.load(out / "model").signatures["serving_default"]
    assert serve(tf.constant(files))["class_name"].numpy().tolist() == [b"blue", b"green", b"red"]
    exported = shardline.evaluate(out, out / "dataset")["test"]["loss"]
    assert exported == pytest.approx(first["metrics"]["test"]["loss"], abs=1e-4)

    capsys.readouterr()
    write(source / "red/new.jpg", files[2])
    assert shardline.run(source, out)["accepted"]
    said = capsys.readouterr().err
    assert f"Keeping the recipe that won the search: {recipe}" in said
    assert "Tried" not in said
    assert "and 1 to compute" in said
    assert json.loads((out / "run-0002/search.json").read_text())["is_inherited"]
    assert "finished already" in cli("run", source, out).stderr


def test_both_runtimes_give_what_kerashub_does():
    from huggingface_hub import hf_hub_download
    from keras_hub.models import Backbone

    size, card = 56, Card("dinov2-small", True, 56, "full", ["a", "b"], False)
    image = np.asarray(picture(0, (size, size)))[None]
    ours = models.build(card, 0)
    scaled = ours.scaling(image.astype(np.float32))
    folder = weights.fetch(card.model).parent
    hf_hub_download("facebook/dinov2-small", "config.json", revision=folder.name)
    theirs = Backbone.from_preset(str(folder), image_shape=(size, size, 3))({"images": scaled})
    expected = np.concatenate([theirs[0, 0], np.mean(theirs[0, 1:], axis=0)])

    def error(features):
        return np.linalg.norm(features - expected) / np.linalg.norm(expected)

    def on_cpu(rounded):
        named = dict(zip(ours.names, ours.network.get_weights(), strict=True))
        return Frozen(named, size, [12], rounded)(image)[0]

    ours.head_layers()[0].set_weights([np.eye(768, 2, dtype=np.float32), np.zeros(2)])
    np.testing.assert_allclose(ours.network(scaled)[0], on_cpu(False)[:2], atol=1e-3)
    assert error(on_cpu(False)) < 0.05  # KerasHub resizes the positions with another cubic.
    assert error(on_cpu(True)) < 0.3


@pytest.mark.parametrize("multi_label", [False, True])
def test_queries_find_the_one_patch_that_tells_the_class(multi_label):
    random = np.random.default_rng(0)
    tokens, labels = random.normal(size=(1500, 41, 16)), random.integers(3, size=1500)
    tokens[np.arange(1500), random.integers(1, 41, 1500)] += (
        4 * np.eye(16)[labels] + 6 * np.eye(16)[9]
    )
    tokens = np.int16(tokens / TOKEN_STEP)
    truth = np.eye(3, dtype=np.int8)[labels] if multi_label else labels

    def accuracy(queries):
        head = attention.fit(tokens[:1000], truth[:1000], np.ones(3, np.float32), queries, [0])
        return np.mean(head.logits(tokens[1000:]).argmax(axis=1) == labels[1000:])

    assert accuracy(1) < 0.6 < 0.85 < accuracy(5)


@pytest.mark.parametrize(
    ("regrets", "chosen"),
    [
        ([1, 0.99, 2, 2], ("dinov2-small", 112, 0, 1 / 3)),
        ([1, 0.5, 0.6, 0.6], ("dinov2-small", 224, 0, 1 / 3)),
        ([1, 2, 0.5, 0.4, 0.4], ("dinov2-base", 112, 5, 1 / 3)),
        ([1, 0.8, 0.6, 0.4, 0.2], ("dinov2-base", 224, 5, 1)),
    ],
)
def test_a_step_is_taken_only_if_it_pays(dataset, monkeypatch, regrets, chosen):
    from shardline._training.backends import tensorflow

    left = list(regrets)

    def trial(options, blocks, is_trained):
        return trials.Trial(options, blocks, is_trained, 0.5, 0.5, 1, left.pop(0), 1)

    monkeypatch.setattr(
        trials.Trials, "frozen", lambda _, o, readings: [trial(o, readings[-1], False)]
    )
    monkeypatch.setattr(
        trials.Trials, "trained", lambda _, o, start, __: trial(o, start.blocks, True)
    )
    monkeypatch.setattr(climb, "pace_of", lambda *_: 1e-15)
    monkeypatch.setattr(
        trials.Sample, "of", lambda _, records, __: trials.Sample(records, "train", [])
    )
    made = plan.Plan.from_json(
        planned("train", dataset, "unused", "--time-limit=1h", shorter_side=200)
    )
    found = climb.climb(made, shardline.open(dataset), tensorflow.detect(made.runtime)).plan.options
    assert (found.model, found.size, found.epochs, found.tune) == chosen
    assert not left


def test_a_trial_of_tuning_and_one_from_scratch(dataset, tmp_path, monkeypatch):
    make_plan = plan.make_plan
    tuning = {"head_only": False, "keep_head": True, "epochs": 1, "warmup_epochs": 0.1}
    scratch = {"model": "small", "size": 16, "tune": 1, "keep_head": False}

    def with_steps(*arguments, **facts):
        made = make_plan(*arguments, **facts)
        steps = [
            {"options": options, "follows": False} for options in ({}, tuning, tuning | scratch)
        ]
        return made | {"options": made["options"] | {"size": 28}, "steps": steps}

    monkeypatch.setattr("shardline._jobs.train.make_plan", with_steps)
    monkeypatch.setattr(climb, "_NO_ROOM", 2)
    monkeypatch.setattr(climb, "_LEAST_GAIN", -1000)
    result = shardline.train(dataset, tmp_path)
    *_, fitted, tuned, small = result["search"]
    assert tuned["recipe"].endswith("tuning the top 33%")
    assert tuned["loss"] == pytest.approx(fitted["loss"], abs=0.3)
    assert (small["recipe"], result["model"]) == ("small at 16 px, from scratch", "small")
    monkeypatch.undo()
    assert shardline.train(dataset, tmp_path)["metrics"] == result["metrics"]


def test_tuning_a_share_leaves_the_rest_as_it_was(dataset, tmp_path):
    flags = ("--model=small", "--size=8", "--epochs=1", "--batch-statistics=keep")
    run("train", dataset, tmp_path / "still", *flags, "--learning-rate=0")
    run("train", dataset, tmp_path / "top", *flags, "--tune=33%")
    pairs = zip(*(exported_weights(tmp_path / name) for name in ("still", "top")), strict=True)
    assert [not np.array_equal(a, b) for a, b in pairs if a.ndim > 1] == [False] * 3 + [True] * 2


def arrows(root, both_ways):
    """Left or right, or else red or blue whichever way they point."""
    random = np.random.default_rng(0)
    for i in range(160):
        image, x, y = Image.new("RGB", (32, 32), "white"), *random.integers(12, 20, 2)
        way = 1 if (random.random() < 0.5 if both_ways else i % 2) else -1
        corners = [(x - 9 * way, y - 8), (x + 9 * way, y), (x - 9 * way, y + 8)]
        shade = int(random.integers(100))
        ImageDraw.Draw(image).polygon(corners, (shade, shade, 255 if both_ways and i % 2 else 0))
        write(root / "ab"[i % 2] / f"{i}.png", encode(image, "PNG"))
    return root


@pytest.mark.parametrize("is_harmless", [False, True])
def test_images_are_mirrored_only_once_that_is_seen_to_be_harmless(tmp_path, capsys, is_harmless):
    source = arrows(tmp_path / "in", is_harmless)
    result = shardline.run(source, tmp_path / "out", model="small", size=16, epochs=10)
    assert ("training now mirrors" in capsys.readouterr().err) == is_harmless
    assert result["metrics"]["train"]["accuracy"] > 0.95


def test_the_whole_of_a_wide_picture_is_trained_on(tmp_path):
    picture = Image.new("RGB", (320, 180), "black")
    picture.paste("red", (0, 0, 64, 180))
    picture.paste("blue", (256, 0, 320, 180))
    write(tmp_path / "in/a/1.png", encode(picture, "PNG"))
    shardline.pack(tmp_path / "in", tmp_path / "ds", split="train=1")
    opened, options = (
        shardline.open(tmp_path / "ds"),
        {"augment": "whole", "flip": False, "epochs": 50},
    )
    for batches in (
        opened.batches("train", 1, 32, **options),
        opened.tf_batches("train", 1, 32, engine="tf", **options),
    ):
        images = np.concatenate([batch.images for batch in batches])
        assert images[:, :, 0, 0].min() > 200 < images[:, :, -1, 2].min()
        assert len(np.unique(images, axis=0)) > 10


def test_a_time_limit_ends_training_with_a_scored_model(dataset, tmp_path, monkeypatch):
    skipped, now = [], time.time
    monkeypatch.setattr(time, "time", lambda: now() + 1000 * len(skipped))
    options = {"model": SMOOTH[1], "size": 8, "epochs": 1000, "time_limit": "1h"}
    result = shardline.train(dataset, tmp_path, **options, callbacks=[skipped.append])
    assert len(result["history"]) == 5
    assert (tmp_path / "model/saved_model.pb").exists()
    assert shardline.train(dataset, tmp_path, **options)["metrics"] == result["metrics"]


def test_a_limit_that_is_too_short_is_refused_at_once(photos, tmp_path):
    assert "too short" in cli("run", photos, tmp_path / "out", "--time-limit=5s", status=2).stderr
    assert not (tmp_path / "out").exists()


def test_a_limit_too_short_for_this_machine_leaves_nothing_behind(dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(climb, "pace_of", lambda *_: 1e-6)
    with pytest.raises(shardline.UsageError, match="too short for any model here"):
        shardline.train(dataset, tmp_path, time_limit="10m")
    assert not list(tmp_path.iterdir())


def test_a_head_for_many_labels_knows_that_most_are_absent():
    random = np.random.default_rng(0)
    ids = random.integers(80, size=600)
    tokens = random.normal(size=(600, 5, 96)) + 3 * np.eye(96)[ids, None]
    truth = np.eye(80, dtype=np.int8)[ids]
    tokens = np.int16(tokens / TOKEN_STEP)
    head = attention.fit(tokens, truth, np.ones(80, np.float32), 2, [0])
    assert (head.logits(tokens) > 0)[truth == 0].mean() < 0.01


def test_a_rare_class_is_not_given_up():
    from shardline._training.features import listing, regression, table

    random = np.random.default_rng(0)
    ids = (np.arange(1000) % 50 == 0).astype(np.int32)
    rows = table.Table(listing.Labels(ids, np.arange(1001), 2, False), 8)
    rows.write(np.arange(1000), random.normal(size=(1000, 8)) + 0.7 * ids[:, None])
    rare = random.normal(size=(500, 8)) + 0.7

    def recall(class_weights):
        fit = regression.fit_head(rows, None, class_weights)
        return np.mean((rare @ fit.kernel + fit.bias).argmax(axis=1))

    assert recall(None) + 0.25 < recall(np.array([1, 8], np.float32))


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
def test_a_tiny_size_takes_small_with_no_download(tmp_path):
    source = class_folders(tmp_path / "in", {"a": 5, "b": 5}, (40, 40))
    assert shardline.run(source, tmp_path / "out", epochs=1, size=16)["model"] == "small"
    used = json.loads((tmp_path / "out/options.json").read_text())
    assert (used["weights"], used["select_by"]) == ("none", "accuracy")
    assert used["learning_rate"] == pytest.approx(0.005 * 0.5**0.5)
