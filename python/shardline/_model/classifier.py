"""The one adapter round a Keras model, which makes it a pure function of its weights.

Keras never meets the devices this way: the trainer owns the replicated variables, and decides
how statistics are averaged and where randomness comes from.
"""

import copy
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from shardline._base.arrays import Array, Tensor, Weights
from shardline._model import naming, rng
from shardline._model.head import Head, Logits, find_head, unsquashed
from shardline._model.patching import Change, overridden, recording
from shardline._model.sizes import Size, image_shape

Scaling = Callable[[Tensor], Tensor]  # From float32 pixels, 0 to 255, to what a network expects.
Function = Callable[..., Tensor]

_DEPTHS = 12
_NOT_DECAYED = re.compile(
    r"(\b|_)(bias|beta|gamma|cls|pos|position(s|al)?|embed(dings?)?|tokens?)(\b|_)"
)


class Forward(NamedTuple):
    logits: Tensor
    penalty: Tensor  # The sum of the model's own regularisers.
    updates: dict[int, Tensor]  # New values of weights that are not trained, by position.


class Classifier:
    """Weights are known by their position in `network.weights`, and in files by `names`."""

    def __init__(
        self,
        network: keras.Model,
        scaling: Scaling,
        frozen: bool = False,
        head: Head | None = None,
        keeps_statistics: bool = False,
    ) -> None:
        """Without `head`, it runs the network to find it."""
        self.network = network
        self.scaling = scaling
        self.names = naming.weight_names(network)
        self._variables = list(network.weights)
        self._positions = {id(weight): i for i, weight in enumerate(self._variables)}
        self._parts = naming.walk(network)
        self._frozen = frozen
        self._head = head or find_head(network, _input_size(network))
        weights, self._source = self._head
        # Of scaled images and `training`.
        self.function: Function = Logits(network, self._source) if self._source else network

        self.head = sorted(self._locate(weights))
        normalisations = [
            part.layer
            for part in self._parts
            if isinstance(part.layer, keras.layers.BatchNormalization)
        ]
        self._overrides = self._freezing() if frozen else []
        if keeps_statistics and not frozen:
            self._overrides = [(layer, "trainable", False) for layer in normalisations]
        with overridden(self._overrides):
            self.trainable = self._locate(w for w in self._variables if w.trainable)
            self._learnable = self.trainable  # Also what `tuning` leaves out.
            self._generators = [id(variable) for variable in network.non_trainable_variables]
            normalisations = [layer for layer in normalisations if layer.trainable]
        # Their updates are those of one batch, not an average.
        self.statistics = self._locate(
            weight
            for layer in normalisations
            for weight in (layer.moving_mean, layer.moving_variance)
        )
        self._overrides += [(layer, "momentum", 0.0) for layer in normalisations]

    def keeping_statistics(self) -> "Classifier":
        """The same, but batch normalisation stays as it is."""
        return Classifier(self.network, self.scaling, self._frozen, self._head, True)

    def tuning(self, share: float) -> "Classifier":
        """The same, but only that share of it is trained, from the top."""
        other = copy.copy(self)
        depths = self.depths()
        other.trainable = [
            i for i in depths if share >= 1 or depths[i] < round(share * _DEPTHS) or i in self.head
        ]
        return other

    def with_function(self, function: Function, scaling: Scaling | None = None) -> "Classifier":
        """Another function of the same weights."""
        other = copy.copy(self)
        other.function, other.scaling = function, scaling or self.scaling
        return other

    def with_embeddings(self, pooled: bool = True) -> "Classifier":
        """It gives the last layer's input, if there is one such layer, and then the logits.

        A head may come before the pooling. Its input is then `pooled` too, or else laid out flat.
        """
        heads = {layer.name: layer for layer in self.head_layers()}

        def both(images: Tensor, training: bool) -> Tensor:
            with recording(heads, inputs=True) as seen:
                logits = ops.cast(self.function(images, training=training), "float32")
            if len(seen) != 1 or not ops.is_tensor(features := next(iter(seen.values()))):
                return logits
            if between := tuple(range(1, len(features.shape) - 1)):
                features = (
                    ops.mean(features, between)
                    if pooled
                    else ops.reshape(features, (-1, math.prod(features.shape[1:])))
                )
            return ops.concatenate([ops.cast(features, "float32"), logits], axis=1)

        return self.with_function(both)

    def infer(self, weights: Sequence[Tensor], images: Tensor) -> Tensor:
        return self._call(weights, images, seed=None).logits

    def train(self, weights: Sequence[Tensor], images: Tensor, seed: Tensor) -> Forward:
        """`seed`, two integers, decides what dropout drops."""
        return self._call(weights, images, seed)

    def decays(self, i: int) -> bool:
        """Matrices do. Biases, scales, position embeddings and tokens do not, of whatever rank."""
        weight = self._variables[i]
        words = f"{self.names[i].rpartition('/')[2]} {weight.name}"
        is_token = weight.ndim == 3 and weight.shape[0] == 1  # The axis spreads over the batch.
        return weight.ndim > 1 and (
            "kernel" in words or not (is_token or _NOT_DECAYED.search(words))
        )

    def depths(self) -> dict[int, int]:
        """For each trained weight, how many twelfths of the network lie after it; 0 in the head.

        The twelfths have equal numbers of matrices, so in a ViT-B they are its blocks.
        """
        body = [i for i in self._learnable if i not in self.head]
        matrices = [*itertools.accumulate(map(self.decays, body), initial=0)][1:]
        depths = {
            i: _DEPTHS * (matrices[-1] - passed) // max(matrices[-1] - 1, 1)
            for i, passed in zip(body, matrices, strict=True)
        }
        return {i: min(depths.get(i, 0), _DEPTHS) for i in self.trainable}

    def constrain(self, i: int, value: Tensor) -> Tensor:
        constraint = self._variables[i].constraint
        return value if constraint is None else constraint(value)

    def in_order(self, weights: Weights) -> list[Array] | None:
        """Saved weights in this model's order, or None if they have other names or number."""
        if not isinstance(weights, Mapping):
            return list(weights) if len(weights) == len(self.names) else None
        names = naming.match(list(weights), self.names)
        return None if names is None else [weights[name] for name in names]

    def assign(self, weights: Sequence[Array]) -> None:
        """Puts them in the Keras model itself."""
        self.network.set_weights(weights)
        for part in self._parts:
            if isinstance(part.layer, keras.layers.Normalization):
                part.layer.finalize_state()  # It computes from a copy of its weights.

    def head_layers(self) -> list[keras.Layer]:
        head = set(self.head)
        return [p.layer for p in self._parts if head.intersection(self._locate(p.weights.values()))]

    def as_keras_model(self, size: Size, temperature: float = 1.0) -> keras.Model:
        """From pixels to logits. It takes over the network, so this classifier is then spent."""
        pixels = keras.Input(image_shape(size), name="pixels")
        network = unsquashed(self.network, self._source) if self._source else self.network
        logits = network(self.scaling(pixels))
        if len(logits.shape) > 2:
            logits = keras.layers.Flatten()(logits)
        if temperature != 1:
            logits = keras.layers.Rescaling(1 / temperature, name="calibration")(logits)
        return keras.Model(pixels, logits)

    def _call(self, weights: Sequence[Tensor], images: Tensor, seed: Tensor | None) -> Forward:
        unlisted = itertools.count(len(self._generators))

        def key_for(generator: keras.Variable) -> Tensor:
            listed = id(generator) in self._generators
            number = self._generators.index(id(generator)) if listed else next(unlisted)
            return rng.fold_in(seed, number)

        values = zip(self._variables, weights, strict=True)
        scope = rng.Scope(values, rng.zero_key if seed is None else key_for)
        with overridden(self._overrides), scope:
            inputs = self.scaling(ops.cast(images, "float32"))
            logits = self.function(inputs, training=seed is not None)
            penalties = [ops.sum(ops.cast(loss, "float32")) for loss in self.network.losses]

        updates = {}
        trainable, statistics = set(self.trainable), set(self.statistics)
        for i, variable in enumerate(self._variables):
            if i not in trainable and (assigned := scope.assigned.get(id(variable))):
                # A shared normalisation sees several batches in one step.
                shared = i in statistics and len(assigned) > 1
                updates[i] = sum(assigned) / len(assigned) if shared else assigned[-1]
        return Forward(ops.cast(logits, "float32"), sum(penalties, ops.zeros(())), updates)

    def _freezing(self) -> list[Change]:
        """What leaves the head alone to be trained."""
        head = {id(self._variables[i]) for i in self.head}
        layers = [
            (part.layer, "trainable", not head.isdisjoint(map(id, part.layer.weights)))
            for part in self._parts
        ]
        return layers + [(w, "trainable", False) for w in self._variables if id(w) not in head]

    def _locate(self, variables: Iterable[keras.Variable]) -> list[int]:
        return [self._positions[id(variable)] for variable in variables]


def standardise(mean: Sequence[float], deviation: Sequence[float]) -> Scaling:
    """Both are for each channel, on a scale of 0 to 1."""
    centre, spread = 255 * np.array([mean, deviation], np.float32)
    return lambda pixels: (pixels - centre) / spread


def _input_size(network: keras.Model) -> Size:
    shape = network.input_shape if naming.is_graph(network) else None
    return [int(side or 224) for side in (shape or network.get_build_config()["input_shape"])[1:3]]
