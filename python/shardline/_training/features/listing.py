"""What is known of a split's records without decoding them."""

import itertools
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from shardline._base.arrays import Array
from shardline._base.progress import Progress
from shardline._dataset import Dataset

_SHARDS_AT_ONCE = 8

Listed = tuple[int, bytes, list[int]]  # A hash of the image, its file name, and its labels.


@dataclass(frozen=True)
class Labels:
    """Those of record `i` are `ids[starts[i] : starts[i + 1]]`."""

    ids: Array
    starts: Array
    classes: int
    multi_label: bool

    def of(self, records: Array) -> Array:
        """As in a batch: ids, or multi-hot rows."""
        if not self.multi_label:
            return np.asarray(self.ids[records])
        hot = np.zeros((len(records), self.classes), np.int8)
        for row, record in enumerate(records.tolist()):
            hot[row, self.ids[self.starts[record] : self.starts[record + 1]]] = 1
        return hot


def by_shard(dataset: Dataset, split: str, count: int) -> Iterator[list[Listed]]:
    """The first `count` records."""
    sizes = [shard.records for shard in dataset.splits[split].files]
    firsts = [first for first in itertools.accumulate(sizes, initial=0) if first < count]

    def read(number: int) -> list[Listed]:
        listed: list[Listed] = dataset._native.list_shard(split, number, dataset.outage)
        return listed[: count - firsts[number]]

    with ThreadPoolExecutor(min(_SHARDS_AT_ONCE, os.cpu_count() or 1)) as pool:
        for group in range(0, len(firsts), _SHARDS_AT_ONCE):
            yield from pool.map(read, range(len(firsts))[group : group + _SHARDS_AT_ONCE])


def hashes_and_labels(dataset: Dataset, split: str, count: int) -> tuple[Array, Labels]:
    hashes, ids, lengths = [], [], [np.zeros(1, np.int64)]
    with Progress(f"Listing {split}", count) as progress:
        for listed in by_shard(dataset, split, count):
            hashes.append(np.array([record[0] for record in listed], np.uint64))
            ids.append(np.array([label for record in listed for label in record[2]], np.int32))
            lengths.append(np.array([len(record[2]) for record in listed], np.int64))
            progress.advance(len(listed))
    starts = np.concatenate(lengths).cumsum()
    labels = Labels(np.concatenate(ids), starts, len(dataset.classes), dataset.multi_label)
    return np.concatenate(hashes), labels
