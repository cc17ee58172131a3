"""The loader in stock TensorFlow ops, which is all that a TPU Pod's hosts can run.

Each host takes an equal run of records from the shuffled shards. It reads them a group of shards
at a time, side by side through a shuffle buffer, so resuming rereads at most one group.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from shardline._base.errors import UsageError
from shardline._packed import Packed
from shardline._tf import images as tf_images
from shardline._tf import records as tf_records
from shardline.loading import LEAST_CROP_AREA, Batch, EpochCounter, LoadOptions

_GROUP_SHARDS = 8
_SHUFFLE_BYTES = 256 << 20
_CONFIRMED_BYTES = 32 << 20  # Records for each look at the manifest, unless that is large.
_DECODED_AT_ONCE = 256  # As many as a Pod's host has vCPUs. Each takes a turn in tf.data's pool.
_ORDER, _TURN, _MIX, _CROP, _FLIP = range(5)

Example = tuple[tf.Tensor, tf.Tensor]  # An image and its label.


class Pipeline:
    def __init__(self, dataset: Packed, request: LoadOptions) -> None:
        _require_supported(request)
        self._dataset = dataset
        self._request = request
        files = dataset.splits[request.split].files
        self._stems = [shard.stem for shard in files]
        stored = np.array([shard.records for shard in files], np.int64)
        self._first_ids = np.cumsum(stored) - stored
        self._lengths = np.clip(request.epoch_records - self._first_ids, 0, stored)
        steps = request.steps_per_epoch
        self._places = steps * request.batch_size if request.pad else request.records_before(steps)
        self._files = tf_records.Files(dataset)
        size = sum(shard.size for shard in files)
        self._buffer = max(1, _SHUFFLE_BYTES * request.records // size)
        chunk_bytes = max(_CONFIRMED_BYTES, 16 * len(dataset._native.manifest))
        self._chunk = max(1, chunk_bytes * request.records // size)

    def passes(self, counter: EpochCounter | None) -> tf.data.Dataset:
        if not counter:
            return self._batches(0)
        return _counted(counter.name, self._request.epochs or 1).flat_map(self._batches)

    def _batches(self, first_epoch: tf.Tensor | int) -> tf.data.Dataset:
        """With the epochs numbered from `first_epoch` past the request's."""
        request = self._request
        start_epoch, start_step = divmod(request.start_step, request.steps_per_epoch)
        passed = (
            start_step * request.batch_size if request.pad else request.records_before(start_step)
        )

        def groups_of(epoch: tf.Tensor) -> tf.data.Dataset:
            skip = tf.cast(epoch == start_epoch, tf.int64) * passed
            return self._groups(request.epoch + first_epoch + epoch, skip)

        last = 2**62 if request.epochs is None else request.epochs
        groups = tf.data.Dataset.range(start_epoch, last).flat_map(groups_of)
        # Being parallel, it opens the next two groups while it hands on one, across epochs too.
        chunks = groups.interleave(self._chunks, cycle_length=1, num_parallel_calls=1)
        # One map for all epochs, and of a fixed width: the tuner starts at 16 and is slow to widen.
        examples = (
            self._files.confirmed(chunks)
            .prefetch(1)
            .unbatch()
            .map(self._example, num_parallel_calls=request.threads or _DECODED_AT_ONCE)
        )
        if request.pad or request.drop_remainder:
            return examples.batch(request.batch_size, drop_remainder=True)
        sizes = np.diff([request.records_before(n) for n in range(request.steps_per_epoch + 1)])
        return examples.batch(1).rebatch(np.roll(sizes, -start_step))

    def _seed(self, purpose: int, epoch: tf.Tensor, item: tf.Tensor | int = 0) -> tf.Tensor:
        # Stateless ops scramble their seed, so distinct seeds are all it takes.
        return tf.stack(
            [tf.bitwise.bitwise_xor(epoch, mix(self._request.seed)), item * 8 + purpose]
        )

    def _runs(self, epoch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The shard, first record and count of each run in this host's share of the epoch."""
        request = self._request
        ring = tf.range(len(self._stems), dtype=tf.int64)
        start = tf.constant(request.host_records.start, tf.int64)
        if request.training:
            keys = tf.random.stateless_uniform(ring.shape, self._seed(_ORDER, epoch))
            ring = tf.cast(tf.argsort(keys, stable=True), tf.int64)
            start += tf.random.stateless_uniform(
                [], self._seed(_TURN, epoch), 0, request.epoch_records, tf.int64
            )
        ring = tf.tile(ring, [2])
        lengths = tf.gather(self._lengths, ring)
        offsets = start - tf.cumsum(lengths, exclusive=True)
        firsts = tf.clip_by_value(offsets, 0, lengths)
        counts = tf.clip_by_value(offsets + len(request.host_records), 0, lengths) - firsts
        return ring[counts > 0], firsts[counts > 0], counts[counts > 0]

    def _groups(self, epoch: tf.Tensor, skip: tf.Tensor) -> tf.data.Dataset:
        """The arguments of `_chunks`, for what is left of an epoch after `skip` records."""
        shards, firsts, counts = self._runs(epoch)
        runs = tf.size(shards, tf.int64)
        # Groups of even size, so that the last mixes as well as the others.
        groups = tf.maximum(-(-runs // _GROUP_SHARDS) if self._request.training else runs, 1)
        bounds = tf.range(groups + 1) * runs // groups
        total = tf.constant([self._places], tf.int64)
        starts = tf.minimum(tf.gather(tf.cumsum(tf.pad(counts, [[1, 0]])), bounds[:-1]), total)
        ends = tf.concat([starts[1:], total], axis=0)  # The last group ends in any padding.

        def describe(group: tf.Tensor) -> tuple[Any, ...]:
            members = slice(bounds[group], bounds[group + 1])
            wanted = tf.stack([tf.maximum(skip, starts[group]), ends[group]]) - starts[group]
            return epoch, group, (shards[members], firsts[members], counts[members]), wanted

        unfinished = tf.where(ends > tf.maximum(skip, starts))[:, 0]
        return tf.data.Dataset.from_tensor_slices(unfinished).map(describe)

    def _chunks(
        self, epoch: tf.Tensor, group: tf.Tensor, runs: tuple[tf.Tensor, ...], wanted: tf.Tensor
    ) -> tf.data.Dataset:
        """Epochs, numbers and records, from place `wanted[0]` in a group up to `wanted[1]`."""
        records = tf.data.Dataset.from_tensor_slices(runs).interleave(
            self._read, _GROUP_SHARDS, num_parallel_calls=_GROUP_SHARDS
        )
        if self._request.training:
            records = _shuffle(records, self._buffer, self._seed(_MIX, epoch, group))
        padding = tf.data.Dataset.from_tensors((tf.constant(-1, tf.int64), "")).repeat()
        chunks = records.concatenate(padding).take(wanted[1]).skip(wanted[0]).batch(self._chunk)
        return chunks.map(
            lambda numbers, texts: (tf.fill(tf.shape(numbers), epoch), numbers, texts)
        )

    def _read(self, shard: tf.Tensor, first: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
        run = self._files.read_run(tf.gather(self._stems, shard), first, count)
        return run.enumerate(tf.gather(self._first_ids, shard) + first)

    def _example(self, epoch: tf.Tensor, number: tf.Tensor, record: tf.Tensor) -> Batch:
        image, label = tf.cond(
            number >= 0, lambda: self._decode(epoch, number, record), self._blank
        )
        return Batch(image, label, number >= 0, number)

    def _decode(self, epoch: tf.Tensor, number: tf.Tensor, record: tf.Tensor) -> Example:
        request = self._request
        one = tf.io.FixedLenFeature([], tf.int64)
        features = tf.io.parse_single_example(
            record,
            {
                "image/encoded": tf.io.FixedLenFeature([], tf.string),
                "image/class/label": tf.io.VarLenFeature(tf.int64),
                "image/height": one,
                "image/width": one,
            },
        )
        encoded = features["image/encoded"]
        least_area = LEAST_CROP_AREA[request.augment] if request.training else None
        if least_area is None:
            image = tf_images.decode_for_evaluation(encoded, request.size, request.eval_crop)
        else:
            shape = tf.cast([features["image/height"], features["image/width"]], tf.int32)
            seed = self._seed(_CROP, epoch, number)
            if request.augment == "whole":
                window = tf_images.trimmed_window(shape, least_area**0.5, seed)
            else:
                window = tf_images.random_window(shape, least_area, seed, request.size)
            image = tf_images.resize(tf_images.decode_window(encoded, window), request.size)
            if request.flip:
                seed = self._seed(_FLIP, epoch, number)
                image = tf.image.stateless_random_flip_left_right(image, seed)

        ids = tf.cast(features["image/class/label"].values, tf.int32)
        if self._dataset.multi_label:
            label = tf.scatter_nd(ids[:, None], tf.ones_like(ids), [len(self._dataset.classes)])
        else:
            label = ids[0]
        return image, label

    def _blank(self) -> Example:
        label_shape = [len(self._dataset.classes)] if self._dataset.multi_label else []
        return tf.zeros([*self._request.size, 3], tf.uint8), tf.zeros(label_shape, tf.int32)


def _require_supported(request: LoadOptions) -> None:
    sampled = not isinstance(request.sample, str) or request.sample != "none"
    for asked, what, instead in (
        (request.training and request.policy != "none", "policy", "augment in the model"),
        (request.training and request.erase > 0, "erase", "erase in the model"),
        (request.order == "elastic", 'order="elastic"', 'use order="static"'),
        (not isinstance(request.subset, float), "a subset of ids", "give subset a share"),
        (sampled, "sample", "weight the classes in the loss"),
    ):
        if asked:
            raise UsageError(f'the tf engine cannot do {what}. Use engine="native", or {instead}')


def mix(seed: int) -> int:
    """Spreads a seed over 62 bits, so that near seeds share no epoch."""
    return (int(seed) + 1) * 0x9E3779B97F4A7C15 % 2**62


def _shuffle(records: tf.data.Dataset, buffer: int, seed: tf.Tensor) -> tf.data.Dataset:
    """`Dataset.shuffle` without the process's global seed, which may differ after a restart."""
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(records),
        buffer_size=buffer,
        seed=seed[0],
        seed2=seed[1],
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in records.element_spec],
        output_shapes=[spec.shape for spec in records.element_spec],
    )
    return tf.data.experimental.from_variant(variant, records.element_spec)


def _counted(name: str, stride: int) -> tf.data.Dataset:
    """One number, which each pass raises by `stride`.

    Its variable goes by name, so no graph captures it, and it lives on the host that reads.
    """

    def take(zero: tf.Tensor) -> tf.Tensor:
        count = tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[], shared_name=f"shardline_{name}")
        first = tf.cond(
            tf.raw_ops.VarIsInitializedOp(resource=count),
            lambda: tf.raw_ops.ReadVariableOp(resource=count, dtype=tf.int64),
            lambda: zero,
        )
        stored = tf.raw_ops.AssignVariableOp(resource=count, value=first + stride)
        with tf.control_dependencies([stored]):
            return tf.ensure_shape(first, [])

    return tf.data.Dataset.range(1).map(take)
