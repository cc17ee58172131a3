"""Whether images may be mirrored in training: only once that is seen not to change their class."""

import functools
from collections.abc import Sequence

from keras import ops

from shardline._base.arrays import Tensor
from shardline._base.console import say
from shardline._dataset import Dataset
from shardline._model.classifier import Classifier
from shardline._training.backends.base import Devices
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import Tally
from shardline._training.run.inputs import Inputs

_LEAST_IMAGES = 256
_IMAGES_PER_CLASS = 10
# A class that a mirror turns into another gets 0, or up to 2/3 before it has been learnt.
_LEAST_F1 = 0.7


class MirrorTest:
    """Shows mirrored training images to a model that has never seen any."""

    def __init__(
        self,
        classifier: Classifier,
        weights: Sequence[Tensor],
        dataset: Dataset,
        inputs: Inputs,
        devices: Devices,
    ) -> None:
        self._classifier, self._weights = classifier, weights
        self._dataset, self._inputs, self._devices = dataset, inputs, devices

    @functools.cached_property
    def _evaluator(self) -> Evaluator:
        plain = self._classifier

        def mirrored(images: Tensor, training: bool) -> Tensor:
            return plain.function(ops.flip(images, axis=2), training=training)

        return Evaluator(plain.with_function(mirrored), self._weights, self._devices)

    def passes(self) -> bool:
        """Every host must call it."""
        dataset, inputs = self._dataset, self._inputs
        wanted = max(_LEAST_IMAGES, _IMAGES_PER_CLASS * len(dataset.classes))
        batches = inputs.first("train", min(wanted, inputs.records("train")))
        tally = self._evaluator.fill(
            Tally(dataset.classes, dataset.multi_label), batches, lambda: None
        )
        labelled, predicted, found = tally.by_class()
        passes = bool((2 * found >= _LEAST_F1 * (labelled + predicted))[labelled > 0].all())
        if passes:
            say("Mirrored images keep their class, so training now mirrors some")
        return passes
