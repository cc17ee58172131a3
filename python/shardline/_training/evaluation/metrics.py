"""Counts a model's answers exactly, in memory that does not grow with the split."""

import heapq
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict, cast

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError
from shardline._base.escapes import escape
from shardline._training.evaluation.precision_recall import Histograms
from shardline.loading import Batch

_MISTAKES_KEPT = 24
_CONFIDENCE_BINS = 10

Measure = Literal["accuracy", "balanced_accuracy", "map", "f1", "top5", "loss"]


class _ClassCommon(TypedDict):
    precision: float | None  # None for a class that was never predicted,
    recall: float | None  # or never there.
    count: int


class ClassMetrics(_ClassCommon, total=False):
    average_precision: float | None  # With several labels an image.


class _SplitCommon(TypedDict):
    count: int
    accuracy: float
    top1: float
    top5: float
    loss: float
    calibration_error: float
    per_class: dict[str, ClassMetrics]


class SplitMetrics(_SplitCommon, total=False):
    """A split's entry in metrics.json."""

    balanced_accuracy: float  # With one label an image.
    map: float  # These three with several.
    f1: float
    macro_f1: float
    sampled_from: int  # The size of the split, if `count` is less.
    f1_at_thresholds: float  # These two from `evaluate`.
    slices: dict[str, dict[str, float]]


class Mistake(NamedTuple):
    loss: float
    record: int
    predicted: tuple[int, ...]
    confidence: float  # Of the likeliest class.


class Tally:
    """With several labels, a class is predicted above 0.5 and an answer must match in full."""

    def __init__(self, classes: Sequence[str], multi_label: bool, temperature: float = 1.0) -> None:
        self.temperature = temperature
        self._histograms = Histograms(len(classes)) if multi_label else None
        self._reliability = np.zeros((3, _CONFIDENCE_BINS))
        self.classes = classes
        self.multi_label = multi_label
        self.count = 0
        self.confusion: Counter[tuple[int, int]] = Counter()  # (label, prediction); single-label.
        self.mistakes: list[Mistake] = []  # The worst first.
        self._sums = dict.fromkeys(("accuracy", "top1", "top5", "loss"), 0.0)
        self._by_class = np.zeros((3, len(classes)), np.int64)  # With one label an image.

    def add(self, logits: Array, labels: Array, records: Array) -> None:
        """Scores them here. `labels` are ids, or multi-hot rows. Padding has been taken out."""
        from keras import ops  # Late, as a table of figures needs no Keras.

        from shardline._training.evaluation.scoring import Scorer

        parts = (
            np.float32(logits),
            np.int32(labels),
            np.ones(len(records), bool),
            np.int32(records),
        )
        scorer = Scorer(len(self.classes), self.multi_label)
        rows, cells = scorer(Batch(*map(ops.convert_to_tensor, parts)), self.temperature)
        self.add_scores(*map(np.asarray, rows))
        if self._histograms:
            np.add.at(self._histograms.cells, np.asarray(cells), np.int32(1))

    def add_scores(self, real: Array, whole: Array) -> None:
        """Both have a row for each image.

        `real` has its loss and its highest probability. `whole` has its record, its label, how many
        classes rank above that, whether the answer is right, and then the predicted classes or -1.
        """
        kept = whole[:, 0] >= 0
        (losses, confidence), whole = real[kept].T.astype(np.float64), whole[kept]
        (records, labels, ranks, right), predicted = whole[:, :4].T, whole[:, 4:]
        self.count += len(records)
        self._sums["accuracy"] += right.sum()
        self._sums["top1"] += (ranks < 1).sum()
        self._sums["top5"] += (ranks < 5).sum()
        self._sums["loss"] += losses.sum()
        if not self.multi_label:
            chosen = predicted[:, 0]
            self.confusion.update(zip(labels.tolist(), chosen.tolist(), strict=True))
            self._reliability += _by_confidence(confidence, np.ones(len(right)), right)
            for counts, ids in zip(
                self._by_class, (labels, chosen, labels[right > 0]), strict=True
            ):
                np.add.at(counts, ids, 1)
        wrong = np.flatnonzero(right == 0)
        worst = wrong[np.lexsort((records[wrong], losses[wrong]))[-_MISTAKES_KEPT:]]
        new = [
            Mistake(
                losses[i], int(records[i]), tuple(sorted({*predicted[i]} - {-1})), confidence[i]
            )
            for i in worst
        ]
        self.mistakes = heapq.nlargest(_MISTAKES_KEPT, self.mistakes + new)

    def add_counts(self, cells: Array) -> None:
        assert self._histograms
        self._histograms.cells += cells

    def by_class(self) -> Array:
        """How often each was labelled, predicted, and both."""
        return self._histograms.by_class() if self._histograms else self._by_class

    def best_thresholds(self) -> list[float]:
        return self._histograms.best_thresholds() if self._histograms else []

    def check_count(self, split: str, records: int) -> None:
        if self.count != records:
            raise ShardlineError(
                f"the {split} split has {records:,} records, but {self.count:,} were read. "
                "Check the dataset with shardline verify"
            )

    def means(self) -> dict[str, float]:
        """Means over classes leave out those with no image in the split."""
        means = {name: total / self.count for name, total in self._sums.items()}
        labelled, predicted, found = self.by_class()
        there, either = labelled > 0, labelled + predicted
        if self._histograms:
            means["map"] = _mean(self._histograms.average_precision()[there])
            means["f1"] = 2 * found.sum() / max(either.sum(), 1)
            means["macro_f1"] = _mean(2 * found[there] / either[there])
        else:
            means["balanced_accuracy"] = _mean(found[there] / labelled[there])
        return {name: float(value) for name, value in means.items()}

    def reliability(self) -> Array:
        """For each tenth of confidence: the answers, their summed confidence, and those right.

        With several labels, each class of each image is an answer.
        """
        return _by_confidence(*self._histograms.pooled()) if self._histograms else self._reliability

    def to_json(self) -> SplitMetrics:
        per_class = {
            escape(name): ClassMetrics(
                precision=float(found / predicted) if predicted else None,
                recall=float(found / labelled) if labelled else None,
                count=int(labelled),
            )
            for name, labelled, predicted, found in zip(self.classes, *self.by_class(), strict=True)
        }
        if self._histograms:
            precisions = self._histograms.average_precision().tolist()
            for row, precision in zip(per_class.values(), precisions, strict=True):
                row["average_precision"] = precision if row["count"] else None
        answers, confidence, right = self.reliability()
        error = float(np.abs(confidence - right).sum() / answers.sum())
        figures = {"count": self.count, **self.means(), "calibration_error": error}
        return cast(SplitMetrics, {**figures, "per_class": per_class})


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


def _by_confidence(confidence: Array, answers: Array, right: Array) -> Array:
    bins = (np.nan_to_num(confidence) * _CONFIDENCE_BINS).astype(int).clip(0, _CONFIDENCE_BINS - 1)
    sums = (answers, answers * confidence, right)
    return np.array([np.bincount(bins, values, _CONFIDENCE_BINS) for values in sums])


def headline(metrics: Mapping[str, SplitMetrics]) -> dict[Measure, str]:
    """The keys that say something about this dataset, and their titles."""
    rows = list(metrics.values())
    titles: dict[Measure, str] = {"accuracy": "accuracy"}
    for row in rows:
        counts = [each["count"] for each in row.get("per_class", {}).values() if each["count"]]
        if "balanced_accuracy" in row and max(counts) >= 2 * min(counts):
            titles["balanced_accuracy"] = "balanced"
    if rows and "map" in rows[0]:
        titles |= {"map": "mAP", "f1": "F1"}
    if rows and len(rows[0].get("per_class", ())) > 5:
        titles["top5"] = "top-5"
    return titles | {"loss": "loss"}


def summary_table(metrics: Mapping[str, SplitMetrics]) -> str:
    titles = headline(metrics)
    lines = [f"{'split':<12}{'images':>10}" + "".join(f"{title:>10}" for title in titles.values())]
    lines += [
        f"{split:<12}{row['count']:>10,}" + "".join(f"{row[key]:>10.4f}" for key in titles)
        for split, row in metrics.items()
    ]
    return "\n".join(lines + sample_notes(metrics)) + "\n"


def sample_notes(metrics: Mapping[str, SplitMetrics]) -> list[str]:
    return [
        f"The {split} figures are for a random {row['count']:,} of {row['sampled_from']:,} images. "
        "--score-train all covers every one."
        for split, row in metrics.items()
        if "sampled_from" in row
    ]
