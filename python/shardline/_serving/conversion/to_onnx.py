"""A trained model as an ONNX file."""

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from shardline._base.errors import import_extra
from shardline._base.escapes import escape
from shardline._serving.conversion.agreement import Runner
from shardline._serving.conversion.converters import Original, one_by_one

_OPSET = 17
_OPSET_TO_RESIZE = 18  # It has antialiasing.


def convert(original: Original, path: Path, int8: bool) -> Runner:
    tf2onnx, onnx, runtime = import_extra("export", "tf2onnx.convert", "onnx", "onnxruntime")
    with _without_log():
        model, _ = tf2onnx.from_function(
            original.function,
            original.function.input_signature,
            opset=_OPSET_TO_RESIZE if original.any_size else _OPSET,
            custom_op_handlers={"Erfc": (_erfc, []), "ScaleAndTranslate": (_resize, [])},
        )
        model.graph.output.sort(key=lambda output: original.outputs.index(output.name))
        if int8:
            model = _in_int8(model, path)
    classes = json.dumps([escape(name) for name in original.card.classes])
    onnx.helper.set_model_props(model, {"classes": classes, "shardline": original.metadata()})
    onnx.save(model, path)
    session = runtime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    # In int8, an answer depends a little on the rest of its batch.
    return one_by_one(
        lambda pixels: dict(
            zip(original.outputs, session.run(None, {"pixels": pixels}), strict=True)
        )
    )


def _in_int8(model: Any, scratch: Path) -> Any:
    """Matrices multiply in int8. Convolutions are only stored so, as that is the faster."""
    onnx, quantization = import_extra("export", "onnx", "onnxruntime.quantization")
    constants = {each.name: each for each in model.graph.initializer}
    for name in sorted(
        {n.input[1] for n in model.graph.node if n.op_type == "Conv"} & {*constants}
    ):
        kernel = onnx.numpy_helper.to_array(constants[name])
        steps = np.abs(kernel).max(axis=(1, 2, 3), keepdims=True) / 127 + np.float32(1e-12)
        whole = np.round(kernel / steps).astype(np.int8)
        constants[name].CopyFrom(onnx.numpy_helper.from_array(whole, f"{name}/whole"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(steps, f"{name}/steps"))
        make = onnx.helper.make_node
        model.graph.node.insert(0, make("Mul", [f"{name}/wide", f"{name}/steps"], [name]))
        model.graph.node.insert(0, make("Cast", [f"{name}/whole"], [f"{name}/wide"], to=1))
    # Without VNNI, sums of products of weights in the full range overflow.
    quantization.quantize_dynamic(model, scratch, ["MatMul"], per_channel=True, reduce_range=True)
    return onnx.load(scratch)


def _erfc(graph: Any, node: Any, name: str, _: object) -> None:
    """GELU is written with erfc, and ONNX has only erf."""
    one = graph.make_const(f"{name}/one", np.ones((), np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type, node.domain = "Sub", ""
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _resize(graph: Any, node: Any, name: str, _: object) -> None:
    """For `tf.image.resize` with antialiasing."""

    def made(kind: str, *inputs: str, **attributes: object) -> str:
        return str(graph.make_node(kind, list(inputs), attributes).output[0])

    planes = made("Transpose", made("Cast", node.input[0], to=1), perm=[0, 3, 1, 2])
    leading = graph.make_const(f"{name}/leading", np.array([1, 3])).output[0]
    sizes = made("Concat", leading, made("Cast", node.input[1], to=7), axis=0)
    resized = made("Resize", planes, "", "", sizes, mode="linear", antialias=1, exclude_outside=1)
    node.type, node.domain = "Identity", ""
    node.attr.clear()
    graph.replace_inputs(node, [made("Transpose", resized, perm=[0, 2, 3, 1])])


@contextlib.contextmanager
def _without_log() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(level)
