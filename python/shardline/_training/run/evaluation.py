"""Scores a run's splits with some weights."""

import functools
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from shardline._base.arrays import Array, Tensor
from shardline._base.progress import Progress
from shardline._dataset import Dataset
from shardline._training.evaluation import calibration
from shardline._training.evaluation.evaluator import Evaluator
from shardline._training.evaluation.metrics import Tally
from shardline._training.plan import Options
from shardline._training.run.features import Features
from shardline._training.run.inputs import Inputs


class Evaluation:
    """Every worker must call `calibrate` and `score`, and gets the same answer."""

    def __init__(
        self,
        dataset: Dataset,
        inputs: Inputs,
        evaluator: Callable[[], Evaluator],
        weights: Callable[[], Mapping[str, Tensor]],
        features: Features | None,
    ) -> None:
        """`features` are given if they are those of the backbone in `weights`."""
        self._dataset, self._inputs, self._evaluator = dataset, inputs, functools.cache(evaluator)
        self._weights, self._features = weights, features
        self.temperature = 1.0
        self.thresholds: list[float] = []
        self.speed = 0.0  # Images a second, as last measured.

    def images_left(self, options: Options, epoch: int) -> int:
        """To be scored from that epoch on: in each validation, and in every split at the end."""
        every = options.validate_every
        validations = -(-options.epochs // every) - (epoch - 1) // every
        return sum(
            self._inputs.scored(split) * (1 + validations * (split == "validation"))
            for split in self._dataset.splits
        )

    def calibrate(self) -> None:
        """Sets the temperature and the thresholds that later scores use."""
        if not self._inputs.can_validate:
            return
        dataset, unseen = self._dataset, len(self._inputs.unseen("validation"))
        if unseen >= calibration.LEAST_IMAGES:
            if features := self._features_of("validation"):
                count = self._inputs.scored("validation")
                answers = features.answers("validation", count, self._weights())
            else:
                answers = self._evaluator().answers(self._inputs.evaluation("validation"))
            classes, seen = len(dataset.classes), self._inputs.seen["validation"]
            count = min(unseen, calibration.sample_size(classes))
            with Progress("Calibrating", count, "images") as progress:
                answers = _unseen(answers, seen, progress)
                self.temperature = calibration.temperature_for(
                    answers, classes, dataset.multi_label
                )
        if dataset.multi_label:
            self.thresholds = self.score("validation").best_thresholds()

    def score(self, split: str, between_steps: Callable[[], None] = lambda: None) -> Tally:
        dataset, seen = self._dataset, self._inputs.seen.get(split)
        tally = Tally(dataset.classes, dataset.multi_label, self.temperature, self.thresholds, seen)
        count = self._inputs.scored(split)
        if features := self._features_of(split):
            answers = features.answers(split, count, self._weights())
            with Progress(f"Scoring {split}", count) as progress:
                for logits, labels, records in answers:
                    tally.add(logits, labels, records)
                    progress.advance(len(records))
        else:
            with Progress(f"Scoring {split}", count, "images") as progress:
                for done in self._evaluator().filling(tally, self._inputs.evaluation(split)):
                    progress.advance(min(done, count) - progress.done)
                    between_steps()
            self.speed = progress.speed or self.speed
        tally.check_count(split, count)
        return tally

    def embeddings(self, split: str, count: int, evaluator: Callable[[], Evaluator]) -> Array:
        """Of the first `count` records. `evaluator` is of a classifier `with_embeddings`."""
        features = self._features
        if features and features.are_embeddings and features.counts.get(split):
            return features.tables[split].features(0, min(count, features.counts[split]))
        both, _, records = map(
            np.concatenate, zip(*evaluator().answers(self._inputs.first(split, count)), strict=True)
        )
        classes = len(self._dataset.classes)
        return np.asarray(both[records.argsort(), : -classes if both.shape[1] > classes else None])

    def _features_of(self, split: str) -> Features | None:
        features = self._features
        covers = features and features.counts.get(split, 0) >= self._inputs.scored(split)
        return features if covers else None


def _unseen(
    answers: Iterator[list[Array]], seen: Array, progress: Progress
) -> Iterator[list[Array]]:
    for block in answers:
        kept = ~np.isin(block[2], seen)
        progress.advance(int(kept.sum()))
        yield [part[kept] for part in block]
