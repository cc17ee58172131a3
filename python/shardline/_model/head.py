"""Finds where a model's logits come from, by running it.

The order in which layers were made says nothing about that, and a subclassed model has no graph.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from shardline._base.arrays import Array, Tensor
from shardline._base.errors import UsageError
from shardline._base.types import JsonObject
from shardline._model import naming, rng
from shardline._model.patching import overridden, recording
from shardline._model.sizes import Size, image_shape

SQUASHINGS = (ops.softmax, ops.sigmoid, ops.log_softmax, ops.hard_sigmoid)
_PUSH = 1000.0  # Far enough to drive any squashing to its limit.


@dataclass(frozen=True)
class Source:
    """The layer or operation that gives the logits, in a model that goes on to squash them."""

    path: str
    squashes: bool  # By its own activation, which must then be off.


class Head(NamedTuple):
    weights: list[keras.Variable]  # Those that belong to the classes.
    source: Source | None = None


def find_head(network: keras.Model, size: Size) -> Head:
    """`network` is built, and gives a score for each class."""
    probe = _Probe(network, size)
    operations = _operations(network)
    with recording(operations) as outputs:
        scores = probe.run(network)
    source = _source_of_logits(operations, outputs, scores)
    logits = functools.partial(probe.run, Logits(network, source) if source else network)

    # From the output backwards. A layer that never ran may still have lent its weights.
    finished = {path: number for number, path in enumerate(outputs)}
    parts = [part for part in naming.walk(network) if part.weights]
    parts.sort(key=lambda part: finished.get(part.path, len(finished)), reverse=True)
    weights = _class_weights(parts, logits, probe)
    last = next((part for part in parts if part.path in finished), parts[0])
    return Head(weights or list(last.weights.values()), source)


@keras.saving.register_keras_serializable("shardline")
class Logits(keras.Layer):
    """A network's logits, read before its final softmax or sigmoid can saturate them."""

    def __init__(self, network: keras.Model, source: Source, **arguments: object) -> None:
        super().__init__(**{"autocast": False, **arguments})
        self.network, self.source = network, source
        self.built = True

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        source = _operations(self.network)[self.source.path]
        linear = [(source, "activation", keras.activations.linear)] if self.source.squashes else []
        with overridden(linear), recording({"": source}) as outputs:
            scores = self.network(images, training=training)
        return ops.reshape(outputs[""], ops.shape(scores))

    def get_config(self) -> dict[str, object]:
        network = keras.saving.serialize_keras_object(self.network)
        return {**super().get_config(), "network": network, "source": asdict(self.source)}

    @classmethod
    def from_config(cls, config: JsonObject) -> "Logits":
        network = keras.saving.deserialize_keras_object(config["network"])
        return cls(**{**config, "network": network, "source": Source(**config["source"])})


def unsquashed(network: keras.Model, source: Source) -> keras.Layer:
    """Like `Logits`, but of Keras's own layers where the graph can be cut. May change `network`."""
    operation = _operations(network)[source.path]
    if isinstance(network, keras.Sequential) and operation in network.layers:
        cut = keras.Sequential(network.layers[: network.layers.index(operation) + 1])
    elif isinstance(network, keras.Function) and operation in network.operations:
        cut = keras.Model(network.input, operation.output)
    else:
        return Logits(network, source)
    if source.squashes:
        operation.activation = keras.activations.linear
    return cut


class _Probe:
    """Runs a model on a dim and a bright image, leaving it as it is."""

    def __init__(self, network: keras.Model, size: Size) -> None:
        self.random = np.random.default_rng(0)
        brightness = np.reshape([4, 255], (2, 1, 1, 1))
        self._images = (brightness * self.random.random((2, *image_shape(size)))).astype(np.float32)
        # Weights that start at zero would hide what depends on what.
        self._values = [
            (weight, self.random.uniform(0.01, 0.1, weight.shape).astype(weight.dtype))
            for weight in network.trainable_weights
            if not weight.numpy().any()
        ]

    def run(self, model: keras.Layer, values: Iterable[tuple[keras.Variable, Array]] = ()) -> Array:
        with rng.Scope([*self._values, *values], rng.zero_key):
            return _to_numpy(model(ops.convert_to_tensor(self._images), training=False))

    def pushed(self, weight: keras.Variable, by: float) -> tuple[keras.Variable, Array]:
        """The weight, with the part that would belong to the first class moved."""
        value = next((v for w, v in self._values if w is weight), weight.numpy()).copy()
        value[..., 0] += (by * self.random.uniform(0.5, 1, value.shape[:-1])).astype(value.dtype)
        return weight, value


def _class_weights(
    parts: list[naming.Part], logits: Callable[..., Array], probe: _Probe
) -> list[keras.Variable]:
    """The last matrix that the logits depend on, and whatever else moves one class alone."""
    usual = logits()
    classes = usual.shape[1]
    seen = [usual]
    head: list[keras.Variable] = []
    for part in parts:
        columns = [w for w in part.weights.values() if tuple(w.shape[-1:]) == (classes,)]
        if not columns:
            continue
        pushed = [logits([probe.pushed(w, by) for w in columns]) for by in (_PUSH, -_PUSH)]
        seen += pushed
        equal = np.isclose(pushed, usual, rtol=0, atol=0, equal_nan=True)
        same = np.asarray(equal.all(axis=(0, 1)))  # For each class.
        if not same[1:].all() and any(weight.ndim > 1 for weight in head):
            break
        if not same.all():
            head += part.weights.values() if part.is_leaf else columns

    scores = np.array(seen)[np.isfinite(seen)]
    if head and scores.size and 0 <= scores.min() < scores.max() <= 1:
        raise UsageError(
            "the model gives probabilities, and no layer of it gives their logits. Take out its "
            "final softmax or sigmoid: the loss and the exported model apply their own"
        )
    return head


def _source_of_logits(
    operations: Mapping[str, keras.Operation], outputs: Mapping[str, Tensor], scores: Array
) -> Source | None:
    """The last operation whose output, or whose own activation, is squashed into `scores`."""
    for path, output in reversed(list(outputs.items())):
        if not ops.is_tensor(output) or not keras.backend.is_float_dtype(output.dtype):
            continue
        if np.prod(tuple(output.shape)) != scores.size:
            continue
        output = ops.reshape(output, scores.shape)
        if _close(output, scores):
            if _squashes(operations[path]):
                return Source(path, squashes=True)
        elif any(_close(squash(output), scores) for squash in SQUASHINGS):
            return Source(path, _squashes(operations[path]))
    return None


def _squashes(operation: keras.Operation) -> bool:
    """Whether it has an activation function that is a squashing, by whatever name."""
    activation = getattr(operation, "activation", None)
    if not callable(activation) or isinstance(activation, keras.Layer):
        return False
    sample = ops.convert_to_tensor([[-2.0, 0.5, 1.0]])
    return any(_close(squash(sample), _to_numpy(activation(sample))) for squash in SQUASHINGS)


def _operations(network: keras.Model) -> dict[str, keras.Operation]:
    """Its layers, and the bare operations of Functional models in it, by path."""
    found = {}
    for part in naming.walk(network):
        found[part.path] = part.layer
        if isinstance(part.layer, keras.Function):
            bare = [op for op in part.layer.operations if not isinstance(op, keras.Layer)]
            found |= {f"{part.path}{number}": op for number, op in enumerate(bare)}
    return found


def _close(tensor: Tensor, expected: Array) -> bool:
    rtol = 0.02 if keras.backend.standardize_dtype(tensor.dtype).endswith("16") else 1e-5
    close = np.allclose(_to_numpy(tensor), expected, rtol=rtol, atol=1e-7, equal_nan=True)
    return bool(close and np.isfinite(expected).any())


def _to_numpy(tensor: Tensor) -> Array:
    return np.asarray(ops.convert_to_numpy(ops.cast(tensor, "float32")))
