"""DINOv2 in Keras's own layers, so that it can be trained, exported and saved as a .keras file."""

from collections.abc import Mapping

import keras
from keras import layers, ops

from shardline._base.arrays import Array, Tensor
from shardline._model.card import Card
from shardline._model.dinov2 import network
from shardline._model.sizes import image_shape


def build(card: Card) -> keras.Model:
    """From standardised images to features."""
    images = keras.Input(image_shape(card.size))
    return keras.Model(images, network.features(_Graph(card.pretrained), images, card))


def assign(model: keras.Model, weights: Mapping[str, Array]) -> None:
    """Those that both have."""
    for layer in model.layers:
        for variable in layer.weights:
            if (name := f"{layer.name}/{variable.name}") in weights:
                variable.assign(weights[name])


class _Graph:
    gelu = staticmethod(lambda x: ops.gelu(x, approximate=False))
    softmax = staticmethod(ops.softmax)
    add = staticmethod(ops.add)
    scale = staticmethod(ops.multiply)
    matmul = staticmethod(ops.matmul)

    def __init__(self, is_overwritten: bool) -> None:
        self._start = "zeros" if is_overwritten else "glorot_uniform"

    def dense(self, x: Tensor, name: str, width: int) -> Tensor:
        return layers.Dense(width, kernel_initializer=self._start, name=name)(x)

    def embed(self, x: Tensor, name: str, width: int) -> Tensor:
        shape = (x.shape[1], width)
        return layers.EinsumDense("abc,cd->abd", shape, bias_axes="bd", name=name)(x)

    def norm(self, x: Tensor, name: str) -> Tensor:
        return layers.LayerNormalization(epsilon=network.EPSILON, name=name)(x)

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return ops.reshape(x, (-1, *shape))

    def transpose(self, x: Tensor, *axes: int) -> Tensor:
        return ops.transpose(x, (0, *(axis + 1 for axis in axes)))

    def pad(self, x: Tensor, *margins: tuple[int, int]) -> Tensor:
        return ops.pad(x, ((0, 0), *margins))

    def rows(self, x: Tensor, start: int, stop: int) -> Tensor:
        return layers.Cropping1D((start, x.shape[1] - stop))(x)

    def join(self, *parts: Tensor) -> Tensor:
        return ops.concatenate(list(parts), axis=1)
