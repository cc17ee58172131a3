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


def convert(original: Original, path: Path, int8: bool) -> Runner:
    """In `int8`, weights multiply in 8 bits, and everything between them stays in float."""
    (runtime,) = import_extra("export", "ai_edge_litert.interpreter")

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
    path.write_bytes(_described(converter.convert(), original.outputs))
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


def _described(content: bytes, outputs: list[str]) -> bytes:
    """With its outputs in that order, and the metadata."""
    flatbuffers, schema = import_extra(
        "export", "flatbuffers", "ai_edge_litert.schema_py_generated"
    )
    model = schema.ModelT.InitFromPackedBuf(content)
    places = {each.name.decode(): each.tensorIndex for each in model.signatureDefs[0].outputs}
    model.subgraphs[0].outputs = [places[name] for name in outputs]

    def labelled(name: str) -> dict[int, Any]:
        return {
            0: name,
            6: [{0: f"{name if name != outputs[0] else 'labels'}.txt", 2: _AXIS_LABELS}],
        }

    pixels = {0: "pixels", 3: {0: _IMAGE, 1: {0: _RGB}}}
    metadata = {0: "Shardline", 3: [{2: [pixels], 3: [*map(labelled, outputs)]}], 7: "1.0.0"}
    builder = flatbuffers.Builder()
    builder.Finish(_written(builder, metadata), b"M001")
    model.buffers.append(schema.BufferT())
    model.buffers[-1].data = np.frombuffer(builder.Output(), np.uint8)
    model.metadata.append(schema.MetadataT())
    model.metadata[-1].name, model.metadata[-1].buffer = "TFLITE_METADATA", len(model.buffers) - 1
    builder = flatbuffers.Builder(len(content))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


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
