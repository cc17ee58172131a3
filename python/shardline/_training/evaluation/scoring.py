"""Reduces a batch's logits to a few numbers an image, as a pure function over `keras.ops`.

It runs on the devices, so the host's work does not grow with the number of classes.
"""

import importlib
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._training.evaluation import precision_recall
from shardline.loading import Batch

_LABELS_SHOWN = 8


@dataclass(frozen=True)
class Scorer:
    classes: int
    multi_label: bool
    thresholds: tuple[float, ...] = ()  # As in the card.

    @property
    def cells(self) -> int:
        """Those of `precision_recall.Histograms`, and one for padding."""
        return 2 * self.classes * precision_recall.bins(self.classes) + 1 if self.multi_label else 0

    def __call__(self, batch: Batch, temperature: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """`batch` has logits for images. `Tally.add_scores` says what the results hold."""
        ops = _ops_for(batch.images)
        logits = ops.cast(batch.images, "float32") / temperature
        ids = ops.arange(self.classes, dtype="int32")
        peak = ops.max(logits, axis=1)
        if self.multi_label:
            truth = ops.cast(batch.labels, "bool")
            loss = ops.mean(ops.logaddexp(ops.where(truth, -logits, logits), 0.0), axis=1)
            confidence = ops.exp(-ops.logaddexp(-peak, 0.0))
            label = _argmax(ops.where(truth, logits, -np.inf))  # Its likeliest.
            bars = np.array(self.thresholds or 0.5)
            margins = logits - np.log(bars / (1 - bars)).astype(np.float32)
            right = ops.all(ops.equal(truth, margins > 0), axis=1)
            values, likeliest = ops.top_k(margins, min(_LABELS_SHOWN, self.classes))
            predicted = ops.where(values > 0, ops.cast(likeliest, "int32"), -1)
        else:
            label = ops.cast(batch.labels, "int32")
            truth = ops.equal(ids, label[:, None])
            excess = ops.log(ops.sum(ops.exp(logits - peak[:, None]), axis=1))
            loss = excess + (peak - ops.sum(ops.where(truth, logits, 0.0), axis=1))
            confidence = ops.exp(-excess)
            predicted = _argmax(logits)[:, None]
            right = ops.equal(predicted[:, 0], label)

        # In a tie the lower id comes first. Counting is far faster than sorting.
        own = ops.max(ops.where(truth, logits, -np.inf), axis=1, keepdims=True)
        ahead = (logits > own) | (ops.equal(logits, own) & (ids < label[:, None]))
        rank = ops.sum(ops.cast(ahead, "int32"), axis=1)
        rank = ops.where(ops.any(truth, axis=1), rank, np.iinfo(np.int32).max)
        columns = [real_records(batch), label, rank, right]
        whole = [ops.cast(column, "int32")[:, None] for column in columns]
        rows = [ops.stack([loss, confidence], axis=1), ops.concatenate([*whole, predicted], axis=1)]
        return rows, self._cells(logits, truth, batch.mask) if self.multi_label else None

    def _cells(self, logits: Tensor, truth: Tensor, real: Tensor) -> Tensor:
        ops, bins = _ops_for(logits), precision_recall.bins(self.classes)
        half = bins // 2
        # Logit 0 is an edge, so the upper half of the bins holds exactly what is predicted.
        height = ops.arcsinh(ops.abs(ops.where(ops.isnan(logits), 0.0, logits)))
        steps = ops.cast(ops.minimum(height * (half / precision_recall.REACH), half - 1), "int32")
        places = ops.where(logits > 0, half - 1 - steps, half + steps)
        rows = ops.cast(truth, "int32") * self.classes + ops.arange(self.classes, dtype="int32")
        return ops.reshape(ops.where(real[:, None], rows * bins + places, self.cells - 1), (-1,))


def unreduced(batch: Batch, _: Tensor) -> tuple[list[Tensor], None]:
    """The outputs, labels and record numbers themselves."""
    return [batch.images, batch.labels, real_records(batch)], None


def real_records(batch: Batch) -> Tensor:
    """Padding is record -1."""
    ops = _ops_for(batch.ids)
    return ops.where(batch.mask, ops.cast(batch.ids, "int32"), -1)


def _argmax(values: Tensor) -> Tensor:
    ops = _ops_for(values)
    return ops.cast(ops.argmax(values, axis=1), "int32")


def _ops_for(values: Tensor) -> ModuleType:
    return _NumPy("ops") if isinstance(values, np.ndarray) else importlib.import_module("keras").ops


class _NumPy(ModuleType):
    """As `keras.ops`, for logits on the host, where Keras may not be loaded."""

    cast = staticmethod(np.asarray)

    def __getattr__(self, name: str) -> Tensor:
        return getattr(np, name)

    def top_k(self, values: Array, count: int) -> tuple[Array, Array]:
        places = np.argsort(-values, axis=1, kind="stable")[:, :count]
        return np.take_along_axis(values, places, axis=1), places
