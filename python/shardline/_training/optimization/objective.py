"""What a step minimises: targets, mixup and cutmix, smoothing and class weights."""

from collections.abc import Sequence

import numpy as np
from keras import ops

from shardline._base.arrays import Array, Tensor
from shardline._model import rng
from shardline._training.optimization.class_weights import weights_of
from shardline._training.optimization.defaults import SOFTENING
from shardline._training.plan import Options
from shardline.loading import Batch

_TABLE_SIZE = 4096


class Objective:
    def __init__(
        self,
        options: Options,
        multi_label: bool,
        class_counts: Sequence[int],
        records: int,
        sums_classes: bool = True,
    ) -> None:
        """The first release's checkpoints go on without `sums_classes`."""
        # Several labels' losses are reported as a mean, but minimised as a sum. A class's
        # gradient is then the same however many others there are.
        self.scale = len(class_counts) if multi_label and sums_classes else 1
        self._multi_label = multi_label
        self._is_taught = bool(options.teacher)
        self._classes = len(class_counts)
        self._smoothing = options.label_smoothing
        self._class_weights = weights_of(options.class_weights, class_counts, records, multi_label)

        # Shares are drawn from a table, as a TPU cannot sample the beta distribution.
        random = np.random.default_rng(options.seed)
        self._mixes = [
            (mask, random.beta(alpha, alpha, _TABLE_SIZE).astype(np.float32))
            for mask, alpha in ((_mixup_mask, options.mixup), (_cutmix_mask, options.cutmix))
            if alpha > 0
        ]

    def examples(self, batch: Batch, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Float images and targets. Padding is replaced with copies of the real images."""
        rows = _real_rows(batch.mask)
        images = ops.take(ops.cast(batch.images, "float32"), rows, axis=0)
        labels = ops.take(batch.labels, rows, axis=0)
        if self._multi_label or self._is_taught:
            targets = ops.cast(labels, "float32")
        else:
            targets = ops.one_hot(labels, self._classes, dtype="float32")
        return self._mix(images, targets, seed) if self._mixes else (images, targets)

    def losses(self, logits: Tensor, targets: Tensor) -> Tensor:
        """One for each image."""
        if self._is_taught:
            logits = logits / SOFTENING
        if self._multi_label:
            # Weighed by the hard label: a rare class's weight must not multiply its smoothing.
            doubt = self._smoothing / 2 * logits
            present = targets * self._class_weights * (ops.softplus(-logits) + doubt)
            return ops.mean(present + (1 - targets) * (ops.softplus(logits) - doubt), axis=1)
        smooth = targets * (1 - self._smoothing) + self._smoothing / self._classes
        weight = ops.sum(targets * self._class_weights, axis=1)
        return -weight * ops.sum(smooth * ops.log_softmax(logits), axis=1)

    def credit(self, logits: Tensor, targets: Tensor) -> Tensor:
        """How far each image's likeliest class is right, or is the teacher's."""
        if self._is_taught:
            targets = ops.one_hot(ops.argmax(targets, axis=1), self._classes, dtype="float32")
        predicted = ops.one_hot(ops.argmax(logits, axis=1), self._classes, dtype="float32")
        return ops.sum(predicted * targets, axis=1)

    def _mix(self, images: Tensor, targets: Tensor, seed: Tensor) -> tuple[Tensor, Tensor]:
        """Mixes each image with its neighbour. Given both kinds, a step takes one at random."""
        kind, entry, x, y = ops.unstack(rng.uniform((4,), seed), 4)
        entry = ops.cast(entry * _TABLE_SIZE, "int32")
        size = tuple(images.shape[1:3])
        masks = [mask(size, ops.take(shares, entry, axis=0), x, y) for mask, shares in self._mixes]
        other = ops.where(kind < 0.5, masks[0], masks[-1])[:, :, None]
        share = ops.mean(other)
        return (
            images + other * (ops.roll(images, 1, axis=0) - images),
            targets + share * (ops.roll(targets, 1, axis=0) - targets),
        )


def _real_rows(mask: Tensor) -> Tensor:
    """Blank padding would distort batch normalisation for the images beside it."""
    size = mask.shape[0]
    rows = ops.arange(size, dtype="int32")
    real_first = ops.argsort(ops.where(mask, rows, rows + size))
    real = ops.maximum(ops.sum(ops.cast(mask, "int32")), 1)
    return ops.where(mask, rows, ops.take(real_first, rows % real, axis=0))


def _mixup_mask(size: tuple[int, ...], share: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return ops.broadcast_to(share, size)


def _cutmix_mask(size: tuple[int, ...], share: Tensor, x: Tensor, y: Tensor) -> Tensor:
    rows, columns = ((ops.arange(side, dtype="float32") + 0.5) / side for side in size)
    reach = ops.sqrt(share) / 2
    inside = (ops.abs(rows - y) < reach)[:, None] & (ops.abs(columns - x) < reach)[None, :]
    return ops.cast(inside, "float32")


def prior_logits(options: Options, class_counts: Sequence[int], records: int) -> Array:
    """For multi-label data: the best answer before an image has been seen."""
    if options.class_weights == "balanced":
        return np.zeros(len(class_counts), np.float32)
    counts = np.array(class_counts)
    return np.asarray(np.log((counts + 0.5) / (records - counts + 0.5)), np.float32)
