"""DINOv2 in TensorFlow's own ops, as a SavedModel that takes any weights and classes."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from shardline._model.card import Card
from shardline._model.dinov2 import network
from shardline._model.dinov2.weights import HEAD_BIAS, HEAD_KERNEL
from shardline._model.graph import saved_model
from shardline._model.graph.publishing import OBJECTS
from shardline._model.graph.signatures import add_network, add_signatures
from shardline._run_folder import GRAPH


def trace(card: Card, shapes: Mapping[str, tuple[int, ...]]) -> tuple[bytes, bytes]:
    def variable(name: str) -> tf.Variable:
        shape = shapes[name]
        by_class = (*shape[:-1], None) if name in (HEAD_KERNEL, HEAD_BIAS) else shape
        return tf.Variable(tf.zeros(shape), trainable=False, shape=by_class)

    module, weights = tf.Module(), {name: variable(name) for name in shapes}
    module.weights = list(weights.values())
    module.classes = tf.Variable([""], trainable=False, shape=[None])
    module.temperature = tf.Variable(1.0, trainable=False)
    graph = _Graph(weights)

    if card.marks_unknown:
        width = shapes[HEAD_KERNEL][0]
        module.bearings = tf.Variable(tf.zeros((width, 1)), trainable=False, shape=(width, None))
        module.least_cosine = tf.Variable(0.0, trainable=False)

    def answers(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        mean, deviation = 255 * np.array([network.MEAN, network.DEVIATION], np.float32)
        features = network.features(graph, (tf.cast(pixels, tf.float32) - mean) / deviation, card)
        raw = features @ weights[HEAD_KERNEL] + weights[HEAD_BIAS]
        return {"logits": raw / module.temperature, "embeddings": features}

    add_network(module, answers, card)
    with tempfile.TemporaryDirectory() as scratch:
        saved_model.save(module, add_signatures(module, card), {}, Path(scratch))
        stored = f"{scratch}/variables/variables"
        objects = tf.train.load_variable(stored, OBJECTS)
        return Path(scratch, GRAPH).read_bytes(), objects


class _Graph:
    gelu = staticmethod(tf.nn.gelu)
    softmax = staticmethod(tf.nn.softmax)
    add = staticmethod(tf.add)
    scale = staticmethod(tf.multiply)
    matmul = staticmethod(tf.matmul)

    def __init__(self, weights: Mapping[str, tf.Variable]) -> None:
        self._weights = weights

    def dense(self, x: tf.Tensor, name: str, width: int) -> tf.Tensor:
        product = self._product(x, name)
        return self.reshape(
            tf.nn.bias_add(product, self._weights[f"{name}/bias"]), x.shape[1], width
        )

    def embed(self, x: tf.Tensor, name: str, width: int) -> tf.Tensor:
        product = self.reshape(self._product(x, name), x.shape[1], width)
        return product + self._weights[f"{name}/bias"]

    def _product(self, x: tf.Tensor, name: str) -> tf.Tensor:
        return self.reshape(x, x.shape[-1]) @ self._weights[f"{name}/kernel"]

    def norm(self, x: tf.Tensor, name: str) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        normal = centred * tf.math.rsqrt(variance + network.EPSILON)
        return normal * self._weights[f"{name}/gamma"] + self._weights[f"{name}/beta"]

    def reshape(self, x: tf.Tensor, *shape: int) -> tf.Tensor:
        return tf.reshape(x, (-1, *shape))

    def transpose(self, x: tf.Tensor, *axes: int) -> tf.Tensor:
        return tf.transpose(x, (0, *(axis + 1 for axis in axes)))

    def pad(self, x: tf.Tensor, *margins: tuple[int, int]) -> tf.Tensor:
        return tf.pad(x, ((0, 0), *margins))

    def rows(self, x: tf.Tensor, start: int, stop: int) -> tf.Tensor:
        return x[:, start:stop]

    def join(self, *parts: tf.Tensor) -> tf.Tensor:
        return tf.concat(parts, axis=1)
