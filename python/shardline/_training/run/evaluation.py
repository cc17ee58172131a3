"""Scores a run's splits with some weights."""

from collections.abc import Callable, Iterator, Sequence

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
        evaluator: Evaluator,
        weights: Sequence[Tensor],
        features: Features | None,
    ) -> None:
        """`features` are given if they are those of the backbone in `weights`."""
        self._dataset, self._inputs, self._evaluator = dataset, inputs, evaluator
        self._weights, self._features = weights, features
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
        if features := self._features_of("validation"):
            answers = features.answers("validation", count, self._weights)
        else:
            answers = self._evaluator.answers(self._inputs.evaluation("validation"))
        with Progress("Calibrating", count, "images") as progress:
            answers = _counted(answers, progress)
            self.temperature = calibration.temperature_for(answers, classes, dataset.multi_label)

    def score(self, split: str, between_steps: Callable[[], None] = lambda: None) -> Tally:
        tally = Tally(self._dataset.classes, self._dataset.multi_label, self.temperature)
        count = self._inputs.scored(split)
        if features := self._features_of(split):
            features.fill(tally, split, count, self._weights)
        else:
            with Progress(f"Scoring {split}", count, "images") as progress:
                for done in self._evaluator.filling(tally, self._inputs.evaluation(split)):
                    progress.advance(done - progress.done)
                    between_steps()
            self.speed = progress.speed or self.speed
        tally.check_count(split, count)
        return tally

    def _features_of(self, split: str) -> Features | None:
        features = self._features
        covers = features and features.counts.get(split, 0) >= self._inputs.scored(split)
        return features if covers else None


def _counted(answers: Iterator[list[Array]], progress: Progress) -> Iterator[list[Array]]:
    for block in answers:
        progress.advance(len(block[0]))
        yield block
