"""Fills tables of features: from the store, and through the backbone for what that lacks."""

import base64
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shardline._base.arrays import Array
from shardline._base.console import say
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._training.backends.base import Devices
from shardline._training.features.listing import hashes_and_labels
from shardline._training.features.store import Store
from shardline._training.features.table import Table

# For some records of a split, in ascending order: batches of features, labels and record numbers.
Compute = Callable[[str, Array], Iterator[list[Array]]]


class Extracted(NamedTuple):
    tables: dict[str, Table]  # By split. Only the chief has any.
    computed: int  # How many were not in the store.


class _Split:
    def __init__(self, dataset: Dataset, name: str, count: int, width: int) -> None:
        self.hashes, labels = hashes_and_labels(dataset, name, count)
        self.table = Table(labels, width)
        self.missing = np.ones(count, bool)
        self._order = np.argsort(self.hashes)
        self._sorted = self.hashes[self._order]

    def take(self, hashes: Array, features: Array) -> None:
        """An image may be in the split several times, or not at all."""
        first, end = (np.searchsorted(self._sorted, hashes, side) for side in ("left", "right"))
        copies = end - first
        rows = np.repeat(np.arange(len(hashes)), copies)
        records = self._order[np.repeat(end - copies.cumsum(), copies) + np.arange(len(rows))]
        self.table.write(records, features[rows])
        self.missing[records] = False


def extract(
    dataset: Dataset,
    counts: Mapping[str, int],
    store: Store,
    compute: Compute,
    hardware: Devices,
    known: Array | None = None,
) -> Extracted:
    """For the first `counts[split]` records of some splits. Every worker must call it.

    The first training records' features may be `known`.
    """
    splits = {}
    if hardware.is_chief:
        splits = {name: _Split(dataset, name, count, store.width) for name, count in counts.items()}

        def take(hashes: Array, features: Array) -> None:
            for split in splits.values():
                split.take(hashes, features)

        store.read(take)
        if known is not None and len(new := np.flatnonzero(splits["train"].missing[: len(known)])):
            store.add(splits["train"].hashes[new], known[new])
            take(splits["train"].hashes[new], known[new])
    missing = {
        name: _chiefs_records(splits[name].missing if splits else None, hardware) for name in counts
    }
    total = sum(map(len, missing.values()))
    there = sum(counts.values()) - total
    say(f"Features of {' and '.join(counts)}: {there:,} are in {store}, and {total:,} to compute")
    try:
        with Progress("Computing features", total, "images") as progress:
            for name, wanted in missing.items():
                for features, _, records in compute(name, wanted) if len(wanted) else ():
                    if splits:
                        splits[name].table.write(records, features)
                        store.add(splits[name].hashes[records], features)
                    progress.advance(len(records))
    finally:
        store.flush()
    return Extracted({name: split.table for name, split in splits.items()}, total)


def _chiefs_records(chosen: Array | None, hardware: Devices) -> Array:
    """Other workers may not see the store."""
    text = "" if chosen is None else base64.b64encode(zlib.compress(chosen.tobytes())).decode()
    chiefs = zlib.decompress(base64.b64decode(hardware.broadcast(text)))
    return np.flatnonzero(np.frombuffer(chiefs, bool))
