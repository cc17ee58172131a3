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
from shardline._training.features.table import Table, blocks

# For some records of a split, in ascending order: batches of features, labels and record numbers.
Compute = Callable[[str, Array], Iterator[list[Array]]]
Wanted = Mapping[str, tuple[Array, Array]]  # By split: records, and their hashes.


class Extracted(NamedTuple):
    tables: dict[str, Table]  # By split. Only the chief has any.
    computed: int  # How many different images were not in the store.


class _Split:
    def __init__(self, dataset: Dataset, name: str, count: int, width: int) -> None:
        self.hashes, labels = hashes_and_labels(dataset, name, count)
        self.table = Table(labels, width)
        self.missing = np.ones(count, bool)
        self._order = np.argsort(self.hashes, kind="stable")
        self._sorted = self.hashes[self._order]

    def take(self, hashes: Array, features: Array) -> None:
        """An image may be given several times, and be in the split several times or not at all."""
        hashes, given = np.unique(hashes, return_index=True)
        first, end = (np.searchsorted(self._sorted, hashes, side) for side in ("left", "right"))
        copies = (end - first) * self.missing[self._order[first.clip(max=len(self._order) - 1)]]
        rows = np.repeat(given, copies)
        records = self._order[np.repeat(end - copies.cumsum(), copies) + np.arange(len(rows))]
        for start, stop in blocks(range(len(rows))):
            self.table.write(records[start:stop], features[rows[start:stop]])
        self.missing[records] = False

    def wanted(self) -> Array:
        """For each record, whether it is the first of its copies, and has no features."""
        is_first = np.zeros_like(self.missing)
        is_first[self._order[np.diff(self._sorted, prepend=~self._sorted[:1]) != 0]] = True
        return is_first & self.missing


def extract(
    dataset: Dataset,
    counts: Mapping[str, int],
    store: Store,
    compute: Compute,
    hardware: Devices,
    known: Array | None = None,
    elsewhere: Callable[[Wanted], bool] | None = None,
) -> Extracted:
    """For the first `counts[split]` records of some splits. Every worker must call it.

    The first training records' features may be `known`. Other machines may put what is wanted in
    the store, if `elsewhere` says that they have.
    """
    splits: dict[str, _Split] = {}

    def take(hashes: Array, features: Array) -> None:
        for split in splits.values():
            split.take(hashes, features)

    def wanted() -> dict[str, Array]:
        return {
            name: _chiefs_records(splits[name].wanted() if splits else None, hardware)
            for name in counts
        }

    if hardware.is_chief:
        splits = {name: _Split(dataset, name, count, store.width) for name, count in counts.items()}
        store.read(take)
        if known is not None and len(new := np.flatnonzero(splits["train"].wanted()[: len(known)])):
            store.add(splits["train"].hashes[new], known[new])
            take(splits["train"].hashes[new], known[new])
    missing = wanted()
    total = sum(map(len, missing.values()))
    there = sum(int((~split.missing).sum()) for split in splits.values())
    if splits:
        named = " and ".join(counts)
        say(f"Features of {named}: {there:,} are in {store}, and {total:,} to compute")
        store.require_room(total)
    try:
        if elsewhere and elsewhere({n: (ids, splits[n].hashes[ids]) for n, ids in missing.items()}):
            store.read(take)
            missing = wanted()
        with Progress("Computing features", sum(map(len, missing.values())), "images") as progress:
            for name, ids in missing.items():
                for features, _, records in compute(name, ids) if len(ids) else ():
                    if splits:
                        splits[name].take(splits[name].hashes[records], features)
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
