"""Either loader engine as a `tf.data.Dataset`."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import tensorflow as tf

from shardline import tf_engine, tf_generator
from shardline.loading import Batch, Request

if TYPE_CHECKING:
    from shardline.dataset import Dataset


def for_loop(dataset: "Dataset", request: Request, engine: str) -> tf.data.Dataset:
    if engine == "native":
        batches = _native(dataset, request, lambda: request)
    else:
        batches = tf_engine.Pipeline(dataset, request).batches()
    return _finish(batches, request.steps)


def for_keras(dataset: "Dataset", request: Request, engine: str, pad: bool) -> tf.data.Dataset:
    if engine == "native":
        passes = itertools.count()
        batches = _native(dataset, request, lambda: _later(request, next(passes)))
    else:
        pipeline = tf_engine.Pipeline(dataset, request)
        batches = tf_engine.new_epoch_each_pass(request.seed).flat_map(pipeline.batches)
    if pad:
        return _finish(batches.map(_weighted), request.steps)
    trimmed = batches.filter(lambda batch: batch.mask[0]).map(_without_padding)
    return _finish(trimmed, _steps_with_records(request))


def _native(
    dataset: "Dataset", request: Request, next_request: Callable[[], Request]
) -> tf.data.Dataset:
    count = request.batch_size
    signature = Batch(
        tf.TensorSpec([count, *request.size, 3], tf.uint8),
        tf.TensorSpec([count, len(dataset.classes)] if dataset.multi_label else [count], tf.int32),
        tf.TensorSpec([count], tf.bool),
        tf.TensorSpec([count], tf.int64),
    )
    return tf_generator.dataset(lambda: dataset._batches(next_request()), signature)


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
