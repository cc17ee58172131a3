"""What a model was trained on, so that it is scored only on other images.

cpp/shardline/audit/trained_on.h does the work.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from shardline import _engine
from shardline._base.arrays import Array
from shardline._base.escapes import unescape
from shardline._dataset import Dataset
from shardline._run_folder import RunFolder, name_of
from shardline._storage.folders import open_folder


class TrainedOn:
    def __init__(self, native: Any = None) -> None:
        self._native = native or _engine.native().TrainedOn()

    @classmethod
    def of_dataset(
        cls, dataset: Dataset, count: int, known: "TrainedOn | None" = None
    ) -> "TrainedOn":
        """Its first `count` training records. What is `known` need not be decoded."""
        of = _engine.native().TrainedOn.of
        return cls(of(dataset._native, dataset.outage, count, (known or cls())._native))

    @classmethod
    def stored_in(cls, run: RunFolder) -> "TrainedOn | None":
        if not run.has("trained_on"):
            return None
        return cls(_engine.native().TrainedOn.read(os.fsencode(run.path("trained_on")), run.outage))

    @classmethod
    def of_model(cls, model: str) -> "TrainedOn | None":
        """Nothing if it has left its run, or is an earlier release's and its dataset is gone."""
        if not model.endswith(f"/{name_of('model')}"):
            return None
        run = RunFolder.around(model)
        if stored := cls.stored_in(run):
            return stored
        dataset = dataset_of(run)
        return cls.of_dataset(dataset, dataset.splits["train"].records) if dataset else None

    def store_in(self, run: RunFolder) -> None:
        self._native.write(os.fsencode(run.path("trained_on")), run.outage)

    def inherit(self, earlier: "TrainedOn") -> None:
        self._native.inherit(earlier._native)

    def seen_in(self, dataset: Dataset, splits: Iterable[str]) -> dict[str, Array]:
        """The numbers of each split's records that are copies of training images, in order."""
        found = self._native.seen(dataset._native, dataset.outage, list(splits))
        return {split: np.array(records, np.int64) for split, records in found.items()}

    def first_copies(self, dataset: Dataset) -> Array:
        """For each training record, the number of the first that shows the same picture."""
        return np.array(self._native.first_copies(dataset._native, dataset.outage))

    def renamed(
        self, new: Sequence[str], before: "TrainedOn", gone: Sequence[str]
    ) -> dict[str, str]:
        """For each `new` class of whose images most had one of the names that are `gone`: that."""

        def hash_of(name: str) -> int:
            return int(self._native.label_hash(name.encode("utf-8", "surrogateescape")))

        former, names = self._native.former_labels(before._native), {hash_of(n): n for n in gone}
        return {name: names[old] for name in new if (old := former.get(hash_of(name))) in names}


def dataset_of(run: RunFolder) -> Dataset | None:
    """The one that it was trained on, if that is still there."""
    note = run.read_json("dataset_note")
    others = [unescape(note["path"]), RunFolder.around(str(run)).path("dataset")] if note else []
    for place in (run.path("dataset"), *others):
        if open_folder(place).has("manifest.json"):
            dataset = Dataset(place)
            if not note or note["fingerprint"] == dataset.fingerprint:
                return dataset
    return None
