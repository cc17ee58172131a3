"""Fills tables of features: from the store, and through the backbone for what that lacks."""

import base64
import time
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from shardline._base.console import Ticker, duration, say
from shardline.dataset import Dataset
from shardline.training.arrays import Array
from shardline.training.backends.base import Devices
from shardline.training.evaluation.evaluator import Evaluator
from shardline.training.features.linear_head import LinearHead
from shardline.training.features.listing import hashes_and_labels
from shardline.training.features.store import Store
from shardline.training.features.table import Table
from shardline.training.options import Options
from shardline.training.run.inputs import Inputs
from shardline.training.storage.folders import Folder


class Features(NamedTuple):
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
    head: LinearHead,
    options: Options,
    inputs: Inputs,
    hardware: Devices,
    folder: Folder,
) -> Features:
    """For the first `counts[split]` records of some splits. Every worker must call it."""
    settings = [options.size, options.eval_crop]
    store = Store(folder, settings, head.backbone_weights(), head.probe)
    splits = {}
    if hardware.is_chief:
        splits = {name: _Split(dataset, name, count, head.width) for name, count in counts.items()}
        for part in store.parts():
            for split in splits.values():
                split.take(*part)
    missing = {
        name: _chiefs_records(splits[name].missing if splits else None, hardware) for name in counts
    }
    total = sum(map(len, missing.values()))
    say(f"Features: {sum(counts.values()) - total:,} are in {folder}, and {total:,} to compute")
    try:
        for name, records, features in _timed(_compute(missing, head, inputs, hardware), total):
            if splits:
                splits[name].table.write(records, features)
                store.add(splits[name].hashes[records], features)
    finally:
        store.flush()
    return Features({name: split.table for name, split in splits.items()}, total)


_Computed = Iterator[tuple[str, Array, Array]]  # A split, records and their features.


def _compute(
    missing: Mapping[str, Array], head: LinearHead, inputs: Inputs, hardware: Devices
) -> _Computed:
    if not any(map(len, missing.values())):
        return
    weights = hardware.replicate(head.classifier.network.get_weights())
    evaluator = Evaluator(head.backbone, weights, hardware)
    for split, wanted in missing.items():
        if len(wanted):
            for features, _, records in evaluator.answers(inputs.chosen(split, wanted)):
                yield split, records, features


def _timed(batches: _Computed, total: int) -> _Computed:
    """Says how long it will take, as soon as that is known, and then now and again."""
    ticker, done, warm = Ticker(), 0, None
    for split, records, features in batches:
        done += len(records)
        if warm is None:  # The first batch has traced and compiled.
            warm = done, time.monotonic()
        elif done < total and ticker.due():
            speed = (done - warm[0]) / (time.monotonic() - warm[1])
            left = duration((total - done) / speed)
            say(f"Features, {done / total:.0%}: {speed:,.0f} images/s; {left} left", passing=True)
        yield split, records, features


def _chiefs_records(chosen: Array | None, hardware: Devices) -> Array:
    """Other workers may not see the store."""
    text = "" if chosen is None else base64.b64encode(zlib.compress(chosen.tobytes())).decode()
    chiefs = zlib.decompress(base64.b64decode(hardware.broadcast(text)))
    return np.flatnonzero(np.frombuffer(chiefs, bool))
