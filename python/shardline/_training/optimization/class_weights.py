"""How much each class's images count."""

from collections.abc import Sequence

import numpy as np

from shardline._base.arrays import Array
from shardline._dataset import Dataset
from shardline._training.plan import Options

_RARE = 1 / 3  # Of the images that the mean class has.


def class_weights_for(options: Options, dataset: Dataset) -> Array:
    """For a head that is fitted to every image, where they stand for --sample too."""
    train = dataset.splits["train"]
    kind = "balanced" if options.sample != "none" else options.class_weights
    weights = weights_of(kind, train.class_counts, train.records, dataset.multi_label)
    return np.sqrt(weights) if options.sample == "sqrt" else weights


def weights_of(kind: str, class_counts: Sequence[int], records: int, multi_label: bool) -> Array:
    counts = np.array(class_counts)
    seen = np.maximum(counts, 1)
    if kind == "none" or (kind == "rare" and multi_label):  # There, thresholds see to rare classes.
        return np.ones(len(counts), np.float32)
    if kind == "rare":
        usual = _RARE * records / np.count_nonzero(counts)
        return np.where(counts, np.maximum(usual / seen, 1), 1).astype(np.float32)
    if multi_label:  # A class's images count as much as all the images without it.
        return np.asarray(np.maximum(records - counts, 1) / seen, np.float32)
    return np.asarray(records / (np.count_nonzero(counts) * seen), np.float32)
