"""Features that are computed once: their store, the head that is fitted to them, and `embed`."""

import csv
import json
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from sklearn.linear_model import LogisticRegression

import shardline
from shardline._base.errors import UsageError
from shardline._storage.folders import open_folder
from shardline._training.backends.tensorflow import hardware
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.features import extraction, regression, store
from shardline._training.features.inputs import training_batches
from shardline._training.features.listing import Labels
from shardline._training.features.table import Table
from support import write
from trainer import (
    COLOURS,
    Child,
    colour_dataset,
    exported_weights,
    pack,
    run,
    smooth,
    tinted,
    two_workers,
)

MODEL = {"model": "test_train_features:pretrained", "size": 8}


@shardline.pretrained
def pretrained(num_classes, size):
    return smooth(num_classes, size)


@shardline.pretrained
def rescaled(num_classes, size):
    """The same weights in other code."""
    network = smooth(num_classes, size)
    network.layers[0].offset = 0
    return network


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=11, validation=3)


def table_of(features, labels, classes):
    multi_label = labels.ndim == 2
    ids = np.nonzero(labels)[1] if multi_label else labels
    lengths = labels.sum(axis=1) if multi_label else np.ones(len(labels), int)
    table = Table(Labels(ids, np.r_[0, lengths.cumsum()], classes, multi_label), features.shape[1])
    table.write(np.arange(len(labels)), features)
    return table


def correlated(count, classes, width=48):
    """Features of very different scales, of which a few directions hold most of the variance."""
    random = np.random.default_rng(0)
    labels = random.integers(0, classes, count)
    hidden = 0.45 * random.normal(size=(classes, width))[labels] + random.normal(
        size=(count, width)
    )
    mixing = random.normal(size=(width, width)) / np.arange(1, width + 1)[:, None] ** 0.5
    return (hidden @ mixing + 3) * random.lognormal(0, 0.5, width), labels


@pytest.mark.parametrize("validated", [True, False])
def test_the_head_is_as_good_as_scikit_learns_best(validated):
    features, labels = correlated(9000, classes=20)
    train, validation, test = slice(3000), slice(3000, 4000), slice(4000, None)
    fit = regression.fit_head(
        table_of(features[train], labels[train], 20),
        table_of(features[validation], labels[validation], 20) if validated else None,
    )
    ours = ((features[test] @ fit.kernel + fit.bias).argmax(axis=1) == labels[test]).mean()
    standard = (features - features[train].mean(axis=0)) / features[train].std(axis=0)
    theirs = max(
        LogisticRegression(C=c, max_iter=1000)
        .fit(standard[train], labels[train])
        .score(standard[test], labels[test])
        for c in (0.01, 0.1, 1, 10)
    )
    assert 0.5 < theirs < 0.95
    assert ours > theirs - 0.01


def test_a_multi_label_head_finds_each_label():
    random = np.random.default_rng(0)
    labels = random.random((3000, 4)) < [0.5, 0.2, 0.05, 0]
    features = labels @ random.normal(size=(4, 16)) + 0.3 * random.normal(size=(3000, 16))
    fit = regression.fit_head(table_of(features[:2000], labels[:2000], 4), None)
    assert ((features[2000:] @ fit.kernel + fit.bias > 0) == labels[2000:]).mean() > 0.995


def test_embed_writes_what_the_head_sees(dataset, tmp_path):
    result = shardline.embed(dataset, tmp_path / "embedded", **MODEL)
    assert (result["images"], result["computed"]) == ({"train": 33, "validation": 9}, 42)
    features = np.load(tmp_path / "embedded/train.npy")
    with (tmp_path / "embedded/train.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    opened = shardline.open(dataset)
    assert [row["path"] for row in rows] == [r.filename for r in opened.records("train", range(33))]
    assert all(f"/{row['label']}/" in row["path"] for row in rows)

    shardline.train(
        dataset, tmp_path / "out", **MODEL, head_only=True, features=tmp_path / "embedded"
    )
    assert not (tmp_path / "out/features").exists()
    *_, kernel, bias = exported_weights(tmp_path / "out")
    images = next(opened.batches("train", 33, 8, training=False, eval_crop="full")).images
    logits = shardline.load(tmp_path / "out")(images)
    np.testing.assert_allclose(features @ kernel + bias, logits, atol=1e-3)

    with pytest.raises(UsageError, match="no features to write"):
        shardline.embed(dataset, tmp_path / "random", model="small")


def test_training_reuses_what_was_embedded_before_it_had_labels(dataset, tmp_path):
    pile, folder = tmp_path / "pile", tmp_path / "pile/embedded"
    for i, photo in enumerate(sorted((dataset.parent / "images").rglob("*.jpg"))):
        write(pile / ("test", "", "unlabelled/a")[i % 3] / f"{i}.jpg", photo.read_bytes())
    assert shardline.embed(pile, folder, **MODEL)["images"] == {"train": 42}
    with (folder / "train.csv").open(newline="") as file:
        assert {((pile / r["path"]).exists(), r["label"]) for r in csv.DictReader(file)} == {
            (True, "")
        }
    write(pile / "new.jpg", tinted(99, COLOURS["red"]))
    assert shardline.embed(pile, folder, **MODEL)["computed"] == 1
    assert shardline.embed(dataset, folder, **MODEL)["computed"] == 0


def test_only_what_the_store_lacks_is_computed(dataset, tmp_path, fake_gcs, monkeypatch, capsys):
    def embed(folder, source=dataset, **changes):
        return shardline.embed(source, folder, **MODEL | changes, batch_size=8)["computed"]

    def failing(*arguments):
        batches = answers(*arguments)
        yield from (next(batches), next(batches))
        raise KeyboardInterrupt

    answers = Evaluator.answers
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Evaluator, "answers", failing)
        patch.setattr(store, "_PART_SECONDS", 0)
        embed(tmp_path)
    assert embed(tmp_path) == 42 - 16
    assert embed(tmp_path) == 0
    whole = np.load(tmp_path / "train.npy")

    min(tmp_path.glob("*/*.npz"), key=lambda part: part.stat().st_size).write_bytes(b"PK")
    assert embed(tmp_path) == 8
    assert "is damaged" in capsys.readouterr().err
    np.testing.assert_allclose(np.load(tmp_path / "train.npy"), whole, atol=1e-6)

    for changes in ({"size": 9}, {"eval_crop": "center"}, {"model": rescaled}):
        assert embed(tmp_path, **changes) == 42
    assert [embed(fake_gcs / "features") for _ in range(2)] == [42, 0]

    # Copies of a known image, in another dataset.
    for name in ("a/1.jpg", "a/2.jpg", "b/3.jpg"):
        write(tmp_path / "more" / name, tinted([0, 0, 0], COLOURS["blue"]))
    assert embed(tmp_path, pack(tmp_path / "more", tmp_path / "ds", "--split=train=1")) == 0
    copies = np.load(tmp_path / "train.npy")
    assert (copies == copies[0]).all()
    assert np.isclose(whole, copies[0], atol=1e-6).all(axis=1).sum() == 1


def test_two_runs_write_to_one_store_at_once(tmp_path, monkeypatch):
    first, second = (store.Store(open_folder(str(tmp_path)), 8, [], np.ones(2)) for _ in range(2))
    for number, each in enumerate((first, second)):
        each.add(np.array([number], np.uint64), np.full((1, 2), number))
    save = np.savez

    def save_as_the_other_does(file, **arrays):
        monkeypatch.undo()
        save(file, **arrays)
        second.flush()

    monkeypatch.setattr(np, "savez", save_as_the_other_does)
    first.flush()
    found = {}
    first.read(lambda hashes, features: found.update({int(hashes[0]): features.tolist()}))
    assert found == {0: [[0, 0]], 1: [[1, 1]]}


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_frozen_backbone_trains_on_features_as_on_images(dataset, tmp_path, multi_label):
    if multi_label:
        rows = [f"{p},{p.parent.name};all" for p in (dataset.parent / "images").glob("train/*/*")]
        labels = write(tmp_path / "labels.csv", "\n".join(["path,labels", *rows]).encode())
        dataset = pack(labels, tmp_path / "ds", "--split=train=1", "--label-separator=;")
        assert shardline.open(dataset).multi_label
    # One batch holds every record, so their order does not matter.
    flags = {"freeze_backbone": True, "epochs": 3, "batch_size": 40, "learning_rate": 0.1}
    flags |= {"model": "trainer:smooth", "size": 8, "augment": "none", "optimizer": "sgd"}
    cached = shardline.train(dataset, tmp_path / "cached", **flags)
    plain = shardline.train(dataset, tmp_path / "plain", **flags, train_size=8)
    assert [(tmp_path / name / "features").exists() for name in ("cached", "plain")] == [
        True,
        False,
    ]
    for ours, expected in zip(cached["history"], plain["history"], strict=True):
        assert ours == pytest.approx(expected, abs=1e-5)
    for ours, expected in zip(
        *(exported_weights(tmp_path / n) for n in ("cached", "plain")), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


def test_training_on_features_resumes_in_the_middle_of_an_epoch():
    table = table_of(np.arange(20.0).reshape(10, 2), np.arange(10) % 3, 3)
    devices = hardware.Hardware(tf.distribute.get_strategy(), "CPU")

    def batches(start, count):
        iterator = training_batches(table, 4, 0, start, devices)
        return [[field.numpy().tolist() for field in next(iterator)] for _ in range(count)]

    unbroken = batches(0, 7)
    assert batches(4, 3) == unbroken[4:]
    first, second = ([i for batch in unbroken[n : n + 3] for i in batch[3]] for n in (0, 3))
    assert first != second
    assert sorted(first) == sorted(second) == [-1, -1, *range(10)]
    features, labels, _, ids = unbroken[0]
    assert (features, labels) == ([[2 * i, 2 * i + 1] for i in ids], [i % 3 for i in ids])


def test_two_workers_share_the_features_and_start_from_one_head(dataset, tmp_path):
    flags = (
        "--model",
        MODEL["model"],
        "--size",
        8,
        "--batch-size",
        8,
        "--epochs",
        1,
        "--keep-head",
    )
    alone = run("train", dataset, tmp_path / "alone", *flags)
    workers = [
        Child(run, "train", dataset, tmp_path / "out", *flags, environment=environment)
        for environment in two_workers()
    ]
    chiefs, others = (worker.result() for worker in workers)
    assert not others
    assert chiefs["head"] == pytest.approx(alone["head"], abs=1e-3)
    assert chiefs["history"][0] == pytest.approx(alone["history"][0], abs=1e-3)
    used = json.loads((tmp_path / "out/options.json").read_text())
    assert (used["weights"], used["layer_decay"], used["clip_norm"]) == ("pretrained", 0.8, 1)


def test_copies_are_computed_once_and_read_in_linear_memory(tmp_path):
    files = [tinted(i, COLOURS["red"], size=(8, 8)) for i in range(2)]
    rows = [{"bytes": files[i == 7], "label": "ab"[i == 7]} for i in range(2000)]
    shardline.pack(rows, tmp_path / "ds", split="train=1", progress=False)
    dataset, asked = shardline.open(tmp_path / "ds"), []
    cache = store.Store(open_folder(str(tmp_path / "cache")), [], [], np.zeros(768))

    def compute(split, records):
        asked.extend(records)
        labels = [record.labels[0] for record in dataset.records(split, records)]
        yield [np.tile(np.float32(labels)[:, None], 768), labels, records]

    alone = SimpleNamespace(is_chief=True, broadcast=lambda value: value)

    def extracted():
        return extraction.extract(dataset, {"train": 2000}, cache, compute, alone)

    features, labels = extracted().tables["train"].read(0, 2000)
    assert (len(asked), features[:, 5].tolist()) == (2, labels.tolist())
    hashes, _ = extraction.hashes_and_labels(dataset, "train", 2000)
    cache.add(hashes, features)  # As release 0.2.0 kept them.
    cache.flush()
    tracemalloc.start()
    assert extracted().computed == 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * features.nbytes
