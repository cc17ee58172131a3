"""Either loader engine as a `tf.data.Dataset`."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from shardline._packed import Packed
from shardline._tf import engine as tf_engine
from shardline._tf import generator as tf_generator
from shardline.loading import Batch, Batches, EpochCounter, LoadOptions


def for_loop(
    dataset: Packed, request: LoadOptions, counter: EpochCounter | None, engine: str
) -> tf.data.Dataset:
    if engine == "tf":
        return _finish(tf_engine.Pipeline(dataset, request).passes(counter), request.steps)
    return _finish(
        _native(dataset, request, counter, tuple, _signature(dataset, request)), request.steps
    )


def for_keras(
    dataset: Packed, request: LoadOptions, counter: EpochCounter | None, engine: str
) -> tf.data.Dataset:
    parts = 3 if request.pad else 2  # The third is each image's weight.
    if engine == "tf":
        batches = tf_engine.Pipeline(dataset, request).passes(counter)
        weighted = batches.map(lambda b: (b.images, b.labels, tf.cast(b.mask, tf.float32))[:parts])
        return _finish(weighted, request.steps)

    def convert(batch: Batch) -> tf_generator.Arrays:
        return (batch.images, batch.labels, batch.mask.astype(np.float32))[:parts]

    images, labels, mask, _ = _signature(dataset, request)
    signature = (images, labels, tf.TensorSpec(mask.shape, tf.float32))[:parts]
    return _finish(_native(dataset, request, counter, convert, signature), request.steps)


def _native(
    dataset: Packed,
    request: LoadOptions,
    counter: EpochCounter | None,
    convert: Callable[[Batch], tf_generator.Arrays],
    signature: tuple[tf.TensorSpec, ...],
) -> tf.data.Dataset:
    def start() -> Batches:
        return dataset._batches(counter.advance(request) if counter else request)

    return tf_generator.dataset(start, convert, signature)


def _signature(dataset: Packed, request: LoadOptions) -> Batch:
    count = request.batch_size if request.pad or request.drop_remainder else None
    return Batch(
        tf.TensorSpec([count, *request.size, 3], tf.uint8),
        tf.TensorSpec([count, len(dataset.classes)] if dataset.multi_label else [count], tf.int32),
        tf.TensorSpec([count], tf.bool),
        tf.TensorSpec([count], tf.int64),
    )


def _finish(batches: tf.data.Dataset, steps: int | None) -> tf.data.Dataset:
    length = tf.data.INFINITE_CARDINALITY if steps is None else steps
    options = tf.data.Options()
    # `host` and `hosts` have divided the records already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.deterministic = True
    known = batches.apply(tf.data.experimental.assert_cardinality(length))
    return known.prefetch(2).with_options(options)
