"""Divides a small train split for cross-validation."""

import contextlib

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError
from shardline._dataset import Dataset
from shardline._trained_on import TrainedOn

_FOLDS = 5
_ENOUGH_TEST_IMAGES = 100
_FEWEST_IMAGES, _MOST_IMAGES = 20, 2000


def are_wanted(dataset: Dataset) -> bool:
    """Whether they are cheap, and the test split is too small to go by."""
    test = dataset.splits.get("test")
    is_cheap = dataset.splits["train"].records <= _MOST_IMAGES
    return is_cheap and not (test and test.records >= _ENOUGH_TEST_IMAGES)


def units_of(dataset: Dataset, known: TrainedOn | None = None) -> Array:
    """For each training record, a number that its copies and its group share."""
    memory = TrainedOn.of_dataset(dataset, dataset.splits["train"].records, known)
    units, firsts = memory.first_copies(dataset), dict[str, int]()
    with contextlib.suppress(ShardlineError):  # A dataset may be shared without its sources/.
        for record, source in enumerate(dataset._sources("train")):
            if group := source.get("group"):
                units[units == units[record]] = units[firsts.setdefault(group, record)]
    return units


def folds_of(
    dataset: Dataset, count: int, known: TrainedOn | None = None
) -> list[tuple[Array, Array]]:
    """Of the first `count` training records: those to fit to and those to score, for each fold.

    Copies and groups stay together. There are no folds if that leaves too few different images.
    Images that are `known` need not be decoded.
    """
    numbers = np.unique(units_of(dataset, known)[:count], return_inverse=True)[1]
    return [
        (np.flatnonzero(numbers % _FOLDS != fold), np.flatnonzero(numbers % _FOLDS == fold))
        for fold in range(_FOLDS if numbers.max() + 1 >= _FEWEST_IMAGES else 0)
    ]
