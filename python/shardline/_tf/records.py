"""A dataset's files through TensorFlow's own file system, for a Pod's bare servers.

A graph cannot catch an error or ask for a file's version. So a read is first tried with its errors
ignored, and the manifest is compared by content.
"""

from typing import Any

import tensorflow as tf

from shardline._packed import Packed

_MANIFEST_READS = 2  # One that differs may have been damaged on the way.
_OUTAGE_RETRY_SECONDS = 1
_RETRIES_PER_WARNING = 60


class Files:
    def __init__(self, dataset: Packed) -> None:
        self._folder = dataset.path
        self._confirmation = _confirmation(dataset)

    def confirmed(self, elements: tf.data.Dataset) -> tf.data.Dataset:
        """Passes on each element only if the dataset has not been replaced once it is read."""
        return elements.flat_map(lambda *parts: self._confirmation.map(lambda _: parts))

    def read_run(self, stem: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
        """`count` serialised records of a shard from record `first`. They need confirming."""
        path = tf.strings.join([self._folder, "/", stem, ".tfrecord"])

        def indexed_offset() -> tf.Tensor:
            index = tf.io.read_file(tf.strings.join([self._folder, "/index/", stem, ".idx"]))
            return tf.strings.to_number(tf.strings.split(index)[2 * first], tf.int64)

        def from_first(_: tf.Tensor) -> tf.data.Dataset:
            offset = tf.cond(first > 0, indexed_offset, lambda: tf.constant(0, tf.int64))
            variant = tf.raw_ops.TFRecordDatasetV2(
                filenames=[path], compression_type="", buffer_size=1 << 20, byte_offsets=[offset]
            )
            return tf.data.experimental.from_variant(variant, tf.TensorSpec([], tf.string))

        # The range bounds the errors, as a file that cannot be opened gives them without end.
        bounded = tf.data.Dataset.zip(
            tf.data.Dataset.range(count), tf.data.Dataset.from_tensors(path).flat_map(from_first)
        )
        once = bounded.ignore_errors().map(lambda _, record: record)
        # TensorFlow takes a file that is cut between two records for a whole one.
        cut = tf.strings.join([path, " is cut short; `shardline verify` gives the offset"])
        again = self._confirmation.flat_map(from_first).concatenate(_failure(cut))
        # After k records of the first try, the second's record n is at position k + n.
        both = once.enumerate().concatenate(again.enumerate()).enumerate()
        fresh = both.filter(lambda position, numbered: 2 * numbered[0] >= position)
        return fresh.map(lambda _, numbered: numbered[1]).take(count)


def sleeping(elements: tf.data.Dataset, seconds: float) -> tf.data.Dataset:
    """Scalars, each after a wait that ends when the iterator is dropped."""
    variant = tf.raw_ops.SleepDataset(
        input_dataset=tf.data.experimental.to_variant(elements),
        sleep_microseconds=round(seconds * 1e6),
        output_types=[elements.element_spec.dtype],
        output_shapes=[[]],
    )
    return tf.data.experimental.from_variant(variant, elements.element_spec)


def _confirmation(dataset: Packed) -> tf.data.Dataset:
    """One element if the manifest is still the one that was opened, and otherwise an error."""
    path = f"{dataset.path}/manifest.json"
    opened = _digest(dataset._native.manifest)
    tries = tf.data.Dataset.from_tensors(path).repeat(_MANIFEST_READS)
    digests = tries.map(lambda path: _digest(tf.io.read_file(path))).ignore_errors()
    if "://" in path and dataset.outage:
        waited = tf.data.Dataset.from_tensors(path).flat_map(
            lambda path: _after_outage(path, dataset.outage)
        )
        digests = digests.concatenate(waited)
    replaced = f"{dataset.path} was replaced while it was in use"
    unreadable = _failure(f"{replaced}, or is unavailable: its manifest.json cannot be read")
    other = _failure(f"{replaced}: its manifest.json is not the one that was opened")
    found = digests.concatenate(unreadable).take(_MANIFEST_READS)
    return found.filter(lambda digest: digest == opened).concatenate(other).take(1)


def _after_outage(path: tf.Tensor, seconds: float) -> tf.data.Dataset:
    """The file's digest, if it can be read within that time."""
    deadline = tf.timestamp() + seconds

    def attempt(number: tf.Tensor) -> tf.Tensor:
        tf.cond(
            number % _RETRIES_PER_WARNING == 0,
            lambda: tf.print("warning: storage is unavailable: cannot read", path, "- retrying"),
            tf.no_op,
        )
        digest = _digest(tf.io.read_file(path))
        with tf.control_dependencies([digest]):
            tf.print("Storage is available again")
        return digest

    attempts = sleeping(tf.data.Dataset.counter(), _OUTAGE_RETRY_SECONDS)
    in_time = attempts.take_while(lambda _: tf.timestamp() < deadline)
    return in_time.map(attempt).ignore_errors().take(1)


def _digest(text: Any) -> tf.Tensor:
    return tf.strings.as_string(tf.strings.to_hash_bucket_fast(text, 2**63 - 1))


def _failure(message: Any) -> tf.data.Dataset:
    """An error in place of a string."""

    def fail(message: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[message])]):
            return tf.identity(message)

    return tf.data.Dataset.from_tensors(message).map(fail)
