"""Each export's answers beside the SavedModel's, for `small`, ResNet-18 and the default backbone.

    .venv/bin/python -m benchmarks.serving.exports flower_photos/ [small] [ResNet-18] [default]

ONNX Runtime and LiteRT run the files here, on every photo. Exits with 1 if a goal is missed.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

import shardline

MODELS = {
    "small": {"model": "small", "epochs": 8},
    "ResNet-18": {"model": "hf://timm/resnet18.a1_in1k", "size": 160, "head_only": True},
    "default": {},
}


def measure(dataset: Path, output: Path) -> bool:
    model = tf.saved_model.load(str(output / "model")).signatures["pixels"]
    size = model.inputs[0].shape[1]
    opened = shardline.open(dataset)
    images = [
        image[None]
        for split in opened.splits
        for batch in opened.batches(split, 64, size, training=False)
        for image in batch.images
    ]
    expected = [np.argmax(model(tf.constant(image))["probabilities"]) for image in images]

    shardline.export(output, output / "m.onnx")
    session = onnxruntime.InferenceSession(output / "m.onnx")
    onnx = [session.run(None, {"pixels": image})[0].argmax() for image in images]
    shardline.export(output, output / "m.tflite")
    runner = Interpreter(str(output / "m.tflite"), num_threads=2).get_signature_runner()
    litert = [runner(pixels=image)["probabilities"].argmax() for image in images]
    agreement = [np.mean(np.equal(answers, expected)) for answers in (onnx, litert)]

    int8 = shardline.export(output, output / "int8.tflite", int8=True, max_loss=101)
    lost = 100 * (int8["original_accuracy"] - int8["accuracy"])
    print(
        f"{output.name}: of {len(images)} photos, ONNX agrees on {agreement[0]:.1%} and LiteRT on "
        f"{agreement[1]:.1%}. int8 loses {lost:.1f} points on {int8['images']} held-out ones"
        f"{', and is refused without --max-loss' if lost >= 2 else ''}",
        flush=True,
    )
    return min(agreement) >= 0.99


def main(photos: str, *names: str) -> int:
    met = []
    with tempfile.TemporaryDirectory() as scratch:
        dataset = Path(scratch, "dataset")
        shardline.pack(photos, dataset, split="train=0.7,test=0.3")
        for name in names or MODELS:
            shardline.train(dataset, Path(scratch, name), **MODELS[name])
            met.append(measure(dataset, Path(scratch, name)))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
