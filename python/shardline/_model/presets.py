"""KerasHub's presets: image classifiers with a new last layer, and bare backbones."""

import contextlib
import functools
import importlib
import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import keras
import numpy as np

from shardline._base.console import say
from shardline._base.errors import UsageError, first_line, install_line
from shardline._base.escapes import unescape
from shardline._model import backbones
from shardline._model.card import Card
from shardline._model.classifier import Scaling, standardise
from shardline._model.sizes import as_flag, image_shape, sides
from shardline._model.startup import STAGED, NoWeightsError

_NO_SUBCLASS = "Unable to find a subclass"  # KerasHub has no other sign that a task does not exist.
_KNOWN = (
    "hf://facebook/dinov2-small",
    "hf://timm/resnet50.a1_in1k",
    "hf://keras/siglip_base_patch16_224",
    "hf://keras/clip_vit_base_patch16",
)


class Preset(NamedTuple):
    model: keras.Model
    scaling: Scaling
    has_head: bool  # If not, the model ends in a vector of features.


def names() -> list[str]:
    return list(_keras_hub().models.Backbone.presets)


def load(card: Card, load_weights: bool, features: int | None) -> Preset:
    """`features` is how many inputs the last layer had, where saved weights will be loaded."""
    hub, preset = _keras_hub(), os.environ.get(STAGED) or unescape(card.model)
    try:
        # KerasHub prints a line for each weight that it takes from timm.
        with _showing_downloads(preset), contextlib.redirect_stdout(io.StringIO()):
            return _load(hub, preset, card, load_weights, features)
    except UsageError:
        raise
    except Exception as error:  # Each hub's client has exceptions of its own.
        raise NoWeightsError(
            f"cannot load the preset {card.model}: {first_line(error)}. Check the network and the "
            f"name. KerasHub loads these, among others: {', '.join(_KNOWN)}"
        ) from error


def _showing_downloads(preset: str) -> contextlib.AbstractContextManager[None]:
    if not preset.startswith("hf://"):
        return contextlib.nullcontext()  # Kaggle's client shows its own, also in a log.
    from shardline._model import downloads

    return downloads.with_progress()


def _load(
    hub: ModuleType, preset: str, card: Card, load_weights: bool, features: int | None
) -> Preset:
    if task := _classifier(hub, preset, card, load_weights, features):
        _check_size(task.input_shape, card)
        converter = getattr(task.preprocessor, "image_converter", None)
        return Preset(task, _scaling(converter, preset), has_head=True)
    backbone = _backbone(hub, preset, card, load_weights)
    _check_size(backbones.image_input(backbone).shape, card)
    scaling = _scaling(_converter(hub, preset), preset)
    return Preset(backbones.pooled(backbone, image_shape(card.size)), scaling, has_head=False)


def _classifier(
    hub: ModuleType, preset: str, card: Card, load_weights: bool, features: int | None
) -> keras.Model | None:
    head = {"num_classes": len(card.classes), "head_dtype": "float32"}
    try:
        task = hub.models.ImageClassifier.from_preset(preset, load_weights=load_weights, **head)
    except ValueError as error:
        if _NO_SUBCLASS in str(error):
            return None
        raise
    if load_weights and _neck(task):
        task = _with_pretrained_neck(task, preset, head)
    if features and getattr(task, "num_features", features) != features:
        task = _rebuilt(task, **head, num_features=features)
    last = last_layer(task)
    # A preset may have been saved with a softmax.
    last.activation, task.activation = keras.activations.linear, None
    if card.pretrained:
        last.kernel.assign(np.zeros(last.kernel.shape))
    return task


def _backbone(hub: ModuleType, preset: str, card: Card, load_weights: bool) -> keras.Model:
    """At the card's size if it can adapt to one, and else at its own."""
    from_preset = functools.partial(hub.models.Backbone.from_preset, preset, load_weights)
    try:
        return from_preset(image_shape=image_shape(card.size))
    except (TypeError, ValueError):
        return from_preset()


def _converter(hub: ModuleType, preset: str) -> keras.Layer | None:
    try:
        return hub.layers.ImageConverter.from_preset(preset)
    except ValueError as error:
        if _NO_SUBCLASS in str(error):
            return None
        raise


def _check_size(input_shape: tuple[int, ...], card: Card) -> None:
    height, width = input_shape[1:3]
    if height and (height, width) != sides(card.size):
        fixed = height if height == width else as_flag((height, width))
        raise UsageError(f"{card.model} works at one size only. Use --size {fixed}")


def last_layer(model: keras.Model) -> keras.Layer:
    last = model.layers[-1]
    return last_layer(last) if isinstance(last, keras.Model) else last


def _keras_hub() -> ModuleType:
    try:
        return importlib.import_module("keras_hub")
    except ImportError as error:
        raise NoWeightsError(
            f"cannot import KerasHub: {error}. For a release that suits Keras, run: "
            + install_line("train")
        ) from error


def _neck(task: keras.Model) -> list[keras.Variable]:
    """The weights between the backbone and the last layer, such as MobileNetV3's convolution."""
    others = {id(weight) for weight in (*task.backbone.weights, *last_layer(task).weights)}
    return [weight for weight in task.weights if id(weight) not in others]


def _with_pretrained_neck(
    task: keras.Model, preset: str, head: Mapping[str, object]
) -> keras.Model:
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


def _rebuilt(task: keras.Model, **changes: object) -> keras.Model:
    """A task on the same backbone, with new layers after it."""
    kept = {"backbone": task.backbone, "preprocessor": task.preprocessor}
    return type(task).from_config(task.get_config() | kept | changes)


def _scaling(converter: keras.Layer | None, preset: str) -> Scaling:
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


def revision_of(model: str) -> str:
    """The commit of an hf:// preset that has been loaded here. KerasHub follows the main branch."""
    if not model.startswith("hf://"):
        return ""
    import huggingface_hub

    file = huggingface_hub.try_to_load_from_cache(model.removeprefix("hf://"), "config.json")
    return Path(file).parent.name if isinstance(file, str) else ""
