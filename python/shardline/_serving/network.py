"""An exported model as a function, on the runtime that answers soonest."""

import functools
import importlib.util
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from shardline import _engine
from shardline._base.arrays import Array
from shardline._base.errors import UsageError
from shardline._base.progress import Progress
from shardline._model import startup
from shardline._model.card import Card
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, HEAD_BIAS, HEAD_KERNEL
from shardline._model.graph import assembly
from shardline._model.landmarks import Landmarks
from shardline._model.sizes import image_shape
from shardline._serving.answers import leads_of
from shardline._storage.folders import Folder

_FEW_IMAGES = 8
_MANY_IMAGES = 500
_SURE = 2.2  # In logits: odds of nine to one.
_SURELY_NEAR = 0.02
_TRIED_SHARE = 1 / 8


class Answers(NamedTuple):
    logits: Array
    embeddings: Array
    nearness: Array  # Negative for an image that is not known.


class Network(NamedTuple):
    """Its functions take uint8 pixels."""

    answers: Callable[[Array], Answers]
    # If it can tell: what each patch adds to the likeliest class's lead.
    evidence: Callable[[Array], Array] | None = None

    def __call__(self, images: Array) -> Array:
        return self.answers(images).logits


def decoder_for(card: Card, threads: int = 0) -> Any:
    """From files or records to that model's pixels."""
    return _engine.native().BatchDecoder(card.to_json(), threads)


def load_network(
    folder: Folder,
    card: Card,
    device: str = "auto",
    threads: int = 0,
    hurried: float = 0,
    rounded: bool = False,
) -> Network:
    """`hurried` is how many images there are, if answers that are nearly exact will do.

    If they may be `rounded`, even close ones are taken from int8.
    """
    with Progress("Loading the model"):
        is_ours = card.model in BACKBONES and importlib.util.find_spec("onnxruntime")
        weights = is_ours and startup.is_cpu(device) and assembly.weights_in(folder, card)
        if not weights:
            return _on_tensorflow(folder, card, device)
        from shardline._model.dinov2.on_cpu import Frozen, evidence

        frozen = functools.partial(
            Frozen, size=card.size, blocks=card.blocks or [BLOCKS], threads=threads
        )

        def answering(in_int8: bool) -> Callable[[Array], Answers]:
            features = frozen(weights, rounded=in_int8, is_brief=0 < hurried <= _FEW_IMAGES)
            return lambda images: _from_features(features(images), weights, card)

        answers = answering(rounded)
        if hurried >= _MANY_IMAGES:
            answers = functools.partial(rounded_where_sure, answering(True), answers, card)
        bare = {name: each for name, each in weights.items() if not name.startswith("reading")}
        tokens = functools.cache(lambda: frozen(bare, rounded=False))
        return Network(answers, lambda images: evidence(tokens()(images), weights, card.size))


def rounded_where_sure(
    rounded: Callable[[Array], Answers],
    exact: Callable[[Array], Answers],
    card: Card,
    images: Array,
) -> Answers:
    """Rounding is too slight to change a clear answer. Where few are clear, it does not pay."""

    def are_sure(logits: Array, _: Array, nearness: Array) -> Array:
        lead = leads_of(logits, card.multi_label, card.thresholds)
        return np.asarray((lead > _SURE) & (np.abs(nearness) > _SURELY_NEAR))

    tried = math.ceil(_TRIED_SHARE * len(images))
    first = rounded(images[:tried])
    answers = Answers(*(np.resize(part, (len(images), *part.shape[1:])) for part in first))

    def take(rows: slice | Array, some: Answers) -> None:
        for whole, part in zip(answers, some, strict=True):
            whole[rows] = part

    if are_sure(*first).mean() > 0.5 and tried < len(images):
        take(slice(tried, None), rounded(images[tried:]))
        tried = len(images)
    if (is_open := ~are_sure(*answers) | (np.arange(len(images)) >= tried)).any():
        take(is_open, exact(images[is_open]))
    return answers


def _from_features(features: Array, weights: Mapping[str, Array], card: Card) -> Answers:
    # BLAS would leave its threads spinning.
    raw = np.einsum("if,fc->ic", features, weights[HEAD_KERNEL]) + weights[HEAD_BIAS]
    landmarks = Landmarks.among(weights)
    nearness = landmarks.nearness(features) if landmarks else np.ones(len(features))
    return Answers(raw / card.temperature, features, nearness)


def _on_tensorflow(folder: Folder, card: Card, wanted: str) -> Network:
    startup.load_tensorflow("local" if wanted == "tpu" else "")
    import tensorflow as tf

    from shardline._model.graph import saved_model, signatures

    if wanted == "tpu":
        from shardline._training.backends.tensorflow.hardware import connect_to_tpu

        connect_to_tpu("local")
    kinds = ("GPU", "CPU") if wanted == "auto" else (wanted.upper(),)
    devices = [device for kind in kinds for device in tf.config.list_logical_devices(kind)]
    if not devices:
        raise UsageError(f"TensorFlow finds no {wanted.upper()} here. Leave out --device")
    with tf.device(devices[0]):
        model = saved_model.load(folder)
    answer = tf.function(
        lambda images: signatures.answers_of(model, images),
        [tf.TensorSpec((None, *image_shape(card.size)), tf.uint8)],
        autograph=False,
        jit_compile=wanted == "tpu",
    )

    def on_device(images: Array) -> Answers:
        with tf.device(devices[0]):
            found = {name: np.asarray(value) for name, value in answer(images).items()}
        lacking = {"embeddings": found["logits"], "nearness": np.ones(len(images))}
        return Answers(**lacking | found)

    return Network(on_device)
