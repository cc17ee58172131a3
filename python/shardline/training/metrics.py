"""Counts a model's answers exactly, in memory that does not grow with the split."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from shardline._json import escape
from shardline.errors import ShardlineError
from shardline.training.arrays import Array
from shardline.training.precision_recall import Histograms

_MISTAKES_KEPT = 24
_CONFIDENCE_BINS = 10

# Takes logits, labels and record numbers, without padding. It returns true once it has enough.
Add = Callable[[Array, Array, Array], object]


class Mistake(NamedTuple):
    loss: float
    record: int
    predicted: tuple[int, ...]
    confidence: float  # Of the likeliest class.


class Tally:
    """With several labels, a class is predicted above 0.5 and an answer must match in full."""

    def __init__(self, classes: Sequence[str], multi_label: bool, temperature: float = 1.0) -> None:
        self._temperature = temperature
        self._histograms = Histograms(len(classes)) if multi_label else None
        self._reliability = np.zeros((3, _CONFIDENCE_BINS))
        self.classes = classes
        self.multi_label = multi_label
        self.count = 0
        self.confusion: Counter[tuple[int, int]] = Counter()  # (label, prediction); single-label.
        self.mistakes: list[Mistake] = []  # The worst first.
        self._sums = dict.fromkeys(("accuracy", "top1", "top5", "loss"), 0.0)
        self._labelled, self._predicted, self._found = np.zeros((3, len(classes)), np.int64)

    def add(self, logits: Array, labels: Array, records: Array) -> None:
        """`labels` are ids, or multi-hot rows. Padding has been taken out."""
        logits = logits.astype(np.float64) / self._temperature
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
        if self._histograms:
            self._histograms.add(logits, truth)
        else:
            self._reliability += _by_confidence(confidence, np.ones(len(right)), right)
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
        """Means over classes leave out those with no image in the split."""
        means = {name: total / self.count for name, total in self._sums.items()}
        there = self._labelled > 0
        found, either = self._found[there], (self._labelled + self._predicted)[there]
        if self._histograms:
            means["map"] = _mean(self._histograms.average_precision()[there])
            means["f1"] = 2 * found.sum() / max(self._labelled.sum() + self._predicted.sum(), 1)
            means["macro_f1"] = _mean(2 * found / either)
        else:
            means["balanced_accuracy"] = _mean(found / self._labelled[there])
        return {name: float(value) for name, value in means.items()}

    def reliability(self) -> Array:
        """For each tenth of confidence: the answers, their summed confidence, and those right.

        With several labels, each class of each image is an answer.
        """
        return _by_confidence(*self._histograms.pooled()) if self._histograms else self._reliability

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
        if self._histograms:
            precisions = self._histograms.average_precision().tolist()
            for row, precision in zip(per_class.values(), precisions, strict=True):
                row["average_precision"] = precision if row["count"] else None
        answers, confidence, right = self.reliability()
        return {
            "count": self.count,
            **self.means(),
            "calibration_error": float(np.abs(confidence - right).sum() / answers.sum()),
            "per_class": per_class,
        }


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


def _by_confidence(confidence: Array, answers: Array, right: Array) -> Array:
    bins = (np.nan_to_num(confidence) * _CONFIDENCE_BINS).astype(int).clip(0, _CONFIDENCE_BINS - 1)
    sums = (answers, answers * confidence, right)
    return np.array([np.bincount(bins, values, _CONFIDENCE_BINS) for values in sums])


def _top5(logits: Array) -> Array:
    """Class ids, the lower first in a tie. With thousands of classes, sorting is far slower."""
    rest, best = logits.copy(), []
    for _ in range(min(5, logits.shape[1])):
        best.append(rest.argmax(axis=1))
        rest[np.arange(len(rest)), best[-1]] = -np.inf
    return np.stack(best, axis=1)


def headline(metrics: dict[str, dict[str, Any]]) -> dict[str, str]:
    """The keys that say something about this dataset, and their titles."""
    rows = list(metrics.values())
    titles = {"accuracy": "accuracy"}
    for row in rows:
        counts = [each["count"] for each in row["per_class"].values() if each["count"]]
        if "balanced_accuracy" in row and max(counts) >= 2 * min(counts):
            titles["balanced_accuracy"] = "balanced"
    if rows and "map" in rows[0]:
        titles |= {"map": "mAP", "f1": "F1"}
    if rows and len(rows[0]["per_class"]) > 5:
        titles["top5"] = "top-5"
    return titles | {"loss": "loss"}


def summary_table(metrics: dict[str, dict[str, Any]]) -> str:
    titles = headline(metrics)
    lines = [f"{'split':<12}{'images':>10}" + "".join(f"{title:>10}" for title in titles.values())]
    lines += [
        f"{split:<12}{row['count']:>10,}" + "".join(f"{row[key]:>10.4f}" for key in titles)
        for split, row in metrics.items()
    ]
    return "\n".join(lines) + "\n"
