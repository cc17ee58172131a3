"""What a step minimises: targets, mixup and cutmix, smoothing and class weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from shardline.training.options import Options

_TABLE_SIZE = 4096


class Objective:
    def __init__(
        self, options: Options, multi_label: bool, class_counts: Sequence[int], records: int
    ) -> None:
        self._multi_label = multi_label
        self._classes = len(class_counts)
        self._smoothing = options.label_smoothing
        self._class_weights = np.ones(self._classes, np.float32)
        if options.class_weights == "balanced":
            self._class_weights = _balance(np.array(class_counts), records, multi_label)

        # Shares are drawn from a table, as a TPU cannot sample the beta distribution.
        random = np.random.default_rng(options.seed)
        self._mixes = [
            (mask, random.beta(alpha, alpha, _TABLE_SIZE).astype(np.float32))
            for mask, alpha in ((_blend, options.mixup), (_patch, options.cutmix))
            if alpha > 0
        ]

    def examples(self, batch: Any, seed: Any) -> tuple[Any, Any]:
        """Float images and targets. Padding is replaced with copies of the real images."""
        rows = _real_rows(batch.mask)
        images = tf.gather(tf.cast(batch.images, tf.float32), rows)
        labels = tf.gather(batch.labels, rows)
        if self._multi_label:
            targets = tf.cast(labels, tf.float32)
        else:
            targets = tf.one_hot(labels, self._classes)
        return self._mix(images, targets, seed) if self._mixes else (images, targets)

    def losses(self, logits: Any, targets: Any) -> Any:
        """One for each image."""
        spread = self._smoothing / (2 if self._multi_label else self._classes)
        smooth = targets * (1 - self._smoothing) + spread
        if self._multi_label:
            each = tf.nn.weighted_cross_entropy_with_logits(smooth, logits, self._class_weights)
            return tf.reduce_mean(each, axis=1)
        weight = tf.reduce_sum(targets * self._class_weights, axis=1)
        return -weight * tf.reduce_sum(smooth * tf.nn.log_softmax(logits), axis=1)

    def _mix(self, images: Any, targets: Any, seed: Any) -> tuple[Any, Any]:
        """Mixes each image with its neighbour. Given both kinds, a step takes one at random."""
        kind, entry, x, y = tf.unstack(tf.random.stateless_uniform([4], seed))
        entry = tf.cast(entry * _TABLE_SIZE, tf.int32)
        size = images.shape[1]
        masks = [mask(size, tf.gather(shares, entry), x, y) for mask, shares in self._mixes]
        other = tf.where(kind < 0.5, masks[0], masks[-1])[:, :, None]
        share = tf.reduce_mean(other)
        return (
            images + other * (tf.roll(images, 1, axis=0) - images),
            targets + share * (tf.roll(targets, 1, axis=0) - targets),
        )


def _real_rows(mask: Any) -> Any:
    """Blank padding would distort batch normalisation for the images beside it."""
    rows = tf.range(mask.shape[0])
    real = tf.cast(mask, tf.int32)
    real_first = tf.argsort(1 - real, stable=True)
    return tf.where(mask, rows, tf.gather(real_first, rows % tf.maximum(tf.reduce_sum(real), 1)))


def _blend(size: int, share: Any, x: Any, y: Any) -> Any:
    return tf.fill([size, size], share)


def _patch(size: int, share: Any, x: Any, y: Any) -> Any:
    centres = (tf.range(size, dtype=tf.float32) + 0.5) / size
    reach = tf.sqrt(share) / 2
    inside = (tf.abs(centres - y) < reach)[:, None] & (tf.abs(centres - x) < reach)[None, :]
    return tf.cast(inside, tf.float32)


def _balance(counts: Any, records: int, multi_label: bool) -> Any:
    seen = np.maximum(counts, 1)
    if multi_label:  # A class's images count as much as all the images without it.
        return (np.maximum(records - counts, 1) / seen).astype(np.float32)
    return (records / (np.count_nonzero(counts) * seen)).astype(np.float32)
