"""Scores a model on a split."""

from collections.abc import Callable, Iterable, Sequence

from shardline.loading import Batch
from shardline.training.arrays import Tensor
from shardline.training.backends.tensorflow import Inference
from shardline.training.classifier import Classifier
from shardline.training.hardware import Hardware
from shardline.training.metrics import Add, Tally


class Evaluator:
    def __init__(
        self, classifier: Classifier, weights: Sequence[Tensor], hardware: Hardware
    ) -> None:
        self._inference = Inference(classifier, weights, hardware)

    def fill(
        self, tally: Tally, batches: Iterable[Batch], between_steps: Callable[[], None]
    ) -> Tally:
        """Every worker ends with the tally of the whole split."""
        self.answer(tally.add, batches, between_steps)
        return tally

    def answer(self, add: Add, batches: Iterable[Batch], between_steps: Callable[[], None]) -> None:
        for logits, labels, records in self._inference.answers(batches):
            real = records >= 0
            if add(logits[real], labels[real], records[real]):
                return
            between_steps()
