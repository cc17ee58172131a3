"""Shrinking a JPEG while TensorFlow decodes it."""

import functools
from collections.abc import Callable

import tensorflow as tf

from .common import JPEG_SCALES


def at_best_scale(
    decode: Callable[[int], tf.Tensor], shorter_side: tf.Tensor, wanted: int
) -> tf.Tensor:
    """The decoders' `ratio` is fixed when a graph is built, so each value gets a branch."""
    allowed = shorter_side >= tf.constant([wanted * scale for scale in JPEG_SCALES[1:]])
    branches = [functools.partial(decode, scale) for scale in JPEG_SCALES]
    return tf.switch_case(tf.reduce_sum(tf.cast(allowed, tf.int32)), branches)
