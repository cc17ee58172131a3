"""Readers that we did not write, and both engines as tf.data."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds

import shardline
from support import class_folders, encode, picture, psnr, write

ENGINES = pytest.mark.parametrize("engine", ["native", "tf"])


def packed(root, **options):
    source = class_folders(root / "in", {"a": 30, "b": 22})
    write(source / "b/other.png", encode(picture(99), "PNG"))
    shardline.pack(source, root / "ds", split="train=1", format="png", **options)
    return shardline.open(root / "ds")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return packed(tmp_path_factory.mktemp("tf"), shards=2)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    dataset = packed(tmp_path_factory.mktemp("sparse"), shards=30)
    assert min(shard.records for shard in dataset.splits["train"].files) == 0
    return dataset


def test_tensorflow_gets_the_flowers_back_byte_for_byte(shared_data, tmp_path):
    flowers = shared_data / "flowers"
    classes = shardline.pack(flowers, tmp_path, keep_metadata=True)["classes"]
    names = []
    for record in tf.data.TFRecordDataset(list(map(str, tmp_path.glob("*.tfrecord")))):
        feature = tf.train.Example.FromString(record.numpy()).features.feature
        value = {k: (f.bytes_list.value or f.int64_list.value)[0] for k, f in feature.items()}
        name = value["image/filename"].decode()
        assert value["image/encoded"] == (flowers / name).read_bytes()
        assert classes[value["image/class/label"]] == name.split("/")[0]
        assert value["image/class/text"].decode() == name.split("/")[0]
        image = tf.io.decode_jpeg(value["image/encoded"], 3, dct_method="INTEGER_ACCURATE")
        assert image.shape == (value["image/height"], value["image/width"], 3)
        names.append(name)
    assert len(set(names)) == len(names) == 630


@pytest.mark.parametrize("name", ["dataset", "sparse"])
def test_tfds_opens_a_slice_as_supervised(name, request):
    dataset = request.getfixturevalue(name)
    builder = tfds.builder_from_directory(dataset.path)
    assert builder.info.features["image/class/label"].names == ["a", "b"]
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    pairs = builder.as_dataset(split="train[10:40]", as_supervised=True, read_config=in_order)
    for (image, label), record in zip(pairs, dataset.records("train", range(10, 40)), strict=True):
        assert [label] == record.labels
        assert np.array_equal(image, tf.io.decode_jpeg(record.encoded, 3))


def test_the_tfrecord_package_reads_through_our_indexes(dataset):
    # Its protocol buffers clash with TensorFlow's in one process.
    code = """
from tfrecord.reader import tfrecord_loader
for stem in ("train-00000-of-00002", "train-00001-of-00002"):
    for part in range(3):
        for example in tfrecord_loader(f"{stem}.tfrecord", f"index/{stem}.idx", shard=(part, 3)):
            print(bytes(example["image/filename"]).decode())
"""
    names = subprocess.check_output([sys.executable, "-c", code], cwd=dataset.path, text=True)
    assert names.split() == [record.filename for record in dataset.records("train", range(53))]


@pytest.mark.parametrize("hosts", [1, 2, 3, 7])
@ENGINES
def test_each_epoch_holds_each_record_once(dataset, engine, hosts):
    steps = dataset.steps("train", 4, hosts)
    shares = []
    for host in range(hosts):
        batches = dataset.tf_batches("train", 4, 8, engine=engine, epochs=2, host=host, hosts=hosts)
        shares.append(np.reshape([batch.ids for batch in batches], (2, steps * 4)))
    first, second = (ids[ids >= 0].tolist() for ids in np.hstack(shares))
    assert sorted(first) == sorted(second) == list(range(53))
    assert first != second


def test_the_tf_engine_resumes_whatever_the_global_seed(sparse):
    def load(start_step):
        tf.random.set_seed(start_step)
        batches = sparse.tf_batches("train", 5, 8, engine="tf", epochs=2, start_step=start_step)
        return [(b.ids.numpy().tolist(), b.images.numpy().tobytes()) for b in batches]

    whole = load(0)
    assert sorted(i for ids, _ in whole[:11] for i in ids if i >= 0) == list(range(53))
    for step in (7, 11):
        assert load(step) == whole[step:]


def test_a_host_with_no_records_gets_padding(sparse):
    for training in (True, False):
        batches = sparse.tf_batches(
            "train", 2, 8, engine="tf", host=59, hosts=60, training=training
        )
        assert [batch.mask.numpy().tolist() for batch in batches] == [[False, False]]


@pytest.mark.parametrize("eval_crop", ["center", "full"])
def test_the_engines_agree_in_evaluation(sparse, eval_crop):
    options = {"training": False, "eval_crop": eval_crop, "host": 1, "hosts": 2}
    ours = sparse.batches("train", 8, 24, pad=True, **options)
    for a, b in zip(ours, sparse.tf_batches("train", 8, 24, engine="tf", **options), strict=True):
        assert np.array_equal([a.ids, a.labels, a.mask], [b.ids, b.labels, b.mask])
        assert psnr(a.images, b.images) > 40


@ENGINES
def test_each_pass_is_a_new_epoch_with_a_short_last_batch(dataset, engine):
    batches = dataset.tf_dataset("train", 16, 8, engine=engine)
    assert len(batches) == 4
    first, second = ([labels.numpy().tolist() for _, labels in batches] for _ in range(2))
    assert [len(labels) for labels in first] == [16, 16, 16, 5]
    assert first != second
    assert np.concatenate(first).sum() == np.concatenate(second).sum() == 23

    padded = dataset.tf_dataset("train", 16, 8, engine=engine, pad=True)
    assert padded.element_spec[0].shape == (16, 8, 8, 3)
    assert sum(weights.numpy().sum() for _, _, weights in padded) == 53


@ENGINES
def test_each_pass_and_each_call_goes_on_to_the_next_epoch(dataset, engine):
    def load(**options):
        return fresh.tf_batches("train", 53, 4, engine=engine, **options)

    def orders(batches):
        return [batch.ids.numpy().tolist() for batch in batches]

    fresh = shardline.open(dataset.path)
    pinned, moving = load(epoch=0, epochs=3), load()
    assert orders(pinned) == orders(moving) + orders(moving) + orders(load()) == orders(pinned)
    assert len(set(map(tuple, orders(pinned)))) == 3


@ENGINES
def test_keras_hosts_take_equal_steps_when_one_runs_out(dataset, engine):
    def load(host, **options):
        pairs = dataset.tf_dataset(
            "train", 13, 4, engine=engine, host=host, hosts=2, epoch=0, epochs=2, **options
        )
        return [images.numpy().tobytes() for images, _ in pairs]

    first, second = load(0), load(1)
    assert [len(images) // 48 for images in first] == [13, 13, 1] * 2
    assert [len(images) // 48 for images in second] == [13, 7, 6] * 2
    assert load(1, start_step=2) == second[2:]


@ENGINES
def test_a_users_keras_model_fits_and_evaluates(dataset, engine):
    layers = [keras.layers.Rescaling(1 / 255), keras.layers.Flatten(), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((8, 8, 3)), *layers])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(True), metrics=["accuracy"])
    held = dataset.tf_dataset("train", 16, 8, engine=engine, training=False)
    train = dataset.tf_dataset("train", 16, 8, engine=engine)
    model.fit(train, epochs=2, class_weight={0: 1, 1: 2}, validation_data=held, verbose=0)
    assert model.optimizer.iterations == 8

    right = np.concatenate([np.argmax(model(images), axis=1) == labels for images, labels in held])
    assert len(right) == 53
    assert model.evaluate(held, verbose=0)[1] == pytest.approx(right.mean())


def test_multi_label_data_in_every_reader(tmp_path):
    class_folders(tmp_path, {"x": 2})
    labels = write(tmp_path / "labels.csv", b"TRAIN,x/0000.jpg,sea,sky\nTRAIN,x/0001.jpg,sun\n")
    shardline.pack(labels, tmp_path / "ds")
    dataset = shardline.open(tmp_path / "ds")
    for engine in ("native", "tf"):
        _, hot = next(iter(dataset.tf_dataset("train", 2, 8, engine=engine)))
        assert sorted(hot.numpy().tolist()) == [[0, 0, 1], [1, 1, 0]]
    pairs = tfds.builder_from_directory(dataset.path).as_dataset(split="train", as_supervised=True)
    assert sorted(ids.numpy().tolist() for _, ids in pairs) == [[0, 1], [2]]


def test_the_tf_engine_fails_on_a_shard_cut_between_records(tmp_path):
    dataset = packed(tmp_path)
    with (tmp_path / "ds/train-00000-of-00001.tfrecord").open("r+b") as shard:
        shard.truncate(int((tmp_path / "ds/index/train-00000-of-00001.idx").read_text().split()[6]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="tfrecord is cut short"):
        list(dataset.tf_dataset("train", 4, 8, engine="tf", training=False))


def test_shardline_may_load_before_tensorflow_and_be_left_running(dataset):
    # In this process TensorFlow came first.
    code = f"""
import shardline
ds = shardline.open({dataset.path!r})
running = ds.batches(epochs=None, size=8)
import keras
model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)])
model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(True))
batches = ds.tf_dataset("train", 16, 8)
model.fit(batches, class_weight={{0: 1, 1: 2}}, verbose=0)
model.evaluate(batches, verbose=0)
unfinished = iter(ds.tf_dataset("train", 1, 8, epochs=None))
next(unfinished)
print(int(model.optimizer.iterations))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True, timeout=300) == "4\n"
