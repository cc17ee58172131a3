"""`predict` against a tuned tf.data script on large photos, and its memory on a million files.

    .venv/bin/python -m benchmarks.serving.predict FLOWERS SCRATCH [speed] [memory]

The photos come with benchmarks/setup. Exits with status 1 if a goal is missed.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from benchmarks.speed.corpora import Corpora
from PIL import Image

import shardline

PHOTOS = 2040
TURNS = 3
FILES_IN_A_FOLDER = 10_000


def tf_data_script(model_folder: Path) -> Callable[[list[str]], object]:
    """It decodes at the smallest scale that leaves enough pixels, and does not antialias."""
    model = tf.saved_model.load(str(model_folder))
    size = model.logits.input_signature[0].shape[1]

    def prepare(path: tf.Tensor) -> tf.Tensor:
        file = tf.io.read_file(path)
        spare = tf.reduce_min(tf.image.extract_jpeg_shape(file)[:2]) * 7 // (8 * size)
        decoders = [
            lambda ratio=ratio: tf.io.decode_jpeg(file, 3, ratio, False, dct_method="INTEGER_FAST")
            for ratio in (1, 2, 4, 8)
        ]
        image = tf.switch_case(tf.reduce_sum(tf.cast(spare >= [2, 4, 8], tf.int32)), decoders)
        side = tf.reduce_min(tf.shape(image)[:2]) * 7 // 8
        cropped = tf.image.resize_with_crop_or_pad(image, side, side)
        return tf.cast(tf.image.resize(cropped, (size, size)), tf.uint8)

    def predict(paths: list[str]) -> object:
        files = tf.data.Dataset.from_tensor_slices(paths)
        images = files.map(prepare, tf.data.AUTOTUNE).batch(64).prefetch(tf.data.AUTOTUNE)
        return [np.argmax(model.logits(batch), axis=1) for batch in images]

    return predict


def speed(flowers: Path, scratch: Path) -> bool:
    output = scratch / "small"
    shardline.run(flowers, output, model="small", epochs=1)
    corpora = Corpora(flowers, scratch)
    folder = corpora.repeated(corpora.large(), PHOTOS)
    paths = [str(path) for path in sorted(folder.rglob("*.jpg"))]
    # Each loads the model in each turn.
    contenders = {
        "predict": lambda: shardline.predict(output, folder),
        "tf.data": lambda: tf_data_script(output / "model")(paths),
    }
    speeds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(TURNS):
        for name, run in contenders.items():
            started = time.monotonic()
            run()
            speeds[name].append(len(paths) / (time.monotonic() - started))
    ours, theirs = map(statistics.median, speeds.values())
    print(f"predict: {ours:.0f} photos a second. tf.data: {theirs:.0f}. {ours / theirs:.2f}x")
    return ours >= 3 * theirs


def memory(flowers: Path, scratch: Path) -> bool:
    output = scratch / "tiny"
    shardline.run(flowers, output, model="small", size=8, epochs=1)
    peaks, source = [], scratch / "files"
    for count in (100_000, 1_000_000):
        for number in range(count // FILES_IN_A_FOLDER):
            if not (folder := source / f"{number:03}").exists():
                folder.mkdir(parents=True)
                Image.new("RGB", (16, 16), (number, 90, 200)).save(folder / "0.jpg")
                for i in range(1, FILES_IN_A_FOLDER):
                    (folder / f"{i}.jpg").hardlink_to(folder / "0.jpg")
        command = ["predict", output, source, "--batch-size=512", "--out", scratch / str(count)]
        started = time.monotonic()
        # Through `time`, since a child of ours would report this process's peak as its own.
        measured = ["time", "--format=%M", "--output", scratch / "peak", sys.executable]
        subprocess.run([*measured, "-m", "shardline", *command], check=True)
        peaks.append(int((scratch / "peak").read_text()) / 1024)
        print(f"{count:,} files: {peaks[-1]:.0f} MiB, {time.monotonic() - started:.0f} s")
    return peaks[1] <= 1.1 * peaks[0]


def main() -> int:
    goals = {goal.__name__: goal for goal in (speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("flowers", type=Path)
    parser.add_argument("scratch", type=Path, help="a new folder")
    parser.add_argument("goals", nargs="*", default=list(goals))
    arguments = parser.parse_args()
    met = [goals[name](arguments.flowers, arguments.scratch) for name in arguments.goals]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
