"""Average precision for each class, from histograms whose size does not depend on the split."""

import numpy as np

from shardline.training.arrays import Array

_MOST_CELLS = 1 << 23
_MOST_BINS = 1 << 16
_REACH = 5.0  # Of asinh(logit), which is 5 at 74.


class Histograms:
    """Answers in one bin count as a tie. Up to 128 classes, bins are 0.00015 wide near logit 0."""

    def __init__(self, classes: int) -> None:
        self._bins = min(max(_MOST_CELLS // classes, 256), _MOST_BINS)
        # For absent and present classes, from the highest logits down.
        self._counts = np.zeros((2, classes, self._bins), np.int32)

    def add(self, logits: Array, truth: Array) -> None:
        place = (1 - np.arcsinh(np.nan_to_num(logits)) / _REACH) / 2
        bins = (place * self._bins).clip(0, self._bins - 1).astype(np.int64)
        cells = (truth * truth.shape[1] + np.arange(truth.shape[1])) * self._bins + bins
        np.add.at(self._counts.reshape(-1), cells.ravel(), np.int32(1))

    def average_precision(self) -> Array:
        """As scikit-learn defines it. NaN for a class that is never present."""
        precisions = np.full(self._counts.shape[1], np.nan)
        for i, (absent, present) in enumerate(self._counts.swapaxes(0, 1)):
            if (at := np.flatnonzero(present)).size:
                found = present[at].cumsum()
                precision = found / (found + absent.cumsum()[at])
                precisions[i] = (precision * present[at]).sum() / found[-1]
        return precisions

    def pooled(self) -> tuple[Array, Array, Array]:
        """For each bin, over all classes: its probability, its answers, and those that are true."""
        logits = np.sinh(_REACH * (1 - 2 * (np.arange(self._bins) + 0.5) / self._bins))
        absent, present = self._counts.sum(axis=1)
        return 1 / (1 + np.exp(-logits)), absent + present, present
