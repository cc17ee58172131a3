"""A Keras model as a pure function of its weights.

Keras never meets tf.distribute this way: the trainer owns the replicated variables, and decides
how statistics are averaged and where randomness comes from.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

Scaling = Callable[[Any], Any]  # From float32 pixels, 0 to 255, to what a network expects.


class Forward(NamedTuple):
    logits: Any
    penalty: Any  # The sum of the model's own regularisers.
    updates: dict[int, Any]  # New values of weights that are not trained, by position.


class Classifier:
    """Weights are known by their position in `network.weights`."""

    def __init__(self, network: Any, scaling: Scaling, frozen: bool = False) -> None:
        self.network = network
        self.scaling = scaling
        layers = list(leaf_layers(network))
        head = [layer for layer in layers if layer.weights][-1]
        if frozen:
            network.trainable = False
            head.trainable = True
        self._positions = {id(weight): i for i, weight in enumerate(network.weights)}

        self.head = self._locate(head.weights)
        self.trainable = self._locate([w for w in network.weights if w.trainable])
        self.statistics: list[int] = []  # Their updates are those of one batch, not an average.
        for layer in layers:
            if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable:
                layer.momentum = 0.0
                self.statistics += self._locate([layer.moving_mean, layer.moving_variance])

    def infer(self, weights: Sequence[Any], images: Any) -> Any:
        return self._call(weights, images, seed=None).logits

    def train(self, weights: Sequence[Any], images: Any, seed: Any) -> Forward:
        """`seed`, two integers, decides what dropout drops."""
        return self._call(weights, images, seed)

    def _call(self, weights: Sequence[Any], images: Any, seed: Any) -> Forward:
        def value_of(number: int, variable: Any) -> Any:
            if id(variable) in self._positions:
                return weights[self._positions[id(variable)]]
            if seed is None:
                return tf.zeros(variable.shape, variable.dtype)
            # What is a variable but no weight is the state of a random generator.
            return tf.cast(tf.random.experimental.stateless_fold_in(seed, number), variable.dtype)

        others = self.network.non_trainable_variables
        before = [value_of(number, variable) for number, variable in enumerate(others)]
        logits, after, penalties = self.network.stateless_call(
            [weights[i] for i in self._locate(self.network.trainable_variables)],
            before,
            self.scaling(tf.cast(images, tf.float32)),
            training=seed is not None,
            return_losses=True,
        )
        updates = {
            self._positions[id(variable)]: new
            for variable, old, new in zip(others, before, after, strict=True)
            if new is not old and id(variable) in self._positions
        }
        penalty = sum((tf.reduce_sum(tf.cast(p, tf.float32)) for p in penalties), tf.zeros(()))
        return Forward(tf.cast(logits, tf.float32), penalty, updates)

    def _locate(self, variables: Sequence[Any]) -> list[int]:
        return [self._positions[id(variable)] for variable in variables]


def leaf_layers(layer: Any) -> Iterator[Any]:
    """The layers that hold no others, from input to output."""
    # Keras lists the children of models only; blocks written as plain layers have them too.
    children = layer.layers if isinstance(layer, keras.Model) else layer._layers
    if not children:
        yield layer
    for child in children:
        yield from leaf_layers(child)
