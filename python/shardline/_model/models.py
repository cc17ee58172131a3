"""Turns --model into a classifier with the input scaling that its weights expect."""

import functools
import importlib
import inspect
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import keras
import numpy as np

from shardline import _engine
from shardline._base.arrays import Array, Tensor, Weights
from shardline._base.errors import UsageError, did_you_mean
from shardline._base.escapes import unescape
from shardline._base.types import ModelFunction
from shardline._model import naming, networks, presets, rng
from shardline._model.card import Card
from shardline._model.classifier import Classifier, Scaling, standardise
from shardline._model.dinov2 import network, on_keras
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, pretrained
from shardline._model.head import Head, find_head
from shardline._model.sizes import as_flag, image_shape, sides
from shardline._model.startup import NoWeightsError

_BUILT_IN = {"small": networks.small, "resnet50_v1.5": networks.resnet50_v1_5}


class Network(NamedTuple):
    model: keras.Model
    scaling: Scaling
    head: Head


Builder = Callable[[Card], Network]


def kind_of(model: str) -> str:
    """built_in, function, preset or application, as the engine tells from the spelling."""
    return str(_engine.native().model_kind(model))


def is_function(model: str) -> bool:
    return kind_of(model) == "function"


def has_pretrained_weights(model: str) -> bool:
    return model in BACKBONES or kind_of(model) in ("preset", "application")


def declares_pretrained(function: ModelFunction) -> bool:
    return bool(getattr(getattr(function, "func", function), "pretrained", False))


def build(
    card: Card,
    seed: int,
    precision: str = "float32",
    frozen: bool = False,
    builder: Builder | None = None,
) -> Classifier:
    """The same arguments give the same weights. Keras's settings are left as they were."""
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        builder = builder or builder_for(card.model)  # An import may draw random numbers.
        with rng.seeded(seed % 2**32):
            model, scaling, head = builder(card)
            return Classifier(model, scaling, frozen, head)
    finally:
        keras.config.set_dtype_policy(policy)


def builder_for(model: str, saved: Weights = (), download: bool = True) -> Builder:
    """`saved` are weights that the model must fit. Without `download`, they are all it gets."""
    kind = kind_of(model)
    if kind == "built_in":
        return functools.partial(_built_in, download=download)
    if kind == "function":
        return from_function(import_function(model))
    if model.lower() in _applications():
        return functools.partial(_application, download=download)
    is_address = "://" in model or Path(unescape(model), "config.json").is_file()
    known = presets.names() if kind == "preset" and not is_address else []
    if is_address or model in known:
        return functools.partial(_preset, download=download, saved=saved)
    hint = did_you_mean(model, [*_BUILT_IN, *BACKBONES, *_applications(), *known]) or "."
    raise UsageError(
        f"there is no model called {model}{hint} "
        "--model takes auto, dinov2-small, dinov2-base, small, resnet50_v1.5, a Keras Application "
        "such as ResNet50, a KerasHub preset's name, hf:// address or folder, or "
        "package.module:function"
    )


def inherit(classifier: Classifier, card: Card, earlier: Card, weights: Weights) -> int:
    """Takes an earlier run's weights, and returns how many classes kept their part of the head."""

    def misfit(cause: str) -> UsageError:
        return UsageError(
            f"the earlier run's weights do not fit {card.model} as it is built now: {cause}. "
            f"Use the same code for it, and --size {as_flag(earlier.size)}"
        )

    inherited = classifier.in_order(weights)
    if inherited is None:
        raise misfit(naming.difference(weights, classifier.names))
    values = classifier.network.get_weights()
    by_class = {
        i
        for i in classifier.head
        if values[i].shape[-1:] == (len(card.classes),)
        and inherited[i].shape == (*values[i].shape[:-1], len(earlier.classes))
    }
    column = {name: i for i, name in enumerate(earlier.classes)}
    kept = [i for i, name in enumerate(card.classes) if name in column]
    for i, value in enumerate(inherited):
        if i in by_class:
            values[i][..., kept] = value[..., [column[card.classes[k]] for k in kept]]
        elif value.shape == values[i].shape:
            values[i] = value
        else:
            raise misfit(f"{classifier.names[i]} was {value.shape}, and is {values[i].shape}")
    if not by_class and card.classes != earlier.classes:
        raise UsageError(
            f"the head of {card.model} has no column for each class, so its weights suit only "
            "the earlier run's classes. End it in Dense(num_classes), or leave out --weights"
        )
    classifier.assign(values)
    return len(kept)


def import_function(name: str) -> ModelFunction:
    """Only for a name that the user gave. One in a model's card may be anyone's."""
    module, function = name.split(":")
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that nothing there passes for a library.
    try:
        found: ModelFunction = operator.attrgetter(function)(importlib.import_module(module))
    except (AttributeError, ImportError) as error:
        raise _not_a_model_function(name, error) from error
    return found


def from_function(function: ModelFunction) -> Builder:
    def call(card: Card) -> Network:
        try:
            signature = inspect.signature(function)
            size = card.size if isinstance(card.size, int) else sides(card.size)
            arguments = (len(card.classes), size)[: len(signature.parameters)]
            signature.bind(*arguments)
        except TypeError as error:
            raise _not_a_model_function(card.model, error) from error
        return adopt(function(*arguments), lambda pixels: pixels, card)

    return call


def adopt(model: object, scaling: Scaling, card: Card) -> Network:
    """Checks a model that was made elsewhere, and finds its head."""
    if not isinstance(model, keras.Model):
        raise UsageError(f"{card.model} returned {type(model).__name__}, not a keras.Model")
    try:
        scores = model(np.zeros((1, *image_shape(card.size)), np.float32))
    except ValueError as error:
        raise UsageError(
            f"{card.model} refuses images of --size {as_flag(card.size)}: {error}"
        ) from error
    shape = tuple(scores.shape) if keras.ops.is_tensor(scores) else None
    if shape != (1, len(card.classes)):
        gives = f"a {type(scores).__name__}" if shape is None else f"the shape {shape[1:]}"
        raise UsageError(
            f"{card.model} must give a logit for each of {len(card.classes)} classes, but gives "
            f"{gives}. End it in Dense(num_classes)"
        )
    if not model.trainable_weights:
        raise UsageError(f"{card.model} has no weights to train. End it in Dense(num_classes)")
    return Network(model, scaling, find_head(model, card.size))


def _not_a_model_function(name: str, error: Exception) -> UsageError:
    return UsageError(
        f"cannot use --model {name}: {error}. It must be a function of (num_classes, size), in a "
        "module found from this folder or PYTHONPATH"
    )


def _with_head(features: keras.Model, scaling: Scaling, card: Card) -> Network:
    # On good features, a random head would only send noise into the backbone.
    start = "zeros" if card.pretrained else "glorot_uniform"
    head = keras.layers.Dense(len(card.classes), kernel_initializer=start, dtype="float32")
    return Network(keras.Model(features.input, head(features.output)), scaling, Head(head.weights))


def _built_in(card: Card, download: bool) -> Network:
    if card.model not in BACKBONES:
        features = _BUILT_IN[card.model](card.size)
    else:
        features = on_keras.build(card)
        if card.pretrained and download:
            on_keras.assign(features, pretrained(card.model, card.size, card.blocks or [BLOCKS]))
    return _with_head(features, standardise(network.MEAN, network.DEVIATION), card)


def _applications() -> dict[str, Callable[..., keras.Model]]:
    found = inspect.getmembers(keras.applications, inspect.isfunction)
    return {name.lower(): function for name, function in found}


def _application(card: Card, download: bool) -> Network:
    make = _applications()[card.model.lower()]
    try:
        features = make(
            include_top=False,
            weights="imagenet" if card.pretrained and download else None,
            input_shape=image_shape(card.size),
            pooling="avg",
        )
    except ValueError as error:
        raise UsageError(
            f"cannot build {card.model} at --size {as_flag(card.size)}: {error}"
        ) from error
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise NoWeightsError(
            f"cannot download the pretrained weights of {card.model}: {error}. Check the "
            "network, put the file in ~/.keras/models, or start afresh with --weights none"
        ) from error
    if card.pretrained and not download and card.model.lower().startswith("efficientnetb"):
        features = _as_pretrained_efficientnet(features)
    return _with_head(features, importlib.import_module(make.__module__).preprocess_input, card)


def _as_pretrained_efficientnet(features: keras.Model) -> keras.Model:
    """Keras adds a scaling layer to these only when it downloads their weights."""
    rescaling = keras.layers.Rescaling([deviation**-0.5 for deviation in network.DEVIATION])

    def call(layer: keras.Layer, *arguments: object, **keywords: object) -> keras.KerasTensor:
        output = layer(*arguments, **keywords)
        return rescaling(output) if isinstance(layer, keras.layers.Normalization) else output

    return keras.models.clone_model(features, clone_function=lambda same: same, call_function=call)


def _preset(card: Card, download: bool, saved: Weights) -> Network:
    arrays: Sequence[Array] = list(saved.values()) if isinstance(saved, Mapping) else saved
    features = next((a.shape[0] for a in reversed(arrays) if a.ndim == 2), None)
    model, scaling, has_head = presets.load(card, card.pretrained and download, features)
    for part in naming.walk(model):
        if isinstance(part.layer, keras.layers.Conv2D) and part.layer.kernel.shape[2] == 1:
            part.layer.convolution_op = functools.partial(_depthwise, part.layer)
    if not has_head:
        return _with_head(model, scaling, card)
    return Network(model, scaling, Head(presets.last_layer(model).weights))


def _depthwise(layer: keras.Layer, images: Tensor, kernel: Tensor) -> Tensor:
    """KerasHub writes it as a grouped convolution, which on a CPU is many times slower."""
    kernel = keras.ops.reshape(kernel, (*layer.kernel_size, layer.groups, -1))
    return keras.ops.depthwise_conv(
        images, kernel, layer.strides, layer.padding, layer.data_format, layer.dilation_rate
    )
