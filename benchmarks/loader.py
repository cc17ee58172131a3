"""Training batches from our loader and from tuned tf.data, on the same shards and cores.

Usage: .venv/bin/python benchmarks/loader.py CLASS_FOLDERS
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import tensorflow as tf

import shardline

BATCH_SIZE = 64
SIZE = 224
WARM_UP_BATCHES = 10
TIMED_BATCHES = 100


def tuned_tf_data(dataset: shardline.Dataset, dct_method: str) -> tf.data.Dataset:
    def load(record: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        features = tf.io.parse_single_example(
            record,
            {
                "image/encoded": tf.io.FixedLenFeature([], tf.string),
                "image/class/label": tf.io.FixedLenFeature([], tf.int64),
            },
        )
        encoded = features["image/encoded"]
        corner, extent, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(encoded),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([corner[:2], extent[:2]], axis=0)
        image = tf.io.decode_and_crop_jpeg(encoded, window, channels=3, dct_method=dct_method)
        image = tf.image.resize(tf.image.random_flip_left_right(image), (SIZE, SIZE))
        return tf.cast(image, tf.uint8), features["image/class/label"]

    files = tf.data.Dataset.list_files(f"{dataset.path}/train-*.tfrecord").repeat()
    parallel = {"num_parallel_calls": tf.data.AUTOTUNE, "deterministic": False}
    return (
        files.interleave(tf.data.TFRecordDataset, **parallel)
        .shuffle(1024)
        .map(load, **parallel)
        .batch(BATCH_SIZE, drop_remainder=True)
        .prefetch(tf.data.AUTOTUNE)
    )


def images_per_second(batches: Iterable[Any]) -> float:
    stream = iter(batches)
    for _ in islice(stream, WARM_UP_BATCHES):
        pass
    start = time.perf_counter()
    # Padding is not work done.
    images = sum(
        batch.mask.sum() if isinstance(batch, shardline.Batch) else len(batch[1])
        for batch in islice(stream, TIMED_BATCHES)
    )
    return float(images / (time.perf_counter() - start))


def compare(dataset: shardline.Dataset, rounds: int) -> None:
    ours: dict[str, Any] = {"augment": "imagenet", "epochs": None}
    loaders: dict[str, Callable[[], Iterable[Any]]] = {
        "tf.data, default DCT": lambda: tuned_tf_data(dataset, ""),
        "tf.data, accurate DCT": lambda: tuned_tf_data(dataset, "INTEGER_ACCURATE"),
        "shardline batches": lambda: dataset.batches("train", BATCH_SIZE, SIZE, **ours),
        "shardline tf_dataset": lambda: dataset.tf_dataset("train", BATCH_SIZE, SIZE, **ours),
    }
    rates: dict[str, list[float]] = {name: [] for name in loaders}
    for _ in range(rounds):
        for name, make in loaders.items():
            rates[name].append(images_per_second(make()))

    medians = {name: statistics.median(values) for name, values in rates.items()}
    peer = max(rate for name, rate in medians.items() if name.startswith("tf.data"))
    for name, rate in medians.items():
        spread = f"{min(rates[name]):,.0f} to {max(rates[name]):,.0f}"
        print(f"{name:24}{rate:8,.0f} images/s ({spread}) {rate / peer:6.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="class folders of JPEG photos")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        shardline.pack(arguments.source, folder, split="train=1", shards=4, progress=False)
        compare(shardline.open(folder), arguments.rounds)


if __name__ == "__main__":
    main()
