"""Average precision for each class, from histograms whose size does not depend on the split."""

from collections.abc import Sequence

import numpy as np

from shardline._base.arrays import Array

_MOST_CELLS = 1 << 23
_MOST_BINS = 1 << 16
_FEWEST_POSITIVES = 5  # With fewer, a threshold would fit their accidents.
REACH = 5.0  # Of asinh(logit), which is 5 at 74.


def bins(classes: int) -> int:
    return min(max(_MOST_CELLS // classes, 256), _MOST_BINS) // 2 * 2


class Histograms:
    """Answers in one bin count as a tie. Up to 128 classes, bins are 0.00015 wide near logit 0."""

    def __init__(self, classes: int) -> None:
        self._bins = bins(classes)
        self.cells = np.zeros(2 * classes * self._bins + 1, np.int32)  # The last is for padding.

    @property
    def _counts(self) -> Array:
        """For absent and present classes, from the highest logits down."""
        return self.cells[:-1].reshape(2, -1, self._bins)

    def by_class(self, thresholds: Sequence[float]) -> Array:
        """How often each was labelled, predicted, and both."""
        taken = self.pooled()[0] > np.reshape(thresholds or 0.5, (-1, 1))
        wrong, found = (self._counts * taken).sum(axis=2)
        return np.array([self._counts[1].sum(axis=1), wrong + found, found])

    def average_precision(self) -> Array:
        """As scikit-learn defines it. NaN for a class that is never present."""
        precisions = np.full(self._counts.shape[1], np.nan)
        for i, (absent, present) in enumerate(self._counts.swapaxes(0, 1)):
            if (at := np.flatnonzero(present)).size:
                found = present[at].cumsum()
                precision = found / (found + absent.cumsum()[at])
                precisions[i] = (precision * present[at]).sum() / found[-1]
        return precisions

    def best_thresholds(self) -> list[float]:
        """For each class, the probability above which its F1 is highest."""
        thresholds = []
        for absent, present in self._counts.swapaxes(0, 1):
            found = present.cumsum()
            f1 = 2 * found / np.maximum(found + absent.cumsum() + found[-1], 1)
            if found[-1] < _FEWEST_POSITIVES or f1[self._bins // 2 - 1] == f1.max():
                thresholds.append(0.5)
                continue
            # At the edge of a bin, half way from the last answer that is taken to the next.
            last = int(f1.argmax())
            gap = np.flatnonzero((absent + present)[last + 1 :])
            edge = last + 1 + (gap[0] // 2 if gap.size else 0)
            thresholds.append(float(self._probability_at(np.asarray(edge)).clip(1e-9, 1 - 1e-6)))
        return thresholds

    def pooled(self) -> tuple[Array, Array, Array]:
        """For each bin, over all classes: its probability, its answers, and those that are true."""
        absent, present = self._counts.sum(axis=1)
        return self._probability_at(np.arange(self._bins) + 0.5), absent + present, present

    def _probability_at(self, place: Array) -> Array:
        return np.asarray(1 / (1 + np.exp(-np.sinh(REACH * (1 - 2 * place / self._bins)))))
