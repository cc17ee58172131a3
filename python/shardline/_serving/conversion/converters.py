"""A trained model in other formats. Each writes a local file, and returns a way to run it."""

import contextlib
import json
import logging
import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from shardline._base.arrays import Array
from shardline._base.console import printable
from shardline._base.errors import import_extra
from shardline._base.escapes import escape
from shardline._model import card as cards
from shardline._model import models
from shardline._model.card import Card
from shardline._model.exported import Exported
from shardline._model.graph import saved_model, signatures
from shardline._model.sizes import image_shape, sides
from shardline._serving.conversion.agreement import Runner
from shardline._storage.folders import Folder

_ONNX_OPSET = 17
_CROPS = {
    "center": "take the central 7/8 of the largest part that has this aspect",
    "full": "take the whole image",
    "pad": "keep its aspect, and centre it on black",
}


@dataclass(frozen=True)
class Original:
    folder: Folder
    card: Card
    model: Any  # The SavedModel.

    def probabilities(self, pixels: Array | tf.Tensor) -> tf.Tensor:
        return signatures.probabilities(self.model.logits(pixels), self.card)

    def function(self) -> Any:
        pixels = tf.TensorSpec((None, *image_shape(self.card.size)), tf.uint8, "pixels")
        return tf.function(
            lambda pixels: {"probabilities": self.probabilities(pixels)}, [pixels], autograph=False
        )

    def metadata(self) -> str:
        height, width = sides(self.card.size)
        preprocessing = (
            "Turn the image upright and lay it on its background; "
            f"{_CROPS[self.card.eval_crop]}; resize it to {height} high and {width} wide, "
            "antialiased; give RGB from 0 to 255, as [batch, height, width, 3]"
        )
        return json.dumps(json.loads(self.card.to_json()) | {"preprocessing": preprocessing})


def to_onnx(original: Original, path: Path) -> Runner:
    tf2onnx, onnx, runtime = import_extra("export", "tf2onnx.convert", "onnx", "onnxruntime")
    function = original.function()
    with _without_log("tf2onnx"):
        model, _ = tf2onnx.from_function(
            function,
            function.input_signature,
            opset=_ONNX_OPSET,
            custom_op_handlers={"Erfc": (_erfc_in_onnx, [])},
        )
    classes = json.dumps([escape(name) for name in original.card.classes])
    onnx.helper.set_model_props(model, {"classes": classes, "shardline": original.metadata()})
    onnx.save(model, path)
    session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


def _erfc_in_onnx(graph: Any, node: Any, name: str, _: object) -> None:
    """GELU is written with erfc, and ONNX has only erf."""
    one = graph.make_const(f"{name}/one", np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type, node.domain = "Sub", ""
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def to_litert(original: Original, path: Path, examples: Array | None = None) -> Runner:
    """With `examples`, it is quantised to int8 on them."""
    (runtime,) = import_extra("export", "ai_edge_litert.interpreter")
    inlined = replace(original, model=saved_model.load(original.folder, to_convert=True))
    function = inlined.function().get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], inlined.model)
    if examples is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in examples)
    path.write_bytes(converter.convert())
    _attach_metadata(original, path)  # LiteRT's own tools look for a zip at the end of a model.
    interpreter = runtime.Interpreter(str(path), num_threads=os.cpu_count())
    interpreter.allocate_tensors()

    def run_one(image: Array) -> Array:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image[None])
        interpreter.invoke()
        return np.asarray(interpreter.get_tensor(interpreter.get_output_details()[0]["index"])[0])

    return lambda pixels: np.stack([run_one(image) for image in pixels])


def to_keras(original: Original, path: Path, function: str = "") -> Runner:
    build = models.import_function(function) if function else None
    Exported(original.folder, original.card).keras_model(build).save(path)
    _attach_metadata(original, path)
    model = keras.saving.load_model(path)
    return lambda pixels: signatures.probabilities(model(np.float32(pixels)), original.card).numpy()


def to_saved_model(original: Original, path: Path, top: int) -> Runner:
    module = tf.Module()
    for name in ("weights", "logits", "embed", "temperature"):
        if hasattr(original.model, name):
            setattr(module, name, getattr(original.model, name))
    extras = {cards.FILE: original.card.to_json()}
    if original.folder.has(cards.ARCHITECTURE):
        with original.folder.read(cards.ARCHITECTURE) as file:
            extras[cards.ARCHITECTURE] = file.read_text()
    saved_model.save(module, signatures.add_signatures(module, original.card, top), extras, path)
    model = tf.saved_model.load(str(path))
    return lambda pixels: model.signatures["pixels"](tf.constant(pixels))["probabilities"].numpy()


def _attach_metadata(original: Original, path: Path) -> None:
    names = "".join(f"{printable(name)}\n" for name in original.card.classes)
    with zipfile.ZipFile(path, "a") as archive:
        for name, text in {"labels.txt": names, "shardline.json": original.metadata()}.items():
            archive.writestr(zipfile.ZipInfo(name), text)


@contextlib.contextmanager
def _without_log(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)
