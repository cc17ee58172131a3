"""Scores a run's splits with the weights that its learner has."""

import math
from collections.abc import Callable, Iterator

from shardline._base.progress import Progress
from shardline.dataset import Dataset
from shardline.training.arrays import Array
from shardline.training.backends.base import Devices
from shardline.training.evaluation import calibration
from shardline.training.evaluation.evaluator import Evaluator
from shardline.training.evaluation.metrics import SplitMetrics, Tally
from shardline.training.model.classifier import Classifier
from shardline.training.options import Options
from shardline.training.run.feature_plan import FeaturePlan
from shardline.training.run.inputs import Inputs
from shardline.training.run.learner import DivergedError, Learner


class Evaluation:
    """Every worker must call `calibrate` and `score`, and gets the same answer."""

    def __init__(
        self,
        dataset: Dataset,
        inputs: Inputs,
        features: FeaturePlan,
        classifier: Classifier,
        learner: Learner,
        hardware: Devices,
    ) -> None:
        self._dataset, self._inputs, self._features = dataset, inputs, features
        self._learner, self._hardware = learner, hardware
        self._evaluator = Evaluator(classifier, learner.weights, hardware)
        # The features at hand stand for the images as long as the backbone has not changed.
        self.trusts_features = features.replaces_images
        self.temperature = 1.0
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
        """Sets the temperature that later scores use, if there is enough to judge it by."""
        dataset = self._dataset
        validation = dataset.splits.get("validation")
        if not validation or validation.records < calibration.LEAST_IMAGES:
            return
        classes = len(dataset.classes)
        count = min(validation.records, calibration.sample_size(classes))
        with Progress("Calibrating", count, "images") as progress:
            answers = _counted(self._answers("validation"), progress)
            self.temperature = calibration.temperature_for(answers, classes, dataset.multi_label)

    def score(self, split: str, between_steps: Callable[[], None] = lambda: None) -> Tally:
        tally = Tally(self._dataset.classes, self._dataset.multi_label, self.temperature)
        count = self._inputs.scored(split)
        if self._has_features(split):
            weights = self._learner.get_weights()
            with self._hardware.on_this_machine():
                self._features.fill(tally, split, count, weights)
        else:
            with Progress(f"Scoring {split}", count, "images") as progress:
                for done in self._evaluator.filling(tally, self._inputs.evaluation(split)):
                    progress.advance(done - progress.done)
                    between_steps()
            self.speed = progress.speed or self.speed
        tally.check_count(split, count)
        if not math.isfinite(tally.means()["loss"]):
            raise DivergedError(self._learner.step, self._hardware.precision)
        return tally

    def metrics(self, split: str, tally: Tally) -> SplitMetrics:
        metrics, records = tally.to_json(), self._inputs.records(split)
        if tally.count < records:
            metrics["sampled_from"] = records
        return metrics

    def _has_features(self, split: str) -> bool:
        return self.trusts_features and split in self._features.tables

    def _answers(self, split: str) -> Iterator[list[Array]]:
        if not self._has_features(split):
            return self._evaluator.answers(self._inputs.evaluation(split))
        return self._features.answers(
            split, self._inputs.scored(split), self._learner.get_weights()
        )


def _counted(answers: Iterator[list[Array]], progress: Progress) -> Iterator[list[Array]]:
    for block in answers:
        progress.advance(len(block[0]))
        yield block
