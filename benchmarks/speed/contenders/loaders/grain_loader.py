"""Grain over a file per image."""

import functools
from collections.abc import Iterator
from typing import Any

import grain
from absl import flags

from ..common import CORES, Photo, count_images, list_photos
from . import crops


def _load(decoder: str, photo: Photo) -> tuple[Any, int]:
    return crops.DECODERS[decoder](photo.path), photo.label


def batches(source: str, batch_size: int, decoder: str, processes: bool) -> Iterator[int]:
    flags.FLAGS.mark_as_parsed()
    photos = grain.MapDataset.source(list_photos(source)).shuffle(seed=0).repeat()
    pairs = photos.map(functools.partial(_load, decoder)).batch(batch_size)
    if processes:
        stream = pairs.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
        stream = stream.mp_prefetch(grain.MultiprocessingOptions(CORES, per_worker_buffer_size=2))
    else:
        stream = pairs.to_iter_dataset(grain.ReadOptions(CORES, prefetch_buffer_size=2 * CORES))
    return count_images(images for images, _ in stream)
