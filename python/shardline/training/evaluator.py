"""Runs a model over a split on every replica, and gathers the answers."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from shardline.training.classifier import Classifier
from shardline.training.hardware import Hardware
from shardline.training.metrics import Tally


class Evaluator:
    def __init__(self, classifier: Classifier, weights: Sequence[Any], hardware: Hardware) -> None:
        self._infer = hardware.compiled(classifier.infer)
        self._weights = weights
        self._strategy = hardware.strategy
        self._answer = tf.function(self._answer_batch, autograph=False)

    def fill(self, tally: Tally, batches: Any, between_steps: Callable[[], None]) -> Tally:
        """Every worker ends with the tally of the whole split."""
        for batch in batches:
            logits, labels, records = (tensor.numpy() for tensor in self._answer(batch))
            real = records >= 0
            tally.add(logits[real], labels[real], records[real])
            between_steps()
        return tally

    def _answer_batch(self, batch: Any) -> list[Any]:
        answers = self._strategy.run(self._replica_answer, (batch,))
        return [self._strategy.gather(part, axis=0) for part in answers]

    def _replica_answer(self, batch: Any) -> tuple[Any, Any, Any]:
        logits = self._infer([tf.convert_to_tensor(w) for w in self._weights], batch.images)
        # GPUs exchange neither bool nor int32.
        records = tf.where(batch.mask, batch.ids, tf.constant(-1, tf.int64))
        return logits, tf.cast(batch.labels, tf.int64), records
