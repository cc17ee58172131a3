"""Turns --model into a classifier with the input scaling that its weights expect."""

import difflib
import importlib
import inspect
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from shardline._json import unescape
from shardline.errors import ShardlineError, UsageError, install_line
from shardline.training import networks
from shardline.training.card import Card
from shardline.training.classifier import Classifier, Scaling, leaf_layers

_BUILT_IN = {"small": networks.small, "resnet50_v1.5": networks.resnet50_v1_5}
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_USER_FUNCTION = re.compile(r"[\w.]+:\w+")


def has_pretrained_weights(model: str) -> bool:
    return model not in _BUILT_IN and not _USER_FUNCTION.fullmatch(model)


def build(card: Card, seed: int, precision: str = "float32", frozen: bool = False) -> Classifier:
    keras.utils.set_random_seed(seed % 2**32)
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        return Classifier(*_builder(card.model)(card), frozen=frozen)
    finally:
        keras.config.set_dtype_policy("float32")


def inherit(classifier: Classifier, card: Card, earlier: Card, weights: Sequence[Any]) -> int:
    """Takes an earlier run's weights, and returns how many classes kept their part of the head."""
    column = {name: i for i, name in enumerate(earlier.classes)}
    kept = [i for i, name in enumerate(card.classes) if name in column]
    values = classifier.network.get_weights()

    def shapes(arrays: Sequence[Any]) -> list[Any]:
        return [a.shape[:-1] if i in classifier.head else a.shape for i, a in enumerate(arrays)]

    if shapes(values) != shapes(weights):
        raise UsageError(
            f"the earlier run's weights do not fit {card.model} as it is built now. "
            f"Use the same code for it, and --size {earlier.size}"
        )
    for i, value in enumerate(weights):
        if i in classifier.head:
            values[i][..., kept] = value[..., [column[card.classes[k]] for k in kept]]
        else:
            values[i] = value
    classifier.network.set_weights(values)
    return len(kept)


def _builder(model: str) -> Callable[[Card], tuple[Any, Scaling]]:
    if model in _BUILT_IN:
        return _built_in
    if _USER_FUNCTION.fullmatch(model):
        return _users_own
    if model.lower() in _applications():
        return _application
    if "://" in model or Path(unescape(model), "config.json").is_file():
        return _preset
    presets = _keras_hub().models.ImageClassifier.presets if "_" in model else []
    if model in presets:
        return _preset
    names = [*_BUILT_IN, *_applications(), *presets]
    close = difflib.get_close_matches(model.lower(), names, n=1)
    raise UsageError(
        f"there is no model called {model}.{f' Did you mean {close[0]}?' if close else ''} "
        "--model takes small, resnet50_v1.5, a Keras Application such as ResNet50, a KerasHub "
        "preset's name, hf:// address or folder, or package.module:function"
    )


def _with_head(features: Any, card: Card) -> Any:
    # On good features, a random head would only send noise into the backbone.
    start = "zeros" if card.pretrained else "glorot_uniform"
    head = keras.layers.Dense(len(card.classes), kernel_initializer=start, dtype="float32")
    return keras.Model(features.input, head(features.output))


def _standardise(mean: Sequence[float], deviation: Sequence[float]) -> Scaling:
    centre, spread = 255 * np.array([mean, deviation], np.float32)
    return lambda pixels: (pixels - centre) / spread


def _built_in(card: Card) -> tuple[Any, Scaling]:
    network = _with_head(_BUILT_IN[card.model](card.size), card)
    return network, _standardise(_IMAGENET_MEAN, _IMAGENET_DEVIATION)


def _applications() -> dict[str, Any]:
    found = inspect.getmembers(keras.applications, inspect.isfunction)
    return {name.lower(): function for name, function in found}


def _application(card: Card) -> tuple[Any, Scaling]:
    make = _applications()[card.model.lower()]
    try:
        features = make(
            include_top=False,
            weights="imagenet" if card.pretrained else None,
            input_shape=(card.size, card.size, 3),
            pooling="avg",
        )
    except ValueError as error:
        raise UsageError(f"cannot build {card.model} at --size {card.size}: {error}") from error
    except Exception as error:  # Keras reports a failed download as a bare Exception.
        raise ShardlineError(
            f"cannot download the pretrained weights of {card.model}: {error}. Check the "
            "network, put the file in ~/.keras/models, or start afresh with --weights none"
        ) from error
    return _with_head(features, card), importlib.import_module(make.__module__).preprocess_input


def _keras_hub() -> Any:
    try:
        return importlib.import_module("keras_hub")
    except ImportError as error:
        raise ShardlineError(
            f"cannot import KerasHub: {error}. For a release that suits Keras, run: "
            + install_line("train")
        ) from error


def _preset(card: Card) -> tuple[Any, Scaling]:
    keras_hub, preset = _keras_hub(), unescape(card.model)
    try:
        task = keras_hub.models.ImageClassifier.from_preset(
            preset, load_weights=card.pretrained, num_classes=len(card.classes)
        )
        scaling = _preset_scaling(task, preset)
    except Exception as error:  # Each hub's client has exceptions of its own.
        cause = str(error).strip().partition("\n")[0]
        raise ShardlineError(
            f"cannot load the preset {card.model}: {cause}. Check the network, the name, and "
            "that KerasHub has an image classifier for it"
        ) from error
    if task.input_shape[1] not in (None, card.size):
        raise UsageError(f"{card.model} works at one size only. Use --size {task.input_shape[1]}")
    if card.pretrained:
        task.output_dense.kernel.assign(np.zeros(task.output_dense.kernel.shape))
    return task, scaling


def _preset_scaling(task: Any, preset: str) -> Scaling:
    converter = getattr(task.preprocessor, "image_converter", None)
    if converter is not None:
        scale = np.float32(1 if converter.scale is None else converter.scale)
        offset = np.float32(0 if converter.offset is None else converter.offset)
        return lambda pixels: pixels * scale + offset

    # KerasHub converts a Transformers model's weights, but not its scaling.
    path = Path(preset, "preprocessor_config.json")
    if preset.startswith("hf://"):
        import huggingface_hub

        path = Path(huggingface_hub.hf_hub_download(preset.removeprefix("hf://"), path.name))
    config = json.loads(path.read_bytes())
    return _standardise(config["image_mean"], config["image_std"])


def _users_own(card: Card) -> tuple[Any, Scaling]:
    module, name = card.model.split(":")
    try:
        make = getattr(importlib.import_module(module), name)
        signature = inspect.signature(make)
        arguments = (len(card.classes), card.size)[: len(signature.parameters)]
        signature.bind(*arguments)
    except (AttributeError, ImportError, TypeError) as error:
        raise UsageError(
            f"cannot use --model {card.model}: {error}. It must be a function of (num_classes, "
            "size), in a module found from this folder or PYTHONPATH"
        ) from error
    network = make(*arguments)
    if not isinstance(network, keras.Model):
        raise UsageError(f"{card.model} returned {type(network).__name__}, not a keras.Model")
    _check_gives_logits(network, card)
    return network, lambda pixels: pixels


def _check_gives_logits(network: Any, card: Card) -> None:
    try:
        shape = np.shape(network(np.zeros((1, card.size, card.size, 3), np.float32)))
    except ValueError as error:
        raise UsageError(f"{card.model} refuses images of --size {card.size}: {error}") from error
    last = list(leaf_layers(network))[-1]
    if getattr(last, "activation", None) in (keras.activations.softmax, keras.activations.sigmoid):
        last.activation = keras.activations.linear  # The loss and the export apply their own.
    if tuple(shape) != (1, len(card.classes)) or isinstance(last, keras.layers.Softmax):
        raise UsageError(
            f"{card.model} must give a logit for each of {len(card.classes)} classes, but ends in "
            f"{type(last).__name__} with shape {tuple(shape)[1:]}. End it in Dense(num_classes)"
        )
    if not network.trainable_weights:
        raise UsageError(f"{card.model} has no weights to train. End it in Dense(num_classes)")
