"""An exported model as a function, on the runtime that answers soonest."""

import functools
import importlib.util
import math
from collections.abc import Callable, Mapping

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import UsageError
from shardline._base.progress import Progress
from shardline._model import startup
from shardline._model.card import Card
from shardline._model.dinov2.weights import BACKBONES, BLOCKS, HEAD_BIAS, HEAD_KERNEL
from shardline._model.graph import assembly
from shardline._model.sizes import image_shape
from shardline._storage.folders import Folder

Network = Callable[[Array], Array]  # From uint8 pixels to logits.

_FEW_IMAGES = 8
_MANY_IMAGES = 500
_SURE = 2.2  # In logits: odds of nine to one.
_TRIED_SHARE = 1 / 8


def load_network(
    folder: Folder, card: Card, device: str = "auto", threads: int = 0, hurried: float = 0
) -> Network:
    """`hurried` is how many images there are, if answers that are nearly exact will do."""
    with Progress("Loading the model"):
        is_ours = card.model in BACKBONES and importlib.util.find_spec("onnxruntime")
        weights = is_ours and startup.is_cpu(device) and assembly.weights_in(folder, card)
        if weights:
            on_cpu = functools.partial(_on_onnx_runtime, weights, card, threads)
            exact = on_cpu(False, 0 < hurried <= _FEW_IMAGES)
            if hurried < _MANY_IMAGES:
                return exact
            return functools.partial(rounded_where_sure, on_cpu(True, False), exact, card)
        return _on_tensorflow(folder, card, device)


def rounded_where_sure(rounded: Network, exact: Network, card: Card, images: Array) -> Array:
    """Rounding is too slight to change a clear answer. Where few are clear, it does not pay."""

    def are_sure(logits: Array) -> Array:
        if card.multi_label:
            bars = np.array(card.thresholds or 0.5)
            return np.asarray(np.abs(logits - np.log(bars / (1 - bars))).min(axis=1) > _SURE)
        second, first = np.partition(logits, -2, axis=1)[:, -2:].T
        return np.asarray(first - second > _SURE)

    tried = math.ceil(_TRIED_SHARE * len(images))
    logits = np.zeros((len(images), len(card.classes)), np.float32)
    is_sure = np.zeros(len(images), bool)
    for part in (slice(tried), slice(tried, None)):
        if len(images[part]) and (not part.start or is_sure[:tried].mean() > 0.5):
            logits[part] = rounded(images[part])
            is_sure[part] = are_sure(logits[part])
    if not is_sure.all():
        logits[~is_sure] = exact(images[~is_sure])
    return logits


def _on_onnx_runtime(
    weights: Mapping[str, Array], card: Card, threads: int, rounded: bool, is_brief: bool
) -> Network:
    from shardline._model.dinov2.on_cpu import Frozen

    features = Frozen(weights, card.size, card.blocks or [BLOCKS], rounded, threads, is_brief)
    kernel, bias = weights[HEAD_KERNEL], weights[HEAD_BIAS]
    # BLAS would leave its threads spinning.
    return lambda images: (
        (np.einsum("if,fc->ic", features(images), kernel) + bias) / card.temperature
    )


def _on_tensorflow(folder: Folder, card: Card, wanted: str) -> Network:
    startup.load_tensorflow("local" if wanted == "tpu" else "")
    import tensorflow as tf

    from shardline._model.graph import saved_model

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
        lambda images: model.logits(images),
        [tf.TensorSpec((None, *image_shape(card.size)), tf.uint8)],
        autograph=False,
        jit_compile=wanted == "tpu",
    )

    def on_device(images: Array) -> Array:
        with tf.device(devices[0]):
            return np.asarray(answer(images))

    return on_device
