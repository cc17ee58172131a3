"""KerasHub's image classifiers, with a new last layer."""

import importlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

import keras
import numpy as np

from shardline._console import say
from shardline._json import unescape
from shardline.errors import ShardlineError, UsageError, install_line
from shardline.training.card import Card
from shardline.training.classifier import Scaling, standardise
from shardline.training.sizes import as_flag, sides


def names() -> list[str]:
    return list(_keras_hub().models.ImageClassifier.presets)


def load(card: Card, load_weights: bool, features: int | None) -> tuple[keras.Model, Scaling]:
    """`features` is how many inputs the last layer had, where saved weights will be loaded."""
    classifiers, preset = _keras_hub().models.ImageClassifier, unescape(card.model)
    head = {"num_classes": len(card.classes), "head_dtype": "float32"}
    try:
        task = classifiers.from_preset(preset, load_weights=load_weights, **head)
        if load_weights and _neck(task):
            task = _with_pretrained_neck(task, preset, head)
        if features and getattr(task, "num_features", features) != features:
            task = _rebuilt(task, **head, num_features=features)
        scaling = _scaling(task, preset)
    except Exception as error:  # Each hub's client has exceptions of its own.
        cause = str(error).strip().partition("\n")[0]
        raise ShardlineError(
            f"cannot load the preset {card.model}: {cause}. Check the network, the name, and "
            "that KerasHub has an image classifier for it"
        ) from error
    height, width = task.input_shape[1:3]
    if height and (height, width) != sides(card.size):
        fixed = height if height == width else as_flag((height, width))
        raise UsageError(f"{card.model} works at one size only. Use --size {fixed}")
    last = last_layer(task)
    # A preset may have been saved with a softmax.
    last.activation, task.activation = keras.activations.linear, None
    if card.pretrained:
        last.kernel.assign(np.zeros(last.kernel.shape))
    return task, scaling


def last_layer(model: keras.Model) -> keras.Layer:
    last = model.layers[-1]
    return last_layer(last) if isinstance(last, keras.Model) else last


def _keras_hub() -> ModuleType:
    try:
        return importlib.import_module("keras_hub")
    except ImportError as error:
        raise ShardlineError(
            f"cannot import KerasHub: {error}. For a release that suits Keras, run: "
            + install_line("train")
        ) from error


def _neck(task: keras.Model) -> list[keras.Variable]:
    """The weights between the backbone and the last layer, such as MobileNetV3's convolution."""
    others = {id(weight) for weight in (*task.backbone.weights, *last_layer(task).weights)}
    return [weight for weight in task.weights if id(weight) not in others]


def _with_pretrained_neck(task: keras.Model, preset: str, head: dict[str, Any]) -> keras.Model:
    """Given a number of classes, KerasHub loads nothing but the backbone."""
    try:
        whole = type(task).from_preset(preset)
    except TypeError as error:
        if "num_classes" not in str(error):
            raise
        say(f"warning: {preset} holds only a backbone, so the layers after it start at random")
        return task
    task = _rebuilt(whole, **head)
    for weight, pretrained in zip(_neck(task), _neck(whole), strict=True):
        weight.assign(pretrained)
    return task


def _rebuilt(task: keras.Model, **changes: Any) -> keras.Model:
    """A task on the same backbone, with new layers after it."""
    kept = {"backbone": task.backbone, "preprocessor": task.preprocessor}
    return type(task).from_config(task.get_config() | kept | changes)


def _scaling(task: keras.Model, preset: str) -> Scaling:
    converter = getattr(task.preprocessor, "image_converter", None)
    if converter is not None:
        scale = np.array(1 if converter.scale is None else converter.scale, np.float32, ndmin=1)
        offset = np.array(0 if converter.offset is None else converter.offset, np.float32, ndmin=1)
        return lambda pixels: pixels * scale + offset

    # KerasHub converts a Transformers model's weights, but not its scaling.
    path = Path(preset, "preprocessor_config.json")
    if preset.startswith("hf://"):
        import huggingface_hub

        path = Path(huggingface_hub.hf_hub_download(preset.removeprefix("hf://"), path.name))
    config = json.loads(path.read_bytes())
    return standardise(config["image_mean"], config["image_std"])
