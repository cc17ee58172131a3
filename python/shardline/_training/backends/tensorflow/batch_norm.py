"""Batch normalisation through TensorFlow's fused kernel.

Keras spells it out as a dozen passes over the activations. XLA fuses those, but a CPU runs without
XLA, and there the kernel takes a third of their time.
"""

import functools
import math
from contextlib import AbstractContextManager

import keras
import tensorflow as tf
from keras.layers import BatchNormalization

from shardline._model import naming
from shardline._model.patching import overridden


def fused(network: keras.Model) -> AbstractContextManager[None]:
    """While this lasts, the network's ordinary normalisation layers train with the kernel."""
    return overridden(
        (layer, "call", functools.partial(_call, layer))
        for _, layer, *_ in naming.walk(network)
        if type(layer) is BatchNormalization  # A subclass may compute something else.
        and layer.axis in (-1, 3)
        and layer.scale
        and layer.center
        and not (layer.synchronized or layer.get_config().get("renorm"))
    )


def _call(
    layer: BatchNormalization,
    inputs: tf.Tensor,
    training: bool | None = None,
    mask: tf.Tensor | None = None,
) -> tf.Tensor:
    is_images = inputs.shape.rank == 4 and inputs.shape.is_fully_defined() and mask is None
    if not (training and layer.trainable and is_images and inputs.dtype == tf.float32):
        return BatchNormalization.call(layer, inputs, training, mask)
    outputs, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
        x=inputs,
        scale=keras.ops.convert_to_tensor(layer.gamma),
        offset=keras.ops.convert_to_tensor(layer.beta),
        mean=[],
        variance=[],
        epsilon=layer.epsilon,
    )
    variance *= 1 - 1 / math.prod(inputs.shape[:3])  # Keras keeps it without Bessel's correction.
    for moving, batch in (layer.moving_mean, mean), (layer.moving_variance, variance):
        moving.assign(moving * layer.momentum + batch * (1 - layer.momentum))
    return outputs
