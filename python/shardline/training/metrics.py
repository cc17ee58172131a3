"""Counts a model's answers exactly, in memory that does not grow with the split."""

import heapq
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shardline._json import escape
from shardline.errors import ShardlineError
from shardline.training.arrays import Array

_MISTAKES_KEPT = 24


class Mistake(NamedTuple):
    loss: float
    record: int
    predicted: tuple[int, ...]
    confidence: float  # Of the likeliest class.


class Tally:
    """With several labels, a class is predicted above 0.5 and an answer must match in full."""

    def __init__(self, classes: Sequence[str], multi_label: bool) -> None:
        self.classes = classes
        self.multi_label = multi_label
        self.count = 0
        self.confusion: Counter[tuple[int, int]] = Counter()  # (label, prediction); single-label.
        self.mistakes: list[Mistake] = []  # The worst first.
        self._sums = dict.fromkeys(("accuracy", "top1", "top5", "loss"), 0.0)
        self._labelled, self._predicted, self._found = np.zeros((3, len(classes)), np.int64)

    def add(self, logits: Array, labels: Array, records: Array) -> None:
        """`labels` are ids, or multi-hot rows. Padding has been taken out."""
        logits = logits.astype(np.float64)
        ranked = _top5(logits)
        if self.multi_label:
            truth, predicted = labels.astype(bool), logits > 0
            losses = np.logaddexp(0, np.where(truth, -logits, logits)).mean(axis=1)
            confidence = np.exp(-np.logaddexp(0, -logits.max(axis=1)))
        else:
            ids = np.arange(len(self.classes))
            truth, predicted = labels[:, None] == ids, ranked[:, :1] == ids
            peak = logits.max(axis=1)
            total = peak + np.log(np.exp(logits - peak[:, None]).sum(axis=1))
            losses, confidence = total - logits[truth], np.exp(peak - total)
            self.confusion.update(zip(labels.tolist(), ranked[:, 0].tolist(), strict=True))

        right = (truth == predicted).all(axis=1)
        hits = np.take_along_axis(truth, ranked, axis=1)
        self.count += len(records)
        self._sums["accuracy"] += right.sum()
        self._sums["top1"] += hits[:, 0].sum()
        self._sums["top5"] += hits.any(axis=1).sum()
        self._sums["loss"] += losses.sum()
        self._labelled += truth.sum(axis=0)
        self._predicted += predicted.sum(axis=0)
        self._found += (truth & predicted).sum(axis=0)
        new = [
            Mistake(losses[i], int(records[i]), tuple(np.flatnonzero(predicted[i])), confidence[i])
            for i in np.flatnonzero(~right)
        ]
        self.mistakes = heapq.nlargest(_MISTAKES_KEPT, self.mistakes + new)

    def check_count(self, split: str, records: int) -> None:
        if self.count != records:
            raise ShardlineError(
                f"the {split} split has {records:,} records, but {self.count:,} were read. "
                "Check the dataset with shardline verify"
            )

    def means(self) -> dict[str, float]:
        return {name: float(total / self.count) for name, total in self._sums.items()}

    def to_json(self) -> dict[str, Any]:
        """Precision and recall are null for a class that was never predicted, or never there."""
        per_class = {
            escape(name): {
                "precision": float(found / predicted) if predicted else None,
                "recall": float(found / labelled) if labelled else None,
                "count": int(labelled),
            }
            for name, labelled, predicted, found in zip(
                self.classes, self._labelled, self._predicted, self._found, strict=True
            )
        }
        return {"count": self.count, **self.means(), "per_class": per_class}


def _top5(logits: Array) -> Array:
    """Class ids, the lower first in a tie. With thousands of classes, sorting is far slower."""
    rest, best = logits.copy(), []
    for _ in range(min(5, logits.shape[1])):
        best.append(rest.argmax(axis=1))
        rest[np.arange(len(rest)), best[-1]] = -np.inf
    return np.stack(best, axis=1)


def summary_table(metrics: dict[str, dict[str, Any]]) -> str:
    lines = [f"{'split':<12}{'images':>10}{'accuracy':>10}{'top-5':>8}{'loss':>9}"]
    lines += [
        f"{split:<12}{m['count']:>10,}{m['accuracy']:>10.4f}{m['top5']:>8.4f}{m['loss']:>9.4f}"
        for split, m in metrics.items()
    ]
    return "\n".join(lines) + "\n"
