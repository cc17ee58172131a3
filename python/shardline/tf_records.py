"""A dataset's files through TensorFlow's own file system, with no native module."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from shardline.errors import ShardlineError, UsageError
from shardline.manifest import Split

if TYPE_CHECKING:
    from shardline.dataset import Dataset


def read_manifest(path: str) -> tuple[str, bytes]:
    """The folder's full path, and its manifest."""
    folder = path.rstrip("/") if "://" in path else str(Path(path).resolve())
    try:
        with tf.io.gfile.GFile(f"{folder}/manifest.json", "rb") as file:
            return folder, file.read()
    except tf.errors.NotFoundError as error:
        raise ShardlineError(
            f"{folder} is not a finished dataset: it has no manifest.json"
        ) from error


def read_run(folder: str, stem: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
    """`count` serialised records of a shard from record `first`, which it seeks to."""

    def indexed_offset() -> tf.Tensor:
        index = tf.io.read_file(tf.strings.join([folder, "/index/", stem, ".idx"]))
        return tf.strings.to_number(tf.strings.split(index)[2 * first], tf.int64)

    path = tf.strings.join([folder, "/", stem, ".tfrecord"])
    offset = tf.cond(first > 0, indexed_offset, lambda: tf.constant(0, tf.int64))
    variant = tf.raw_ops.TFRecordDatasetV2(
        filenames=[path], compression_type="", buffer_size=1 << 20, byte_offsets=[offset]
    )
    records = tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))

    # TensorFlow takes a file that is cut between two records for a whole one.
    def fail(_: tf.Tensor) -> tf.Tensor:
        message = tf.strings.join([path, " is cut short; `shardline verify` gives the offset"])
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[message])]):
            return tf.identity(path)

    return records.concatenate(tf.data.Dataset.from_tensors(path).map(fail)).take(count)


def fetch(
    dataset: "Dataset", split: Split, ids: list[int]
) -> Iterator[tuple[bytes, bytes, list[int]]]:
    """(encoded, filename, labels) of single records."""
    for number in ids:
        if not 0 <= number < split.records:
            raise UsageError(f"there is no record {number}; ids run from 0 to {split.records - 1}")
        shards = iter(split.files)
        place = number
        while place >= (shard := next(shards)).records:
            place -= shard.records
        run = read_run(dataset.path, shard.stem, tf.cast(place, tf.int64), tf.cast(1, tf.int64))
        features = tf.train.Example.FromString(run.get_single_element().numpy()).features.feature
        yield (
            features["image/encoded"].bytes_list.value[0],
            features["image/filename"].bytes_list.value[0],
            list(features["image/class/label"].int64_list.value),
        )
