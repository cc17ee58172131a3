"""The default model in int8, its student, and the student's network trained without a teacher.

    .venv/bin/python -m benchmarks.serving.exports SETS SCRATCH NAME [default] [student] [alone]

Runs in SCRATCH are reused. Each file is scored on the whole test split.
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import shardline

RECIPE = ("model", "size", "epochs", "augment", "batch_size", "learning_rate", "layer_decay")


def accuracy(file: Path, dataset: shardline.Dataset, size: int) -> float:
    if file.suffix == ".onnx":
        session = onnxruntime.InferenceSession(file)

        def answer(pixels):
            return session.run(None, {"pixels": pixels})[0]
    else:
        runner = Interpreter(str(file), num_threads=2).get_signature_runner()

        def answer(pixels):
            return runner(pixels=pixels)["probabilities"]

    batches = dataset.batches("test", 1, size, eval_crop="full")
    return np.mean([answer(batch.images).argmax() == batch.labels[0] for batch in batches])


def main(sets: Path, scratch: Path, name: str, *models: str) -> None:
    teacher, student = scratch / name, scratch / f"{name}-student"
    result, dataset = shardline.run(sets / name, teacher), teacher / "dataset"
    for model in models or ("default", "student", "alone"):
        output = teacher if model == "default" else scratch / f"{name}-{model}"
        if model == "student":
            result = shardline.train(dataset, output, teacher=teacher)
        elif model == "alone":
            options = json.loads((student / "options.json").read_text())
            recipe = {key: options[key] for key in (*RECIPE, "batch_statistics")}
            result = shardline.train(dataset, output, **recipe)
        test = result["metrics"]["test"]
        print(f"{name}, {model}: {test.get('all', test)['accuracy']:.4f}", flush=True)
        size = json.loads((output / "options.json").read_text())["size"]
        for ending in ("tflite", "onnx") if model != "alone" else ():
            file = scratch / f"{name}-{model}.{ending}"
            made = shardline.export(output, file, int8=True, max_loss=101)
            print(
                f"  {ending} in int8: {accuracy(file, shardline.open(dataset), size):.4f}, "
                f"{made['bytes'] / 1e6:.1f} MB, {made['latency_ms']} ms",
                flush=True,
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
