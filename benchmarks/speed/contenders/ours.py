"""Shardline."""

import tempfile
from collections.abc import Iterator
from typing import Any

import shardline

from .common import SIZE, count_images


def batches(dataset: str, batch_size: int, size: int = SIZE, **options: Any) -> Iterator[int]:
    for batch in shardline.open(dataset).batches("train", batch_size, size, epochs=None, **options):
        yield len(batch.ids)


def tf_dataset(dataset: str, batch_size: int, size: int = SIZE, **options: Any) -> Iterator[int]:
    pairs = shardline.open(dataset).tf_dataset("train", batch_size, size, epochs=None, **options)
    return count_images((images for images, _ in pairs), size)


def pack(source: str, scratch: str, **options: Any) -> Iterator[int]:
    while True:
        dataset = tempfile.mkdtemp(dir=scratch)
        report = shardline.pack(source, dataset, progress=False, **options)
        if report["packed"] != report["listed"]:
            raise ValueError(f"not every image was packed: {report}")
        yield report["packed"]
