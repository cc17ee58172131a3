"""Every reader is pinned to the dataset that it opened."""

import multiprocessing
import pickle

import pytest
import tensorflow as tf

import shardline
from support import class_folders, cli, write
from trainer import SMOOTH, colour_dataset, run

REPLACED = "ds was replaced while it was in use"


class Place:
    """A dataset of classes a and b, which `replace` packs again."""

    def __init__(self, source, path):
        self.source, self.path = source, str(path)
        self.replace("a\nb")

    def replace(self, classes="b\na", shards=2):
        """By default only the labels change: the shards keep their names and sizes."""
        names = write(self.source.with_name("classes.txt"), classes.encode())
        options = {"split": "train=1", "overwrite": True, "progress": False}
        shardline.pack(self.source, self.path, classes=names, shards=shards, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("replaced") / "in", {"a": 12, "b": 12})


@pytest.fixture
def on_disk(source, tmp_path):
    return Place(source, tmp_path / "ds")


@pytest.fixture
def in_bucket(source, strict_gcs):
    return Place(source, strict_gcs / "ds")


@pytest.fixture(params=["disk", "strict_gcs", "fake_gcs"])
def place(request, source, tmp_path):
    root = tmp_path if request.param == "disk" else request.getfixturevalue(request.param)
    return Place(source, root / "ds")


def labels_of(dataset):
    return [record.labels[0] for record in dataset.records("train", range(24))]


def read_on(batches, labels, most=500):
    for _ in range(most):
        batch = next(batches)
        assert [labels[i] for i in batch.ids] == list(batch.labels)


def test_a_running_loader_gives_no_new_record_and_says_why(place):
    dataset = shardline.open(place.path)
    labels, batches = labels_of(dataset), dataset.batches("train", 4, 8, epochs=None)
    read_on(batches, labels, 20)
    place.replace()
    assert shardline.open(place.path).splits["train"].files == dataset.splits["train"].files
    with pytest.raises(shardline.ShardlineError, match=REPLACED):
        read_on(batches, labels)


@pytest.mark.parametrize("shards", [2, 3], ids=["same files", "other files"])
def test_later_readers_and_pickles_are_pinned(place, shards):
    dataset = shardline.open(place.path)
    pickled = pickle.dumps(dataset)
    place.replace(shards=shards)
    for copy in (dataset, pickle.loads(pickled)):
        assert copy.classes == ["a", "b"]
        with pytest.raises(shardline.ShardlineError, match=REPLACED):
            copy.records("train", [0])
        with pytest.raises(shardline.ShardlineError, match=REPLACED):
            next(copy.batches("train", 4, 8))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_loader_is_pinned(on_disk):
    batches = shardline.open(on_disk.path).batches("train", 4, 8)
    next(batches)
    on_disk.replace()

    def go_on():
        with pytest.raises(shardline.ShardlineError, match=REPLACED):
            next(batches)

    child = multiprocessing.get_context("fork").Process(target=go_on)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_an_identical_dataset_is_as_good(place):
    dataset = shardline.open(place.path)
    labels, pickled = labels_of(dataset), pickle.dumps(dataset)
    place.replace()
    place.replace("a\nb")
    assert labels_of(dataset) == labels
    read_on(pickle.loads(pickled).batches("train", 4, 8, epochs=None), labels, 20)


def test_the_check_does_not_grow_with_the_shards(source, strict_gcs):
    place = Place(source, strict_gcs / "ds")
    place.replace(shards=20)
    dataset = shardline.open(place.path)
    strict_gcs.server.requests.clear()
    list(dataset.batches("train", 4, 8))
    others = [r for r in strict_gcs.server.requests if not r.path.endswith((".idx", ".tfrecord"))]
    assert [request.headers["range"] for request in others] == ["bytes=0-0"]


@pytest.mark.parametrize("command", ["verify", "extract", "audit", "reuse"])
@pytest.mark.parametrize("moment", [".idx", ".tfrecord"])
def test_commands_notice_a_replacement_after_they_open(
    in_bucket, strict_gcs, tmp_path, command, moment
):
    old = dict(strict_gcs.blobs)
    in_bucket.replace()
    new = dict(strict_gcs.blobs)
    strict_gcs.blobs.update(old)

    def replace(request):
        if request.path.endswith((moment, ".tfrecord")):
            strict_gcs.blobs.update(new)

    strict_gcs.server.choose_fault = replace
    path, out = in_bucket.path, tmp_path / "out"
    arguments = {
        "verify": ["verify", path],
        "audit": ["audit", path],
        "extract": ["inspect", path, "--extract", out],
        "reuse": ["pack", in_bucket.source, out, "--reuse", path],
    }
    assert REPLACED in cli(*arguments[command], status=1).stderr
    assert not [*out.rglob("*.jpg"), *out.glob("manifest.json")]


@pytest.mark.parametrize(("engine", "shards"), [("native", 2), ("tf", 2), ("tf", 3)])
def test_both_engines_are_pinned_in_tf_data(on_disk, engine, shards):
    dataset = shardline.open(on_disk.path)
    labels = labels_of(dataset)
    batches = iter(dataset.tf_batches("train", 4, 8, engine=engine, epochs=None))
    read_on(batches, labels, 20)
    on_disk.replace(shards=shards)
    with pytest.raises(tf.errors.OpError, match=REPLACED):
        read_on(batches, labels)
    with pytest.raises(tf.errors.OpError, match=REPLACED):
        next(iter(dataset.tf_dataset("train", 4, 8, engine=engine)))


def test_training_ends_when_its_dataset_is_packed_again(tmp_path, monkeypatch):
    dataset = colour_dataset(tmp_path, train=8, validation=2)
    names = write(tmp_path / "names", b"red\nblue\ngreen\n")
    start_loader = shardline.Dataset._batches

    def repack_before_validation(self, request):
        if request.split == "validation" and shardline.open(dataset).classes[0] == "blue":
            cli(
                "pack",
                tmp_path / "images",
                dataset,
                "--shards=1",
                "--overwrite",
                "--classes",
                names,
            )
        return start_loader(self, request)

    monkeypatch.setattr(shardline.Dataset, "_batches", repack_before_validation)
    with pytest.raises(shardline.ShardlineError, match="dataset was replaced while it was in use"):
        run("train", dataset, tmp_path / "out", *SMOOTH, "--epochs=3", "--batch-size=8")
    assert not (tmp_path / "out/model").exists()
