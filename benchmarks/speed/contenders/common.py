"""The task that every contender is set, using the standard library alone."""

import math
import os
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

CORES = len(os.sched_getaffinity(0))
SIZE = 224
QUALITY = 90  # With 4:2:0 colour, as `pack` writes. Peers are spared optimising Huffman tables.
LEAST_AREA = {"imagenet": 0.08, "light": 0.6}
ASPECTS = (3 / 4, 4 / 3)
JPEG_SCALES = (1, 2, 4, 8)


class Photo(NamedTuple):
    path: str
    label: int


class Crop(NamedTuple):
    left: int
    top: int
    width: int
    height: int


def list_photos(folder: str) -> list[Photo]:
    classes = sorted(Path(folder).iterdir())
    return [
        Photo(entry.path, label) for label, path in enumerate(classes) for entry in os.scandir(path)
    ]


def random_crop(width: int, height: int) -> Crop:
    """The crop of `imagenet` augmentation."""
    for _ in range(10):
        area = width * height * random.uniform(LEAST_AREA["imagenet"], 1)
        aspect = math.exp(random.uniform(*map(math.log, ASPECTS)))
        w, h = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if w <= width and h <= height:
            return Crop(random.randint(0, width - w), random.randint(0, height - h), w, h)
    side = min(width, height)
    return Crop((width - side) // 2, (height - side) // 2, side, side)


def jpeg_scale(shorter_side: int, wanted: int) -> int:
    """The most that a decoder can shrink by and still leave `wanted` pixels."""
    return max(scale for scale in JPEG_SCALES if scale == 1 or shorter_side >= wanted * scale)


def shrunk(width: int, height: int, shorter_side: int) -> tuple[int, int]:
    factor = shorter_side / min(width, height)
    return round(width * factor), round(height * factor)


def count_images(batches: Iterable[Any], size: int = SIZE) -> Iterator[int]:
    """The length of each batch of images, which may have their channels first or last."""
    for images in batches:
        count, *shape = images.shape
        if sorted(shape) != [3, size, size]:
            raise ValueError(f"a batch has the shape {images.shape}")
        yield count
