"""Counts a model's answers exactly, in memory that does not grow with the split."""

import heapq
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict, cast

import numpy as np

from shardline._base.arrays import Array
from shardline._base.errors import ShardlineError
from shardline._base.escapes import escape
from shardline._training.evaluation.precision_recall import Histograms
from shardline._training.evaluation.scoring import Scorer
from shardline.loading import Batch

_MISTAKES_KEPT = 24
_CONFIDENCE_BINS = 1000
_FEWEST_LEFT = 10

Measure = Literal["accuracy", "balanced_accuracy", "map", "f1", "top5", "loss"]


class _ClassCommon(TypedDict):
    precision: float | None  # None for a class that was never predicted,
    recall: float | None  # or never there.
    count: int


class ClassMetrics(_ClassCommon, total=False):
    average_precision: float | None  # With several labels an image.


class SplitMetrics(TypedDict, total=False):
    """A split's entry in metrics.json. docs/models/metrics.md says when each key is there."""

    count: int
    seen: int | None
    accuracy: float | None
    interval: list[float]
    top1: float
    top5: float
    loss: float
    calibration_error: float
    per_class: dict[str, ClassMetrics]
    balanced_accuracy: float
    map: float
    f1: float
    macro_f1: float
    all: Mapping[str, float]
    sampled_from: int
    f1_at_thresholds: float
    slices: dict[str, dict[str, float]]


class Mistake(NamedTuple):
    loss: float
    record: int
    predicted: tuple[int, ...]
    confidence: float  # Of the likeliest class.


class Tally:
    """With several labels, an answer must match in full. Records in `seen` are counted apart."""

    def __init__(
        self,
        classes: Sequence[str],
        multi_label: bool,
        temperature: float = 1.0,
        thresholds: Sequence[float] = (),
        seen: Array | None = None,
    ) -> None:
        self.temperature, self.thresholds, self._seen = temperature, tuple(thresholds), seen
        self.with_seen: Tally | None = None
        if seen is not None and len(seen):
            self.with_seen = Tally(classes, multi_label, temperature, thresholds)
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
        if self.with_seen:
            self.with_seen.add(logits, labels, records)
        parts = np.float32(logits), np.int32(labels), self._counts(records), np.int32(records)
        scorer = Scorer(len(self.classes), self.multi_label, self.thresholds)
        with np.errstate(all="ignore"):  # A loss that is not finite is reported later.
            rows, cells = scorer(Batch(*parts), self.temperature)
        self._add_scores(*rows)
        if self._histograms:
            np.add.at(self._histograms.cells, np.asarray(cells), np.int32(1))

    def add_scores(self, real: Array, whole: Array) -> None:
        """Both have a row for each image.

        `real` has its loss and its highest probability. `whole` has its record, its label, how many
        classes rank above that, whether the answer is right, and then the predicted classes or -1.
        """
        if self.with_seen:
            self.with_seen.add_scores(real, whole)
        self._add_scores(real, whole)

    def _counts(self, records: Array) -> Array:
        return (records >= 0) & ~np.isin(records, () if self._seen is None else self._seen)

    def _add_scores(self, real: Array, whole: Array) -> None:
        kept = self._counts(whole[:, 0])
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
        return self._histograms.by_class(self.thresholds) if self._histograms else self._by_class

    def best_thresholds(self) -> list[float]:
        return self._histograms.best_thresholds() if self._histograms else []

    def check_count(self, split: str, records: int) -> None:
        if (count := (self.with_seen or self).count) != records:
            raise ShardlineError(
                f"the {split} split has {records:,} records, but {count:,} were read. "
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
        fine = _by_confidence(*self._histograms.pooled()) if self._histograms else self._reliability
        return np.asarray(fine.reshape(3, 10, -1).sum(axis=2))

    def coverage(self) -> list[list[float]]:
        """Rows of a least probability, the share of images that reach it, and their accuracy.

        Each accuracy allows for one more mistake, and is higher than the one before it.
        """
        answers, _, right = self._reliability[:, ::-1].cumsum(axis=1)[:, ::-1]
        precisions = right / (answers + 1)
        steps = np.diff(np.maximum.accumulate(precisions), prepend=0) > 0
        least = np.arange(_CONFIDENCE_BINS) / _CONFIDENCE_BINS
        rows = np.stack([least, answers / max(self.count, 1), precisions], axis=1)
        return [*rows[steps].round(4).tolist()]

    @property
    def has_enough(self) -> bool:
        return are_enough(self.count, 0 if self._seen is None else len(self._seen))

    def to_json(self) -> SplitMetrics:
        counts: SplitMetrics = {"count": self.count}
        if self._seen is not None:
            counts["seen"] = len(self._seen)
        if self.with_seen:
            counts["all"] = {"count": self.with_seen.count, **self.with_seen.means()}
        return {**counts, **self._figures()} if self.has_enough else {**counts, "accuracy": None}

    def _figures(self) -> SplitMetrics:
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
        figures = {**self.means(), "calibration_error": error}
        around = interval(figures["accuracy"], self.count)
        return cast(SplitMetrics, {**figures, "interval": around, "per_class": per_class})


def are_enough(unseen: int, seen: int) -> bool:
    """For a score. A few that are left of many are hardly a fair sample."""
    return unseen >= min(max(seen, 1), _FEWEST_LEFT)


def interval(share: float, count: int) -> list[float]:
    """Wilson's 95% interval, which holds for few images and for shares near 1."""
    z = 1.959964
    centre = share + z**2 / (2 * count)
    reach = z * math.sqrt(share * (1 - share) / count + (z / (2 * count)) ** 2)
    return [abs(centre + side * reach) / (1 + z**2 / count) for side in (-1, 1)]


def interval_text(share: float, count: int) -> str:
    return "{:.3f} to {:.3f}".format(*interval(share, count))


def _mean(values: Array) -> float:
    return float(values.mean()) if values.size else 0.0


def _by_confidence(confidence: Array, answers: Array, right: Array) -> Array:
    bins = (np.nan_to_num(confidence) * _CONFIDENCE_BINS).astype(int).clip(0, _CONFIDENCE_BINS - 1)
    sums = (answers, answers * confidence, right)
    return np.array([np.bincount(bins, values, _CONFIDENCE_BINS) for values in sums])


def headline(metrics: Mapping[str, SplitMetrics]) -> dict[Measure, str]:
    """The keys that say something about this dataset, and their titles."""
    rows = [row for row in metrics.values() if row["accuracy"] is not None]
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


def table_of(metrics: Mapping[str, SplitMetrics]) -> list[list[str]]:
    """The headings, and then a row for each split that has a score."""
    titles = headline(metrics)
    rows = [["split", "images", *titles.values(), "95% interval of accuracy"]]
    for split, row in metrics.items():
        if (accuracy := row["accuracy"]) is not None:
            figures = (f"{row[key]:.4f}" for key in titles)
            rows.append(
                [split, f"{row['count']:,}", *figures, interval_text(accuracy, row["count"])]
            )
    return rows


def summary_table(metrics: Mapping[str, SplitMetrics]) -> str:
    lines = [
        f"{name:<12}{''.join(f'{cell:>10}' for cell in cells)}   {around}"
        for name, *cells, around in table_of(metrics)
    ]
    return "\n".join((lines if len(lines) > 1 else []) + notes_on(metrics)) + "\n"


def notes_on(metrics: Mapping[str, SplitMetrics]) -> list[str]:
    notes = []
    for split, row in metrics.items():
        count, seen = row["count"], row.get("seen", 0)
        if "sampled_from" in row:
            notes.append(
                f"The {split} figures are for a random {count:,} of {row['sampled_from']:,} "
                f"images. `shardline evaluate --split {split}` covers every one."
            )
        if seen is None:
            notes.append(
                f"The {split} figures may count training images: nothing beside this model says "
                "which those were."
            )
        elif row["accuracy"] is None:
            notes.append(
                f"There is no {split} score: the model was trained on {seen:,} of its "
                f"{seen + count:,} images, or on copies. Hold out other images."
            )
        elif seen:
            notes.append(
                f"The {split} figures leave out {seen:,} that the model was trained on, in some "
                f"copy. With those, accuracy is {row['all']['accuracy']:.4f}."
            )
    return notes
