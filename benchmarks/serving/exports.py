"""The default model in int8, its student, and the student's network trained without a teacher.

    .venv/bin/python -m benchmarks.serving.exports SETS SCRATCH NAME [default] [student] [alone]

Runs in SCRATCH are reused. Each file is scored on the whole test split.
"""

import functools
import json
import sys
import timeit
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

import shardline

RECIPE = ("model", "size", "epochs", "augment", "batch_size", "learning_rate", "layer_decay")


def runner(file: Path) -> Callable[[np.ndarray], np.ndarray]:
    if file.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        # Its idle threads would take the cores from whichever file's turn comes next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(file, options)
        return lambda pixels: session.run(None, {"pixels": pixels})[0]
    signature = Interpreter(str(file), num_threads=2).get_signature_runner()
    return lambda pixels: signature(pixels=pixels)["probabilities"]


def accuracy(file: Path, dataset: shardline.Dataset, size: int) -> float:
    answer, batches = runner(file), dataset.batches("test", 1, size, eval_crop="full")
    return np.mean([answer(batch.images).argmax() == batch.labels[0] for batch in batches])


def print_latencies(sizes: dict[Path, int]) -> None:
    """The median for one image. The files take turns."""
    runners, times = {file: runner(file) for file in sizes}, defaultdict(list)
    for _ in range(9):
        for file, size in sizes.items():
            call = functools.partial(runners[file], np.full((1, size, size, 3), 99, np.uint8))
            times[file] += timeit.repeat(call, number=1, repeat=20)
    for file, seconds in times.items():
        print(f"{file.name}: {1000 * np.median(seconds):.2f} ms")


def main(sets: Path, scratch: Path, name: str, *models: str) -> None:
    teacher, student = scratch / name, scratch / f"{name}-student"
    result, dataset = shardline.run(sets / name, teacher), teacher / "dataset"
    sizes = {}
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
            if model == "default":
                in_float = scratch / f"{name}-float.{ending}"
                shardline.export(output, in_float)
                sizes[in_float] = size
            file = scratch / f"{name}-{model}.{ending}"
            sizes[file] = size
            made = shardline.export(output, file, int8=True, max_loss=101)
            print(
                f"  {ending} in int8: {accuracy(file, shardline.open(dataset), size):.4f}, "
                f"{made['bytes'] / 1e6:.1f} MB",
                flush=True,
            )
    print_latencies(sizes)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
