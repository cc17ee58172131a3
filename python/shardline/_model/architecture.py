"""What rebuilds the Keras model from an exported one: its weights' names, and Keras's config."""

import copy
import json
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import keras

from shardline._base.errors import ShardlineError, root_cause
from shardline._model import models
from shardline._model.card import ARCHITECTURE, EXPORT_AGAIN, Card
from shardline._model.classifier import Classifier
from shardline._model.sizes import Size, image_shape
from shardline._storage.folders import Folder

Config = dict[str, object]  # From `keras.saving.serialize_keras_object`.


class NotRebuiltError(ShardlineError):
    """The model has code of its own that this process lacks."""


@dataclass(frozen=True)
class Architecture:
    weights: list[str]  # The names of the SavedModel's `weights`.
    head: list[str]  # Keras's names for the layers that have a column for each class.
    network: Config | None  # None if Keras cannot serialise it.
    scaling: Config | None  # None if the network takes pixels.

    def builder(self, classes: int) -> models.Builder:
        """`classes` is how many the exported model has. The builder's card may have others."""

        def build(card: Card) -> models.Network:
            if self.network is None:
                raise NotRebuiltError("Keras could not serialise it")
            config = copy.deepcopy(self.network)
            for layer in _objects_in(config):
                for width in ("units", "filters"):
                    if layer.get("name") in self.head and layer.get(width) == classes:
                        layer[width] = len(card.classes)
            try:
                # In Keras's safe mode, so a file cannot bring code with it.
                network = keras.saving.deserialize_keras_object(config)
                scaling = keras.saving.deserialize_keras_object(self.scaling)
                return models.adopt(network, scaling or (lambda pixels: pixels), card)
            except Exception as error:  # A layer's own code may raise anything.
                raise NotRebuiltError(root_cause(error)) from error

        return build


def describe(classifier: Classifier, size: Size) -> str:
    """The content of `ARCHITECTURE`."""
    pixels = keras.Input(image_shape(size))
    scaled = classifier.scaling(pixels)
    architecture = Architecture(
        classifier.names,
        [layer.name for layer in classifier.head_layers()],
        _config_of(classifier.network),
        None if scaled is pixels else _config_of(keras.Model(pixels, scaled, name="scaling")),
    )
    return json.dumps(asdict(architecture))


def read(folder: Folder) -> Architecture | None:
    """None for a model of the first release."""
    if not folder.has(ARCHITECTURE):
        return None
    try:
        fields = json.loads(folder.read_bytes(ARCHITECTURE))
        return Architecture(*(fields[name] for name in Architecture.__annotations__))
    except (KeyError, TypeError, ValueError) as error:
        raise ShardlineError(
            f"{folder / ARCHITECTURE} is damaged ({error}). {EXPORT_AGAIN}"
        ) from error


def _config_of(model: keras.Model) -> Config | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About Lambda layers, to whoever did not ask for this.
            config: Config = json.loads(json.dumps(keras.saving.serialize_keras_object(model)))
    except Exception:  # A layer's own code may raise anything, and the export must go on.
        return None
    for part in _objects_in(config):
        part.pop("compile_config", None)  # It may name a loss that only its author has.
    return config


def _objects_in(value: object) -> Iterator[Config]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _objects_in(item)
