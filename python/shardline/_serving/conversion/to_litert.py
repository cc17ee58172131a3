"""A trained model as a LiteRT file, with the metadata that MediaPipe reads."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from shardline._base.arrays import Array
from shardline._base.errors import import_extra
from shardline._serving.conversion.agreement import Runner
from shardline._serving.conversion.converters import Original, one_by_one

_IMAGE, _RGB, _AXIS_LABELS = 2, 1, 2  # From the enums of metadata_schema.fbs.
_FEWEST_IN_INT8 = 4096  # Rounding the input of a smaller kernel takes longer than it saves.


def convert(original: Original, path: Path, int8: bool) -> Runner:
    """In `int8`, weights multiply in 8 bits, and everything between them stays in float."""
    flatbuffers, runtime, schema = import_extra(
        "export", "flatbuffers", "ai_edge_litert.interpreter", "ai_edge_litert.schema_py_generated"
    )

    def as_scores(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """To MediaPipe, every output is a row of scores."""
        verdicts = original.function(pixels)
        marks = {
            name: tf.cast(verdicts[name], tf.float32)[:, None] for name in original.outputs[1:]
        }
        return {**verdicts, **marks}

    function = tf.function(as_scores, original.function.input_signature, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function()], original.model
    )
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    model = schema.ModelT.InitFromPackedBuf(converter.convert())
    _widen_slow_kernels(model, schema)
    _describe(model, original.outputs, schema, flatbuffers.Builder())
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())
    original.attach_metadata(path, {f"{name}.txt": f"{name}\n" for name in original.outputs[1:]})
    interpreter = runtime.Interpreter(str(path), num_threads=os.cpu_count())
    interpreter.allocate_tensors()
    (source,), results = interpreter.get_input_details(), interpreter.get_output_details()

    def run(image: Array) -> dict[str, Array]:
        interpreter.set_tensor(source["index"], image)
        interpreter.invoke()
        values = (interpreter.get_tensor(each["index"]) for each in results)
        return dict(zip(original.outputs, values, strict=True))

    return one_by_one(run)


def _widen_slow_kernels(model: Any, schema: Any) -> None:
    """Back to float. XNNPACK has no depthwise convolution of floats with int8 weights."""
    kinds, graph = schema.BuiltinOperator, model.subgraphs[0]
    tensors = [tensor for each in model.subgraphs for tensor in each.tensors]
    for operator in graph.operators:
        kind = model.operatorCodes[operator.opcodeIndex].builtinCode
        if kind not in (kinds.CONV_2D, kinds.DEPTHWISE_CONV_2D):
            continue
        kernel = graph.tensors[operator.inputs[1]]
        is_slow = kind == kinds.DEPTHWISE_CONV_2D or np.prod(kernel.shape) < _FEWEST_IN_INT8
        if kernel.type != schema.TensorType.INT8 or not is_slow:
            continue
        narrow, rounding = kernel.buffer, kernel.quantization
        steps = np.expand_dims(rounding.scale, [*{0, 1, 2, 3} - {rounding.quantizedDimension}])
        weights = model.buffers[narrow].data.view(np.int8).reshape(kernel.shape) * steps
        kernel.buffer = _add_buffer(model, schema, weights.astype("<f4").tobytes())
        kernel.type, kernel.quantization = schema.TensorType.FLOAT32, None
        if all(tensor.buffer != narrow for tensor in tensors):
            model.buffers[narrow].data = None


def _add_buffer(model: Any, schema: Any, content: bytes) -> int:
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(content, np.uint8)
    return len(model.buffers) - 1


def _describe(model: Any, outputs: list[str], schema: Any, builder: Any) -> None:
    """Puts its outputs in that order, and adds the metadata."""
    places = {each.name.decode(): each.tensorIndex for each in model.signatureDefs[0].outputs}
    model.subgraphs[0].outputs = [places[name] for name in outputs]

    def labelled(name: str) -> dict[int, Any]:
        return {
            0: name,
            6: [{0: f"{name if name != outputs[0] else 'labels'}.txt", 2: _AXIS_LABELS}],
        }

    pixels = {0: "pixels", 3: {0: _IMAGE, 1: {0: _RGB}}}
    metadata = {0: "Shardline", 3: [{2: [pixels], 3: [*map(labelled, outputs)]}], 7: "1.0.0"}
    builder.Finish(_written(builder, metadata), b"M001")
    model.metadata.append(schema.MetadataT())
    model.metadata[-1].name = "TFLITE_METADATA"
    model.metadata[-1].buffer = _add_buffer(model, schema, builder.Output())


def _written(builder: Any, value: Any) -> Any:
    """The offset of text, a list, or a table with its fields by number. An int is a byte."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, list):
        items = [_written(builder, each) for each in value]
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()
    offsets = {n: _written(builder, each) for n, each in value.items() if not isinstance(each, int)}
    builder.StartObject(max(value) + 1)
    for number, each in value.items():
        if number in offsets:
            builder.PrependUOffsetTRelativeSlot(number, offsets[number], 0)
        else:
            builder.PrependInt8Slot(number, each, 0)
    return builder.EndObject()
