"""Images as a frozen backbone's input, and a table of features as the training loop's."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shardline._dataset import Dataset
from shardline._model.card import Card
from shardline._model.sizes import sides
from shardline._training.backends.base import Devices
from shardline._training.features.table import Table
from shardline._training.plan import Options
from shardline.loading import Batch, Batches

if TYPE_CHECKING:
    import tensorflow as tf

_WINDOW_BYTES = 64 << 20


def plain_batches(
    dataset: Dataset,
    split: str,
    records: Iterable[int] | None,
    view: Options | Card,
    threads: int = 0,
    batch_size: int = 64,
) -> Batches:
    """For this process alone: one pass over those records, or all, as evaluation sees them."""
    return dataset.batches(
        split,
        batch_size,
        sides(view.size),
        training=False,
        eval_crop=view.eval_crop,
        subset=records,
        hosts=1,
        threads=threads,
    )


def training_batches(
    table: Table, batch_size: int, seed: int, start_step: int, hardware: Devices
) -> Iterator[Batch]:
    """It has no end."""
    return iter(hardware.distribute(_Source(table, seed, start_step), batch_size))


@dataclass(frozen=True)
class _Source:
    """For one host. Records are stored in random order, and shuffled within windows."""

    table: Table
    seed: int
    start_step: int

    def batches(self, batch_size: int, **_: int) -> Iterator[Batch]:
        count = self.table.count
        first, passed = divmod(self.start_step, -(-count // batch_size))
        window = batch_size * max(_WINDOW_BYTES // (4 * self.table.width * batch_size), 1)
        for epoch in itertools.count(first):
            skipped = passed * batch_size if epoch == first else 0
            for start in range(skipped // window * window, count, window):
                features = self.table.features(start, min(start + window, count))
                order = np.random.default_rng([self.seed, epoch, start]).permutation(len(features))
                for at in range(max(skipped - start, 0), len(order), batch_size):
                    rows = np.resize(order[at : at + batch_size], batch_size)
                    real = np.arange(at, at + batch_size) < len(order)
                    labels = self.table.labels.of(start + rows).astype(np.int32)
                    yield Batch(features[rows], labels, real, np.where(real, start + rows, -1))

    def tf_batches(self, **arguments: int) -> "tf.data.Dataset":
        from shardline._tf import generator  # It loads TensorFlow.

        return generator.never_waiting(lambda: self.batches(**arguments))
