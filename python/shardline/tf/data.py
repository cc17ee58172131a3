"""Either loader engine as a `tf.data.Dataset`."""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from shardline.loading import Batch, Batches, Request
from shardline.tf import engine as tf_engine
from shardline.tf import generator as tf_generator

if TYPE_CHECKING:
    from shardline.dataset import Dataset


def for_loop(dataset: "Dataset", request: Request, engine: str) -> tf.data.Dataset:
    if engine == "native":
        signature = _signature(dataset, request, request.batch_size)
        batches = tf_generator.dataset(lambda: dataset._batches(request), tuple, signature)
    else:
        batches = tf_engine.Pipeline(dataset, request).batches()
    return _finish(batches, request.steps)


def for_keras(dataset: "Dataset", request: Request, engine: str, pad: bool) -> tf.data.Dataset:
    make = _native_for_keras if engine == "native" else _stock_for_keras
    steps = request.steps if pad else _steps_with_records(request)
    return _finish(make(dataset, request, pad), steps)


def _stock_for_keras(dataset: "Dataset", request: Request, pad: bool) -> tf.data.Dataset:
    pipeline = tf_engine.Pipeline(dataset, request)
    batches = tf_engine.new_epoch_each_pass(request.seed).flat_map(pipeline.batches)
    if pad:
        return batches.map(_weighted)
    return batches.filter(lambda batch: batch.mask[0]).map(_without_padding)


def _native_for_keras(dataset: "Dataset", request: Request, pad: bool) -> tf.data.Dataset:
    passes = itertools.count()

    def start() -> Batches:
        return dataset._batches(_later(request, next(passes)))

    def convert(batch: Batch) -> tf_generator.Arrays:
        if pad:
            return batch.images, batch.labels, batch.mask.astype(np.float32)
        count = np.count_nonzero(batch.mask)
        return batch.images[:count], batch.labels[:count]

    images, labels, mask, _ = _signature(dataset, request, request.batch_size if pad else None)
    weights = [tf.TensorSpec(mask.shape, tf.float32)] if pad else []
    return tf_generator.dataset(start, convert, (images, labels, *weights))


def _signature(dataset: "Dataset", request: Request, count: int | None) -> Batch:
    return Batch(
        tf.TensorSpec([count, *request.size, 3], tf.uint8),
        tf.TensorSpec([count, len(dataset.classes)] if dataset.multi_label else [count], tf.int32),
        tf.TensorSpec([count], tf.bool),
        tf.TensorSpec([count], tf.int64),
    )


def _later(request: Request, passes: int) -> Request:
    """The same span of steps, after `passes` passes have used up their epochs."""
    return replace(request, epoch=request.epoch + passes * (request.epochs or 1))


def _steps_with_records(request: Request) -> int | None:
    """On a host with fewer records than others, an epoch's last step may be all padding."""
    if request.epochs is None:
        return None
    filled = request.filled_steps_per_epoch
    epoch, step = divmod(request.start_step, request.steps_per_epoch)
    return max(0, (request.epochs - epoch) * filled - min(step, filled))


def _weighted(batch: Batch) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    return batch.images, batch.labels, tf.cast(batch.mask, tf.float32)


def _without_padding(batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
    count = tf.math.count_nonzero(batch.mask)
    return batch.images[:count], batch.labels[:count]


def _finish(batches: tf.data.Dataset, steps: int | None) -> tf.data.Dataset:
    length = tf.data.INFINITE_CARDINALITY if steps is None else steps
    options = tf.data.Options()
    # `host` and `hosts` have divided the records already.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    options.deterministic = True
    known = batches.apply(tf.data.experimental.assert_cardinality(length))
    return known.prefetch(2).with_options(options)
