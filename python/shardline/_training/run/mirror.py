"""Whether images may be mirrored in training: only once that is seen not to change their class."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from keras import ops

from shardline._base.arrays import Tensor
from shardline._base.console import say
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import Tally
from shardline._training.run.trainer import Trainer

_LEAST_IMAGES, _MOST_IMAGES = 256, 20_000
_OF_RAREST_CLASS = 6
_TIME_SHARE = 0.1
# A class that a mirror turns into another gets 0, or up to 2/3 before it has been learnt.
_LEAST_F1 = 0.7


class MirrorTest:
    """Shows mirrored training images to a model that has never seen any."""

    def __init__(self, trainer: Trainer, weights: Sequence[Tensor]) -> None:
        self._classifier, self._weights = trainer.model.built.classifier, weights
        self._dataset, self._inputs = trainer.dataset, trainer.inputs
        self._devices = trainer.devices

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        plain = self._classifier

        def mirrored(images: Tensor, training: bool) -> Tensor:
            return plain.function(ops.flip(images, axis=2), training=training)

        return Evaluator(plain.with_function(mirrored), self._weights, self._devices)

    def passes(self, seconds_left: float, between_steps: Callable[[], None]) -> bool:
        """Not if it would take too long to tell for every class. Every host must call it."""
        dataset, inputs, train = self._dataset, self._inputs, self._dataset.splits["train"]
        counts = np.array(train.class_counts)
        wanted = max(_LEAST_IMAGES, _OF_RAREST_CLASS * train.records // counts[counts > 0].min())
        count = int(min(wanted, inputs.records("train")))
        is_slow = count * inputs.allowance.pace > _TIME_SHARE * seconds_left
        if self._devices.broadcast(is_slow or count > _MOST_IMAGES):
            return False
        tally = Tally(dataset.classes, dataset.multi_label)
        for _ in self._evaluator.filling(tally, inputs.first("train", count)):
            between_steps()
        labelled, predicted, found = tally.by_class()
        is_kept = (found > 0) & (2 * found >= _LEAST_F1 * (labelled + predicted))
        passes = bool(is_kept[counts > 0].all())
        if passes:
            say("Mirrored images keep their class, so training now mirrors some")
        return passes
