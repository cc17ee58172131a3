"""A table of features as the training loop's input."""

from typing import Any

import tensorflow as tf

from shardline.loading import Batch
from shardline.training.features.table import Table
from shardline.training.hardware import Hardware

_WINDOW_BYTES = 64 << 20


def training_batches(
    table: Table, batch_size: int, seed: int, start_step: int, hardware: Hardware
) -> Any:
    """An endless iterator. Records are stored in random order, and shuffled within windows."""
    epoch, step = divmod(start_step, -(-table.count // batch_size))
    window = batch_size * max(_WINDOW_BYTES // (4 * table.width * batch_size), 1)
    labels = tf.RaggedTensor.from_row_splits(table.labels.ids, table.labels.starts)
    classes = table.labels.classes

    def one_epoch(number: tf.Tensor) -> tf.data.Dataset:
        def shuffled(ids: tf.Tensor, rows: tf.Tensor) -> tf.data.Dataset:
            key = tf.stack([tf.constant(seed % 2**63, tf.int64), number * table.count + ids[0]])
            order = tf.argsort(tf.random.stateless_uniform(tf.shape(ids), key))
            mixed = tf.gather(ids, order), tf.io.decode_raw(tf.gather(rows, order), tf.float32)
            return tf.data.Dataset.from_tensors(mixed).rebatch(batch_size)

        rows = tf.data.FixedLengthRecordDataset(table.path, 4 * table.width)
        return rows.enumerate().batch(window).flat_map(shuffled)

    def padded(ids: tf.Tensor, features: tf.Tensor) -> Batch:
        short = batch_size - tf.size(ids)
        ids = tf.ensure_shape(tf.pad(ids, [[0, short]], constant_values=-1), [batch_size])
        features = tf.reshape(tf.pad(features, [[0, short], [0, 0]]), [batch_size, table.width])
        own = tf.gather(labels, tf.maximum(ids, 0))
        if table.labels.multi_label:
            hot = tf.math.bincount(own, minlength=classes, axis=-1, binary_output=True)
            return Batch(features, tf.reshape(hot, [batch_size, classes]), ids >= 0, ids)
        return Batch(features, tf.reshape(own.values, [batch_size]), ids >= 0, ids)

    def for_host(context: Any) -> tf.data.Dataset:
        batches = tf.data.Dataset.counter(epoch).flat_map(one_epoch).skip(step).map(padded)
        return batches.rebatch(context.get_per_replica_batch_size(batch_size), drop_remainder=True)

    return iter(hardware.strategy.distribute_datasets_from_function(for_host))
