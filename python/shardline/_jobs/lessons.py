"""`train --teacher`: batches whose labels are another model's answers to the same crops."""

import functools
import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from shardline._base.console import printable
from shardline._base.errors import UsageError
from shardline._base.escapes import unescape
from shardline._dataset import Dataset
from shardline._model.card import read_card
from shardline._model.sizes import sides
from shardline._serving.network import Network, load_network
from shardline._storage.folders import open_folder
from shardline._training.evaluation.calibration import probabilities
from shardline._training.optimization.defaults import SOFTENING
from shardline._training.plan import Options
from shardline.loading import Batch

if TYPE_CHECKING:
    import tensorflow as tf


class Lessons:
    """A `Source` of training batches. With a pile, every other one is of that."""

    def __init__(self, options: Options, dataset: Dataset, device: str) -> None:
        self._folder, self._device = open_folder(unescape(options.teacher)), device
        self._card = card = read_card(self._folder)
        lacking = [name for name in dataset.classes if name not in card.classes]
        if lacking or card.multi_label != dataset.multi_label:
            what = f"the class {printable(lacking[0])}" if lacking else "such labels"
            raise UsageError(f"the teacher has not learnt {what}. Train it on {dataset.path} first")
        self._columns = [card.classes.index(name) for name in dataset.classes]
        self._datasets = [dataset, *([Dataset(unescape(options.pile))] if options.pile else [])]

    def batches(self, start_step: int, **arguments: object) -> Iterator[Batch]:
        arguments.pop("engine", None)
        count = len(self._datasets)
        streams = [
            self._taught(dataset, start_step=(start_step + count - 1 - i) // count, **arguments)
            for i, dataset in enumerate(self._datasets)
        ]
        return map(next, itertools.islice(itertools.cycle(streams), start_step % count, None))

    def tf_batches(self, **arguments: int) -> "tf.data.Dataset":
        from shardline._tf import generator  # It loads TensorFlow.

        return generator.never_waiting(functools.partial(self.batches, **arguments)).prefetch(2)

    def _taught(self, dataset: Dataset, **arguments: object) -> Iterator[Batch]:
        # A crop depends on the seed and on the shape, not on the scale, so both see the same.
        load = functools.partial(dataset.batches, **arguments)  # type: ignore[arg-type]
        for ours, theirs in zip(load(), load(size=sides(self._card.size)), strict=True):
            logits = np.zeros((len(ours.ids), len(self._columns)), np.float32)
            if ours.mask.any():
                logits[ours.mask] = self._teacher(theirs.images[ours.mask])[:, self._columns]
            yield ours._replace(labels=probabilities(logits / SOFTENING, self._card.multi_label))

    @functools.cached_property
    def _teacher(self) -> Network:
        return load_network(self._folder, self._card, self._device, rounded=True)
